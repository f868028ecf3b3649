/* Each function gives every leaf below its node at least one cell, the first at `repetition`. */
#include "convert/wire_split.h"

#include <xxhash.h>

/* One byte of a record can stand for a long symbol, default or name. */
#define GROWTH_MAX_BYTES (64 * MIB)

enum {
    CELLS_MAX = 4000000
};

static WIRE_INLINE void put_cell(struct splitter *split, const struct wire_node *node,
                                 int16_t repetition, struct wire_value value)
{
    split->cell_bytes += value.bytes.size;
    vec_push(&split->cells, (struct cell){node->first_leaf, repetition, node->definition,
                                          value.number + value.bytes.size, value.bytes.data});
}

static void put_absent(struct splitter *split, const struct wire_node *node, int16_t repetition,
                       int definition)
{
    for (uint32_t leaf = node->first_leaf; leaf < node->end_leaf; leaf++)
        vec_push(&split->cells, (struct cell){leaf, repetition, (int16_t)definition});
}

static void put_null(struct splitter *split, const struct wire_node *node, int16_t repetition)
{
    put_absent(split, node, repetition, node->definition - 1);
}

static void put_others(struct splitter *split, const struct wire_node *node, int16_t repetition)
{
    vec_each(leaf, &node->others)
        vec_push(&split->cells, (struct cell){*leaf, repetition, node->definition});
}

/* Returns whether to go on. */
static bool is_within_limits(struct splitter *split)
{
    if (split->cells.count + split->dropped_cells > CELLS_MAX)
        wire_fail(&split->reader, "it would fill more than 4 million cells");
    if (split->cell_bytes > split->body.size + GROWTH_MAX_BYTES)
        wire_fail(&split->reader, "its columns would be over 64 MiB larger than it is");
    return split->reader.fault == NULL;
}

static void put_path(const struct wire_node *node, struct buf *out)
{
    const struct wire_node *parent = node->parent;
    if (parent == NULL)
        return;
    put_path(parent, out);
    if (parent->role == ROLE_LIST || parent->role == ROLE_MAP)
        buf_printf(out, ".%zu", parent->index);
    else if (parent->field != node->field)
        buf_printf(out, ".%s", node->source->name);
}

/* Takes the reference. The node's columns, if it has any, are NULL. */
static void put_extra(struct splitter *split, const struct wire_node *node, int16_t repetition,
                      json_t *json)
{
    put_null(split, node, repetition);
    if (json_is_null(json))
        return;
    split->text.size = 0;
    put_path(node, &split->text);
    split->cell_bytes += split->text.size;
    split->extra = split->extra ? split->extra : json_object();
    json_object_set_new(split->extra, buf_text(&split->text) + 1, json);
}

/* Takes the reference. */
static void put_json(struct splitter *split, const struct wire_node *node, int16_t repetition,
                     json_t *json)
{
    if (node->role == ROLE_EXTRA || json_is_null(json)) {
        put_extra(split, node, repetition, json);
        return;
    }
    split->text.size = 0;
    json_to_buf(json, &split->text);
    json_decref(json);
    put_cell(
        split, node, repetition,
        (struct wire_value){.bytes = arena_copy(&split->reader.arena, buf_view(&split->text))});
}

/* Most strings are ASCII, and too short to be worth a call. */
static WIRE_INLINE bool is_ascii(struct view text)
{
    uint64_t bits = 0;
    uint64_t word;
    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            bits |= text.data[i];
        return bits < 0x80;
    }
    for (size_t at = 0; at + sizeof word < text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        bits |= word;
    }
    memcpy(&word, text.data + text.size - sizeof word, sizeof word);
    return ((bits | word) & 0x8080808080808080) == 0;
}

static void put_converted(struct splitter *split, const struct wire_node *node, int16_t repetition,
                          struct wire_value value)
{
    if (wire_convert(&split->reader, node->type, node->wide, &value))
        put_cell(split, node, repetition, value);
    else
        put_extra(split, node, repetition, proto_value_to_json(&split->reader, node->type, value));
}

static WIRE_INLINE void put_leaf(struct splitter *split, const struct wire_node *node,
                                 int16_t repetition, struct wire_value value)
{
    enum wire_meaning meaning = node->type->scalar.meaning;
    if (meaning == MEANS_LONG || (meaning == MEANS_STRING && is_ascii(value.bytes)))
        put_cell(split, node, repetition, value);
    else
        put_converted(split, node, repetition, value);
}

