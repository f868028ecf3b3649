/* Encodes a row by a recipe. Stored patches depend on every byte that this writes, also for values
 * that a column lacks, so that can never change. Each function moves the levels of every leaf below
 * its node past one value. */
#include "convert/recipe_nodes.h"
#include "format/patch.h"
#include "format/timestamp.h"
#include "format/value.h"
#include "format/wire_reader.h"

#include <math.h>

enum {
    PLAIN_ROOM_BYTES = 2 * VARINT_MAX_BYTES + COLUMN_SLACK_BYTES
};

static inline int16_t definition_of(const struct recipe *recipe, const struct recipe_node *leaf)
{
    const struct column *column = leaf->column;
    size_t at = leaf->lists > 0 ? leaf->level : recipe->row;
    if (at < column->definitions.count)
        return column->definitions.items[at];
    return leaf->lists > 0 ? 0 : column->max_definition;
}

static inline bool is_present(const struct recipe *recipe, const struct recipe_node *node)
{
    return node->probe != NULL && definition_of(recipe, node->probe) >= node->definition;
}

static void pass_over(struct recipe_node *node)
{
    node->level++;
    vec_each(child, &node->children)
        pass_over(child);
}

static size_t count_items(const struct recipe *recipe, const struct recipe_node *list)
{
    if (definition_of(recipe, list->probe) <= list->definition)
        return 0;
    const struct column *column = list->probe->column;
    size_t count = 1;
    for (size_t at = list->probe->level + 1;
         at < column->repetitions.count && column->repetitions.items[at] > list->lists; at++)
        count += column->repetitions.items[at] == list->lists + 1;
    return count;
}

/* Of a leaf that is present. */
static inline struct wire_value take_value(struct recipe *recipe, struct recipe_node *leaf)
{
    const struct column *column = leaf->column;
    size_t index = recipe->next_values[leaf->position];
    leaf->level++;
    if (index >= column->values.count) {
        recipe->failed = true;
        return (struct wire_value){0};
    }
    recipe->next_values[leaf->position] = index + 1;
    __builtin_prefetch(column->values.items + index + 16);
    if (!column->holds_bytes)
        return (struct wire_value){(uint64_t)column->values.items[index]};
    struct view bytes = column_bytes(column, index);
    __builtin_prefetch(bytes.data + 192);
    return (struct wire_value){.bytes = bytes};
}

