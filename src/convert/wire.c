#include "convert/wire.h"

#include "convert/recipe_nodes.h"

#define SCHEMA_HEADER "__value_schema_id"
#define PLANS_KEPT_BYTES (16 * MIB)

enum {
    MAGIC_ID = 0,
    MAGIC_GUID = 1,
};

/* The last header of that name, as in Confluent's deserializers; or null. */
static struct view schema_header(struct view headers)
{
    struct view found = {0};
    struct cursor in = cursor_of(headers);
    for (int64_t left = cursor_varint(&in); left > 0 && !in.failed; left--) {
        struct view key = cursor_sized(&in);
        struct view value = cursor_sized(&in);
        found = view_is(key, SCHEMA_HEADER) ? value : found;
    }
    return found;
}

/* A count and then positions, from the file inwards. A count of 0 stands for the first message. */
static const struct wire_type *read_message_path(struct cursor *in, const struct wire_type *type)
{
    int64_t count = cursor_varint(in);
    for (int64_t i = 0; i < MAX(count, 1); i++) {
        uint64_t position = count > 0 ? (uint64_t)cursor_varint(in) : 0;
        if (in->failed || count < 0 || position >= type->nested.count)
            return NULL;
        type = type->nested.items[position];
    }
    return type->kind == WIRE_RECORD ? type : NULL;
}

/* The type of the rows in a Debezium envelope, or NULL if `type` is none. */
static const struct wire_type *row_type_of(enum wire_format format, const struct wire_type *type)
{
    if (type->kind != WIRE_RECORD)
        return NULL;
    const struct wire_field *before = wire_field_named(type, "before");
    const struct wire_field *after = wire_field_named(type, "after");
    const struct wire_field *op = wire_field_named(type, "op");
    if (before == NULL || after == NULL || op == NULL)
        return NULL;
    const struct wire_type *row = wire_unwrap(after->type);
    bool is_sound = format == WIRE_JSON || (wire_unwrap(before->type) == row &&
                                            wire_unwrap(op->type)->scalar.meaning == MEANS_STRING &&
                                            !op->type->is_wrapper);
    return is_sound && row->kind == WIRE_RECORD ? row : NULL;
}

/* A value that is no record is the column `value`. */
static const struct wire_type *as_record(const struct wire_type *type, struct arena *arena)
{
    if (type->kind == WIRE_RECORD)
        return type;
    struct wire_type *record = arena_alloc(arena, sizeof *record);
    record->kind = WIRE_RECORD;
    arena_array(arena, &record->fields, 1);
    record->fields.items[0] = (struct wire_field){"value", type};
    return record;
}

static struct wire_plan *make_plan(struct wire *wire, enum wire_format format,
                                   const struct wire_type *type, struct view prefix)
{
    struct wire_plan *plan = arena_alloc(&wire->arena, sizeof *plan);
    const struct wire_type *row = wire->debezium ? row_type_of(format, type) : NULL;
    plan->format = format;
    plan->prefix = arena_copy(&wire->arena, prefix);
    plan->envelope = row ? type : NULL;
    if (format == WIRE_JSON && type->kind != WIRE_RECORD)
        return plan;
    plan->root = wire_plan_bind(wire->inference, format, row ? row : as_record(type, &wire->arena),
                                &wire->arena);
    if (wire->inference->changed)
        return NULL;
    if (plan->root == NULL)
        return plan;
    wire_plan_locate(plan->root, &wire->arena);
    OWNED(buf_free) struct buf recipe = {0};
    if (format != WIRE_JSON && recipe_write(format, prefix, plan->root, &recipe))
        plan->recipe = arena_copy(&wire->arena, buf_view(&recipe));
    return plan;
}

static enum status find_schema(struct wire *wire, struct cursor *in, const struct wire_schema **out,
                               struct error *err)
{
    uint8_t magic = cursor_u8(in);
    struct view name = cursor_bytes(in, magic == MAGIC_ID ? sizeof(uint32_t) : sizeof(struct uuid));
    if (in->failed || magic > MAGIC_GUID)
        return error_set(err, ERR_INVALID, "the header " SCHEMA_HEADER " names no schema");
    enum status status = resolver_find(wire->resolver, name, out, err);
    if (status != OK && status != ERR_NOT_FOUND && status != ERR_INVALID)
        wire->failure = *err;
    return status;
}