/* Of the key whose cell was the last. */
static void note_key(struct splitter *split)
{
    if (split->reader.fault != NULL)
        return;
    const struct cell *key = vec_last(&split->cells);
    vec_push(&split->key_hashes, key->bytes ? XXH3_64bits(key->bytes, key->number) : key->number);
}

static int compare_hashes(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Engines refuse a map that has a key twice. This forgets the keys from `first` on. */
static bool keys_repeat(struct splitter *split, size_t first)
{
    size_t count = split->key_hashes.count - first;
    split->key_hashes.count = first;
    if (count < 2)
        return false;
    uint64_t *hashes = split->key_hashes.items + first;
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    for (size_t i = 1; i < count; i++)
        if (hashes[i] == hashes[i - 1])
            return true;
    return false;
}

static void drop_cells(struct splitter *split, size_t first)
{
    split->dropped_cells += split->cells.count - first;
    split->cells.count = first;
}

static int16_t repetition_at(const struct wire_node *list, int16_t first)
{
    return list->index == 0 ? first : (int16_t)(list->field->repetition + 1);
}

static void split_avro(struct splitter *split, struct wire_node *node, int16_t repetition,
                       struct cursor *in);

static WIRE_INLINE void split_avro_part(struct splitter *split, struct wire_node *node,
                                        int16_t repetition, struct cursor *in)
{
    if (node->role == ROLE_LEAF)
        put_leaf(split, node, repetition, wire_read(in, &node->type->scalar));
    else
        split_avro(split, node, repetition, in);
}

static void split_avro_items(struct splitter *split, struct wire_node *node, int16_t repetition,
                             struct cursor *in)
{
    struct cursor start = *in;
    size_t first_cell = split->cells.count;
    size_t first_key = split->key_hashes.count;
    node->index = 0;
    for (uint64_t left; (left = avro_read_block(&split->reader, in)) > 0;) {
        for (; left > 0 && !in->failed && is_within_limits(split); left--, node->index++) {
            split_avro_part(split, &node->children.items[0], repetition_at(node, repetition), in);
            if (node->role != ROLE_MAP)
                continue;
            note_key(split);
            split_avro_part(split, &node->children.items[1], repetition_at(node, repetition), in);
        }
    }
    if (node->index == 0) {
        put_absent(split, node, repetition, node->definition);
    } else if (keys_repeat(split, first_key)) {
        drop_cells(split, first_cell);
        put_extra(split, node, repetition, avro_to_json(&split->reader, &start, node->type));
    }
}

static void split_avro_union(struct splitter *split, struct wire_node *node, int16_t repetition,
                             struct cursor *in)
{
    size_t branch;
    if (!avro_read_branch(&split->reader, in, node->type, &branch))
        return;
    struct wire_node *chosen = &node->children.items[branch];
    if (chosen->role == ROLE_NULL) {
        put_null(split, node, repetition);
        return;
    }
    split_avro_part(split, chosen, repetition, in);
    if (chosen->field == node->field)
        return;
    vec_each(child, &node->children)
        if (child != chosen)
            put_null(split, child, repetition);
    put_others(split, node, repetition);
}

static void split_avro(struct splitter *split, struct wire_node *node, int16_t repetition,
                       struct cursor *in)
{
    switch (node->role) {
    case ROLE_RECORD:
        /* A record of nulls has no bytes, however wide it is. */
        wire_count(&split->reader, node->children.count / 8);
        vec_each(child, &node->children)
            split_avro_part(split, child, repetition, in);
        put_others(split, node, repetition);
        break;
    case ROLE_UNION:
        split_avro_union(split, node, repetition, in);
        break;
    case ROLE_LIST:
    case ROLE_MAP:
        split_avro_items(split, node, repetition, in);
        break;
    case ROLE_PRESENCE:
        put_cell(split, node, repetition, (struct wire_value){true});
        break;
    case ROLE_NULL:
        break;
    default:
        put_json(split, node, repetition, avro_to_json(&split->reader, in, node->type));
    }
}

static void split_message(struct splitter *split, struct wire_node *node, int16_t repetition,
                          struct view body);

static inline void split_proto_value(struct splitter *split, struct wire_node *node,
                                     int16_t repetition, struct wire_value value)
{
    if (node->role == ROLE_LEAF)
        put_leaf(split, node, repetition, value);
    else if (node->role == ROLE_PRESENCE)
        put_cell(split, node, repetition, (struct wire_value){true});
    else if (node->role == ROLE_JSON)
        put_json(split, node, repetition, proto_value_to_json(&split->reader, node->type, value));
    else
        split_message(split, node, repetition, value.bytes);
}

static void split_proto_items(struct splitter *split, struct wire_node *node, int16_t repetition,
                              size_t first)
{
    size_t first_cell = split->cells.count;
    size_t first_key = split->key_hashes.count;
    struct wire_node *each = node->role == ROLE_MAP ? node : &node->children.items[0];
    size_t item = first;
    node->index = 0;
    do {
        struct proto_item found = split->reader.items.items[item];
        split_proto_value(split, each, repetition_at(node, repetition), found.value);
        item = found.next;
        node->index++;
    } while (item != 0 && is_within_limits(split));
    if (keys_repeat(split, first_key)) {
        drop_cells(split, first_cell);
        put_extra(split, node, repetition, proto_field_to_json(&split->reader, node->type, first));
    }
}

static WIRE_INLINE void split_proto_field(struct splitter *split, struct wire_node *node,
                                          int16_t repetition, size_t item)
{
    const struct proto_item *found = &split->reader.items.items[item];
    bool is_repeated = node->role == ROLE_LIST || node->role == ROLE_MAP;
    if (node->role == ROLE_LEAF && node->type->kind == WIRE_SCALAR &&
        (found->last != 0 || node->source->has_implied))
        put_leaf(split, node, repetition, found->last ? found->value : node->source->implied);
    else if (found->last == 0 && node->role == ROLE_JSON && node->source->has_implied)
        split_proto_value(split, node, repetition, node->source->implied);
    else if (found->last == 0)
        put_absent(split, node, repetition, node->definition - !is_repeated);
    else if (is_repeated)
        split_proto_items(split, node, repetition, item);
    else if (node->role == ROLE_JSON || node->role == ROLE_EXTRA)
        put_json(split, node, repetition, proto_field_to_json(&split->reader, node->type, item));
    else
        split_proto_value(split, node, repetition, proto_single(&split->reader, item));
}

/* Or one entry of a map. */
static void split_message(struct splitter *split, struct wire_node *node, int16_t repetition,
                          struct view body)
{
    size_t base = proto_scan(&split->reader, node->type, body);
    for (size_t i = 0; i < node->children.count; i++) {
        split_proto_field(split, &node->children.items[i], repetition, base + i);
        if (node->role == ROLE_MAP && i == 0)
            note_key(split);
    }
    put_others(split, node, repetition);
    split->reader.items.count = base;
}

void split_record(struct splitter *split, struct wire_node *root, enum wire_format format,
                  struct view body)
{
    split->body = body;
    split->cells.count = split->cell_bytes = split->dropped_cells = split->key_hashes.count = 0;
    json_decref(split->extra);
    split->extra = NULL;
    if (body.data == NULL) {
        vec_each(child, &root->children)
            put_null(split, child, 0);
        put_others(split, root, 0);
    } else if (format == WIRE_PROTOBUF) {
        split_message(split, root, 0, body);
    } else {
        struct cursor in = cursor_of(body);
        split_avro(split, root, 0, &in);
        if (!cursor_done(&in))
            split->reader.fault = in.failed             ? "it is cut short"
                                  : split->reader.fault ? split->reader.fault
                                                        : "it goes on after its last field";
    }
    is_within_limits(split);
}

void split_append(const struct splitter *split, struct columns *columns, size_t row)
{
    uintptr_t start = (uintptr_t)split->body.data;
    size_t with_slack = split->body.size - MIN(split->body.size, (size_t)COLUMN_SLACK_BYTES);
    vec_each(cell, &split->cells) {
        struct column *column = &columns->items[cell->column];
        bool has_value = cell->definition == column->max_definition;
        if (column->max_repetition > 0)
            column_put_level(column, cell->repetition, cell->definition);
        else if (!has_value)
            column_put_null(column, row, cell->definition);
        if (has_value && column->holds_bytes)
            column_put_bytes(column, view_of(cell->bytes, cell->number),
                             (uintptr_t)cell->bytes - start < with_slack);
        else if (has_value)
            column_put_number(column, (int64_t)cell->number);
    }
}

size_t split_cost(const struct splitter *split)
{
    size_t steps = MAX(split->cells.count + split->dropped_cells, split->reader.values);
    return steps * sizeof(int32_t) + split->cell_bytes - MIN(split->cell_bytes, split->body.size);
}

struct view split_extra(struct splitter *split)
{
    if (split->extra == NULL)
        return (struct view){0};
    split->text.size = 0;
    json_to_buf(split->extra, &split->text);
    return buf_view(&split->text);
}

void splitter_free(struct splitter *split)
{
    wire_reader_free(&split->reader);
    vec_free(&split->cells);
    vec_free(&split->key_hashes);
    json_decref(split->extra);
    buf_free(&split->text);
}
