/* A recipe's stored form. */
#include "convert/recipe_nodes.h"
#include "format/wire_reader.h"

#define RECIPE_MAX_BYTES (8 * MIB)

enum {
    DEPTH_MAX = 100,
    NODE_MIN_BYTES = 11,
};

static bool is_leaf(enum wire_role role)
{
    return role == ROLE_LEAF || role == ROLE_JSON || role == ROLE_PRESENCE;
}

static void write_node(enum wire_format format, const struct wire_node *node, struct buf *out)
{
    const struct wire_type *type = node->type;
    const struct wire_field *source = node->source ? node->source : &(struct wire_field){0};
    /* A map's entry has its key and value even when they are empty. */
    bool omits = source->has_implied && node->parent->role != ROLE_MAP;
    buf_put_u8(out, node->role);
    buf_put_u8(out, (uint8_t)(source->is_group * RECIPE_GROUP | source->packed * RECIPE_PACKED |
                              omits * RECIPE_OMITS_IMPLIED));
    buf_put_uvarint(out, source->number);
    buf_put_u8(out, type->scalar.coding);
    buf_put_u8(out, type->scalar.meaning);
    buf_put_uvarint(out, type->scalar.size);
    buf_put_uvarint(out, source->implied.number);
    buf_put_sized(out, source->implied.bytes);
    buf_put_uvarint(out, (uint64_t)node->definition);
    buf_put_uvarint(out, is_leaf(node->role) ? (uint64_t)node->field->id : node->children.count);
    size_t symbols = node->role == ROLE_LEAF ? type->scalar.symbols.count : 0;
    buf_put_uvarint(out, symbols);
    for (size_t i = 0; i < symbols; i++) {
        buf_put_varint(out, type->scalar.symbols.items[i].number);
        buf_put_sized(out, type->scalar.symbols.items[i].name);
    }
    bool by_number = format == WIRE_PROTOBUF && node->role == ROLE_RECORD;
    for (size_t i = 0; i < node->children.count && out->size <= RECIPE_MAX_BYTES; i++) {
        size_t child = by_number ? (size_t)(type->by_number[i] - type->fields.items) : i;
        write_node(format, &node->children.items[child], out);
    }
}

bool recipe_write(enum wire_format format, struct view prefix, const struct wire_node *root,
                  struct buf *out)
{
    buf_put_u8(out, RECIPE_MARK);
    buf_put_u8(out, format);
    buf_put_sized(out, prefix);
    write_node(format, root, out);
    return out->size <= RECIPE_MAX_BYTES;
}

struct parsing {
    struct cursor in;
    const struct columns *columns;
    const struct map *index;
    struct arena *arena;
    struct recipe *recipe;
};

static int compare_names(const void *a, const void *b)
{
    return view_compare(((const struct wire_symbol *)a)->name,
                        ((const struct wire_symbol *)b)->name);
}

static void parse_symbols(struct parsing *parsing, struct wire_symbols *symbols)
{
    size_t count = cursor_count(&parsing->in);
    if (count == 0)
        return;
    arena_array(parsing->arena, symbols, count);
    vec_each(symbol, symbols) {
        symbol->number = cursor_varint(&parsing->in);
        symbol->name = cursor_sized(&parsing->in);
    }
    qsort(symbols->items, count, sizeof *symbols->items, compare_names);
}

static bool bind_column(struct parsing *parsing, struct recipe_node *node, int32_t field_id)
{
    node->column = map_get(parsing->index, MAP_KEY(field_id));
    if (node->column == NULL)
        return false;
    node->position = (size_t)(node->column - parsing->columns->items);
    node->probe = node;
    enum wire_meaning meaning = node->scalar.meaning;
    enum wire_coding coding = node->scalar.coding;
    bool is_number = (meaning >= MEANS_BOOLEAN && meaning <= MEANS_LONG) || meaning == MEANS_MICROS;
    node->is_plain =
        node->role == ROLE_LEAF && node->lists == 0 && node->implied.number == 0 &&
        node->implied.bytes.size == 0 &&
        (node->column->holds_bytes ? (meaning == MEANS_STRING || meaning == MEANS_BYTES) &&
                                         (coding == CODING_SIZED || coding == CODING_DELIMITED)
                                   : is_number && coding >= CODING_BYTE && coding <= CODING_ZIGZAG);
    if (node->lists > 0)
        parsing->recipe->in_lists.items[parsing->recipe->in_lists.count++] = node;
    return node->column->max_repetition == node->lists &&
           node->column->max_definition == node->definition;
}

static bool parse_node(struct parsing *parsing, struct recipe_node *node, int depth)
{
    struct cursor *in = &parsing->in;
    node->role = cursor_u8(in);
    node->flags = cursor_u8(in);
    node->tag = cursor_uvarint(in) << 3;
    node->scalar.coding = cursor_u8(in);
    node->scalar.meaning = cursor_u8(in);
    uint64_t size = cursor_uvarint(in);
    node->scalar.size = (uint32_t)size;
    node->tag |=
        node->flags & RECIPE_GROUP ? PROTO_GROUP_START : proto_wire_type_of(node->scalar.coding);
    node->implied.number = cursor_uvarint(in);
    node->implied.bytes = cursor_sized(in);
    node->definition = (int16_t)cursor_uvarint(in);
    uint64_t count = cursor_uvarint(in);
    parse_symbols(parsing, &node->scalar.symbols);
    if (in->failed || depth > DEPTH_MAX || node->role > ROLE_UNION || size > MIB)
        return false;
    if (is_leaf(node->role))
        return bind_column(parsing, node, (int32_t)count);
    bool is_collection = node->role == ROLE_LIST || node->role == ROLE_MAP;
    if (count > cursor_left(in) / NODE_MIN_BYTES || (node->role < ROLE_RECORD && count > 0) ||
        (is_collection && count != (node->role == ROLE_MAP ? 2 : 1)))
        return false;
    arena_array(parsing->arena, &node->children, count);
    vec_each(child, &node->children) {
        child->lists = (int16_t)(node->lists + is_collection);
        if (!parse_node(parsing, child, depth + 1))
            return false;
        node->probe = node->probe ? node->probe : child->probe;
    }
    return node->probe != NULL || !is_collection;
}

struct recipe *recipe_parse(struct view text, const struct columns *columns,
                            const struct map *index, struct arena *arena)
{
    struct recipe *recipe = arena_alloc(arena, sizeof *recipe);
    struct parsing parsing = {cursor_of(arena_copy(arena, text)), columns, index, arena, recipe};
    recipe->in_lists.items = (struct recipe_node **)arena_alloc(
        arena, text.size / NODE_MIN_BYTES * sizeof(struct recipe_node *));
    cursor_u8(&parsing.in);
    recipe->format = cursor_u8(&parsing.in);
    recipe->prefix = cursor_sized(&parsing.in);
    bool sound = parse_node(&parsing, &recipe->root, 0) && cursor_done(&parsing.in) &&
                 recipe->format <= WIRE_PROTOBUF && recipe->root.role == ROLE_RECORD;
    return sound ? recipe : NULL;
}