enum status wire_find_plan(struct wire *wire, const struct record *record,
                           const enum wire_format *wanted, struct wire_plan **out,
                           struct error *err)
{
    struct view value = record->value;
    struct view header = schema_header(record->headers);
    *out = NULL;
    if (wire->resolver == NULL ||
        (header.data == NULL && (value.size <= sizeof(uint32_t) || value.data[0] != MAGIC_ID)))
        return OK;
    if (header.data == NULL && wire->last != NULL && view_starts_with(value, wire->last->prefix)) {
        *out = wire->last;
        return OK;
    }
    struct view source = header.data ? header : value;
    struct cursor in = cursor_of(source);
    const struct wire_schema *schema = NULL;
    TRY(find_schema(wire, &in, &schema, err));
    INVARIANT(schema != NULL);
    if (wanted != NULL && schema->format != *wanted)
        return error_set(err, ERR_INVALID, "the value's schema is %s, which table.format rules out",
                         wire_format_name(schema->format));
    const struct wire_type *type =
        schema->format == WIRE_PROTOBUF ? read_message_path(&in, schema->root) : schema->root;
    if (type == NULL)
        return error_set(err, ERR_INVALID, "the value names no message of its schema");
    source.size -= cursor_left(&in);
    wire->scratch.size = 0;
    buf_put_u8(&wire->scratch, header.data != NULL);
    buf_put_view(&wire->scratch, source);
    *out = map_get(&wire->plans, buf_view(&wire->scratch));
    if (*out == NULL) {
        *out = make_plan(wire, schema->format, type, header.data ? view_text("") : source);
        if (*out != NULL)
            map_put(&wire->plans, buf_view(&wire->scratch), *out);
    }
    wire->last = header.data ? wire->last : *out;
    return OK;
}

/* The parts of an envelope. A row is null if it is absent. */
struct change {
    struct view before;
    struct view after;
    struct view op;
};

static struct view *part_for(struct change *change, const struct wire_field *field)
{
    struct view name = view_text(field->name);
    return view_is(name, "before")  ? &change->before
           : view_is(name, "after") ? &change->after
           : view_is(name, "op")    ? &change->op
                                    : NULL;
}

static void open_avro_envelope(struct wire_reader *reader, const struct wire_type *envelope,
                               struct view body, struct change *change)
{
    struct cursor in = cursor_of(body);
    vec_each(field, &envelope->fields) {
        const struct wire_type *type = field->type;
        struct view *part = part_for(change, field);
        size_t branch;
        if (type->kind == WIRE_UNION && avro_read_branch(reader, &in, type, &branch))
            type = type->fields.items[branch].type;
        const uint8_t *start = in.at;
        if (part == &change->op) {
            *part = wire_read(&in, &type->scalar).bytes;
            continue;
        }
        avro_pass_over(reader, &in, type);
        if (part != NULL && type->kind == WIRE_RECORD)
            *part = view_of(start, (size_t)(in.at - start));
    }
    if (!cursor_done(&in))
        wire_fail(reader, "it is cut short, or goes on after its last field");
}

static void open_proto_envelope(struct wire_reader *reader, const struct wire_type *envelope,
                                struct view body, struct change *change)
{
    size_t base = proto_scan(reader, envelope, body);
    for (size_t i = 0; i < envelope->fields.count; i++) {
        struct view *part = part_for(change, &envelope->fields.items[i]);
        if (part != NULL && reader->items.items[base + i].last != 0)
            *part = proto_single(reader, base + i).bytes;
    }
}

enum status wire_split(struct wire *wire, const struct wire_plan *plan, struct view value,
                       size_t *cost_bytes, struct error *err)
{
    struct wire_reader *reader = &wire->split.reader;
    struct view body = view_from(value, plan->prefix.size);
    struct change change = {0};
    if (plan->recipe.data == NULL)
        return error_set(err, ERR_TOO_LARGE,
                         "the value's schema has over 100,000 fields or 8 MiB when unrolled");
    wire_reader_reset(reader);
    if (plan->envelope != NULL) {
        (plan->format == WIRE_AVRO ? open_avro_envelope
                                   : open_proto_envelope)(reader, plan->envelope, body, &change);
        body = change.after.data ? change.after : change.before;
    }
    split_record(&wire->split, plan->root, plan->format, body);
    *cost_bytes += split_cost(&wire->split);
    wire->op = (char)(change.op.size == 1 ? change.op.data[0] : 0);
    if (reader->fault != NULL)
        return error_set(err, ERR_INVALID, "the value does not suit its %s schema: %s",
                         plan->format == WIRE_AVRO ? "Avro" : "Protobuf", reader->fault);
    return OK;
}

void wire_start_block(struct wire *wire, bool forget)
{
    if (forget || wire->arena.used_bytes > PLANS_KEPT_BYTES) {
        map_free(&wire->plans);
        arena_free(&wire->arena);
        wire->last = NULL;
    }
    for (struct map_walk walk = {0}; map_next(&wire->plans, &walk);)
        ((struct wire_plan *)walk.value)->code = 0;
}

void wire_free(struct wire *wire)
{
    wire_start_block(wire, true);
    buf_free(&wire->scratch);
    splitter_free(&wire->split);
}