static uint64_t number_of_symbol(const struct wire_symbols *symbols, struct view name)
{
    for (size_t low = 0, high = symbols->count; low < high;) {
        const struct wire_symbol *symbol = &symbols->items[(low + high) / 2];
        int order = view_compare(name, symbol->name);
        if (order == 0)
            return (uint64_t)symbol->number;
        if (order > 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    int64_t number;
    return view_to_integer(name, &number) ? (uint64_t)number : 0;
}

/* Undoes wire_convert for the values that are numbers on the wire, or are the same bytes. */
static inline struct wire_value restore(const struct recipe_node *leaf, struct wire_value value)
{
    union {
        uint64_t wide_bits;
        uint32_t narrow_bits;
        double as_double;
        float as_float;
    } real = {value.number};
    switch (leaf->scalar.meaning) {
    case MEANS_FLOAT:
        real.as_float = (float)real.as_double;
        return (struct wire_value){real.narrow_bits};
    case MEANS_WHOLE_DOUBLE:
        return (struct wire_value){fabs(real.as_double) < 0x1p63 ? (uint64_t)(int64_t)real.as_double
                                                                 : 0};
    case MEANS_UNSIGNED_LONG:
        return (struct wire_value){(uint64_t)value_decimal(value.bytes)};
    case MEANS_SYMBOL:
        return (struct wire_value){number_of_symbol(&leaf->scalar.symbols, value.bytes)};
    case MEANS_SECONDS:
        return (struct wire_value){(uint64_t)((int64_t)value.number / SECOND_MICROS)};
    case MEANS_MILLIS:
        return (struct wire_value){(uint64_t)((int64_t)value.number / 1000)};
    case MEANS_NANOS:
        return (struct wire_value){value.number * 1000};
    default:
        return value;
    }
}

/* The bytes are a column's, so their slack can be read. */
static inline void put_bytes(struct buf *out, struct view bytes)
{
    if (bytes.size > 0 && bytes.size <= COLUMN_SLACK_BYTES) {
        memcpy(buf_reserve(out, COLUMN_SLACK_BYTES), bytes.data, COLUMN_SLACK_BYTES);
        out->size += bytes.size;
    } else {
        buf_put_view(out, bytes);
    }
}

static inline void put_coded(enum wire_coding coding, struct wire_value value, struct buf *out)
{
    switch (coding) {
    case CODING_BYTE:
    case CODING_VARINT:
        buf_put_uvarint(out, value.number);
        break;
    case CODING_ZIGZAG:
        buf_put_varint(out, (int64_t)value.number);
        break;
    case CODING_FIXED32:
        buf_put_u32(out, __builtin_bswap32((uint32_t)value.number));
        break;
    case CODING_FIXED64:
        buf_put_u64(out, __builtin_bswap64(value.number));
        break;
    case CODING_SIZED:
    case CODING_DELIMITED:
        buf_put_uvarint(out, value.bytes.size << (coding == CODING_SIZED));
        put_bytes(out, value.bytes);
        break;
    default:
        put_bytes(out, value.bytes);
    }
}

/* `tagged` puts Protobuf's tag first, or leaves out both if the value is the implied one. */
static inline void put_leaf(struct recipe *recipe, struct recipe_node *leaf, bool tagged)
{
    struct buf *out = recipe->out;
    if (definition_of(recipe, leaf) < leaf->definition) {
        leaf->level++;
        return;
    }
    struct wire_value value = restore(leaf, take_value(recipe, leaf));
    if (tagged) {
        if (leaf->flags & RECIPE_OMITS_IMPLIED && value.number == leaf->implied.number &&
            view_equal(value.bytes, leaf->implied.bytes))
            return;
        buf_put_uvarint(out, leaf->tag);
    }
    enum wire_meaning meaning = leaf->scalar.meaning;
    if (leaf->role != ROLE_LEAF)
        put_coded(leaf->scalar.coding, (struct wire_value){0}, out);
    else if (meaning == MEANS_DECIMAL)
        recipe_put_decimal(leaf, value, out);
    else if (meaning == MEANS_UUID_TEXT)
        recipe_put_uuid(value.bytes, out);
    else if (meaning == MEANS_TIME_TEXT)
        recipe_put_time_text(leaf->scalar.coding, (int64_t)value.number, out);
    else if (meaning >= MEANS_TIMESTAMP_MESSAGE && meaning <= MEANS_TIME_MESSAGE)
        recipe_put_time_message(meaning, (int64_t)value.number, out);
    else
        put_coded(leaf->scalar.coding, value, out);
}

/* Writes up to VARINT_MAX_BYTES, mostly a whole word at once, and returns the number's end. */
static WIRE_INLINE uint8_t *print_varint(uint8_t *to, uint64_t value)
{
    size_t size = uvarint_size(value);
    for (; size > sizeof value; size--, value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    value = (value & 0x0fffffff) | (value << 4 & 0x0fffffff00000000);
    value = (value & 0x00003fff00003fff) | (value << 2 & 0x3fff00003fff0000);
    value = (value & 0x007f007f007f007f) | (value << 1 & 0x7f007f007f007f00);
    value = htole64(value | (VARINT_MORE_BITS >> 8 >> 8 * (sizeof value - size)));
    memcpy(to, &value, sizeof value);
    return to + size;
}

/* Does what put_leaf would for as long as leaves are plain and present, and `out` has room. Most of
 * a replay's time goes here. Returns the first node that it did not do. */
static WIRE_INLINE struct recipe_node *put_plain(struct recipe *recipe, struct recipe_node *leaf,
                                                 const struct recipe_node *stop, bool tagged)
{
    struct buf *out = recipe->out;
    size_t *next_values = recipe->next_values;
    size_t row = recipe->row;
    uint8_t *to = buf_reserve(out, PLAIN_ROOM_BYTES);
    const uint8_t *end = out->data + out->capacity;
    for (; leaf != stop && leaf->is_plain; leaf++) {
        const struct column *column = leaf->column;
        size_t index = next_values[leaf->position];
        if (index >= column->values.count || column_is_null(column, row))
            break;
        __builtin_prefetch(column->values.items + index + 16);
        struct view bytes = column->holds_bytes ? column_bytes(column, index) : (struct view){0};
        if ((size_t)(end - to) < PLAIN_ROOM_BYTES + bytes.size)
            break;
        next_values[leaf->position] = index + 1;
        int64_t number = column->holds_bytes ? (int64_t)bytes.size : column->values.items[index];
        if (tagged && number == 0 && leaf->flags & RECIPE_OMITS_IMPLIED)
            continue;
        to = tagged ? print_varint(to, leaf->tag) : to;
        bool is_signed =
            leaf->scalar.coding == CODING_ZIGZAG || leaf->scalar.coding == CODING_SIZED;
        to = print_varint(to, is_signed ? zigzag(number) : (uint64_t)number);
        if (bytes.data == NULL)
            continue;
        __builtin_prefetch(bytes.data + 192);
        if (bytes.size <= COLUMN_SLACK_BYTES)
            memcpy(to, bytes.data, COLUMN_SLACK_BYTES);
        else
            memcpy(to, bytes.data, bytes.size);
        to += bytes.size;
    }
    out->size = (size_t)(to - out->data);
    return leaf;
}

static void put_avro(struct recipe *recipe, struct recipe_node *node);

static inline void put_avro_part(struct recipe *recipe, struct recipe_node *node)
{
    if (node->column != NULL)
        put_leaf(recipe, node, false);
    else
        put_avro(recipe, node);
}

static void put_avro_union(struct recipe *recipe, struct recipe_node *node)
{
    struct recipe_node *chosen = NULL;
    vec_each(branch, &node->children)
        if (is_present(recipe, branch) || (chosen == NULL && branch->role == ROLE_NULL))
            chosen = branch;
    vec_each(branch, &node->children) {
        if (branch != chosen) {
            pass_over(branch);
            continue;
        }
        buf_put_varint(recipe->out, branch - node->children.items);
        put_avro_part(recipe, branch);
    }
}

static void put_avro(struct recipe *recipe, struct recipe_node *node)
{
    if (node->children.count == 0)
        return;
    if (node->role == ROLE_UNION) {
        put_avro_union(recipe, node);
        return;
    }
    bool is_collection = node->role == ROLE_LIST || node->role == ROLE_MAP;
    size_t count = is_collection ? count_items(recipe, node) : 1;
    if (count == 0)
        pass_over(node);
    else if (is_collection)
        buf_put_varint(recipe->out, (int64_t)count);
    struct recipe_node *stop = node->children.items + node->children.count;
    for (; count > 0 && !recipe->failed; count--)
        for (struct recipe_node *child = node->children.items;
             (child = put_plain(recipe, child, stop, false)) != stop; child++)
            put_avro_part(recipe, child);
    if (is_collection)
        buf_put_u8(recipe->out, 0);
}

static void put_proto(struct recipe *recipe, struct recipe_node *node);

static void put_proto_fields(struct recipe *recipe, struct recipe_node *node)
{
    if (node->children.count == 0)
        return;
    struct recipe_node *stop = node->children.items + node->children.count;
    for (struct recipe_node *child = node->children.items;
         (child = put_plain(recipe, child, stop, true)) != stop; child++) {
        if (child->column != NULL)
            put_leaf(recipe, child, true);
        else
            put_proto(recipe, child);
    }
}

/* Or one entry of a map. */
static void put_message(struct recipe *recipe, struct recipe_node *node)
{
    buf_put_uvarint(recipe->out, node->tag);
    if (node->flags & RECIPE_GROUP) {
        put_proto_fields(recipe, node);
        buf_put_uvarint(recipe->out, node->tag + 1);
        return;
    }
    size_t start = recipe_begin_sized(recipe->out);
    put_proto_fields(recipe, node);
    recipe_end_sized(recipe->out, start, CODING_DELIMITED);
}

static void put_packed(struct recipe *recipe, struct recipe_node *element, size_t count)
{
    buf_put_uvarint(recipe->out, (element->tag & ~(uint64_t)7) | PROTO_DELIMITED);
    size_t start = recipe_begin_sized(recipe->out);
    for (; count > 0; count--)
        put_leaf(recipe, element, false);
    recipe_end_sized(recipe->out, start, CODING_DELIMITED);
}

static void put_proto(struct recipe *recipe, struct recipe_node *node)
{
    bool is_collection = node->role == ROLE_LIST || node->role == ROLE_MAP;
    size_t count = is_collection ? count_items(recipe, node) : is_present(recipe, node);
    if (count == 0) {
        pass_over(node);
    } else if (node->role == ROLE_LIST && node->flags & RECIPE_PACKED &&
               node->children.items[0].column != NULL) {
        put_packed(recipe, &node->children.items[0], count);
    } else {
        for (; count > 0 && !recipe->failed; count--) {
            if (node->role == ROLE_LIST)
                put_proto_fields(recipe, node);
            else
                put_message(recipe, node);
        }
    }
}

/* Rows of other shapes have levels in the column too. */
static void seek_row(struct recipe_node *leaf, size_t row)
{
    const struct column *column = leaf->column;
    for (; leaf->row < row; leaf->row++) {
        do
            leaf->level++;
        while (leaf->level < column->repetitions.count &&
               column->repetitions.items[leaf->level] != 0);
    }
    leaf->row = row + 1;
}

bool recipe_encode(struct recipe *recipe, size_t row, size_t *next_values, struct view patch,
                   struct buf *out)
{
    recipe->out = out;
    recipe->next_values = next_values;
    recipe->row = row;
    vec_each(leaf, &recipe->in_lists)
        seek_row(*leaf, row);
    size_t start = out->size;
    buf_put_view(out, recipe->prefix);
    if (recipe->format == WIRE_AVRO)
        put_avro(recipe, &recipe->root);
    else
        put_proto_fields(recipe, &recipe->root);
    return !recipe->failed && (patch.data == NULL || patch_apply(patch, out, start));
}
