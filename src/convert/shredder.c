#include "convert/shredder.h"

#include "format/patch.h"
#include "format/text.h"

/* What a row's value turned into. */
struct decoded {
    int32_t code;
    struct pattern *pattern;
    struct wire_plan *plan; /* set if the value was split by it */
    struct error why;       /* for VALUE_IS_RAW; its message may be empty */
};

void shredder_start_block(struct shredder *shredder)
{
    struct inference *inference = shredder->inference;
    shredder->wire.inference = inference;
    shredder->wire.resolver = shredder->resolver;
    shredder->wire.debezium = shredder->debezium;
    wire_start_block(&shredder->wire, inference->changed);
    if (inference->changed || shredder->columns.count == 0) {
        schema_index(&inference->schema);
        columns_for_schema(&inference->schema, &shredder->columns);
        inference->changed = false;
    }
    columns_clear(&shredder->columns);
    shredder->patterns.inference = inference;
    shredder->patterns.columns = &shredder->columns;
    patterns_reset(&shredder->patterns);
    memset((void *)shredder->recent, 0, sizeof shredder->recent);
    shredder->next_code = VALUE_FIRST_SHAPE;
    shredder->rows = shredder->cost_bytes = shredder->checksum = 0;
    bool found = layout_find(&shredder->columns, shredder->own) &&
                 rebuilder_start(&shredder->rebuilder, &shredder->columns);
    ASSERT(found);
}

void shredder_free(struct shredder *shredder)
{
    columns_free(&shredder->columns);
    patterns_free(&shredder->patterns);
    match_free(&shredder->match);
    wire_free(&shredder->wire);
    debezium_reader_free(&shredder->events);
    buf_free(&shredder->residue);
    rebuilder_free(&shredder->rebuilder);
    buf_free(&shredder->rebuilt);
}

static void promote(struct shredder *shredder, struct pattern *pattern)
{
    struct pattern *moved = pattern;
    for (size_t i = 0; i < RECENT_PATTERNS && moved != NULL; i++) {
        struct pattern *displaced = shredder->recent[i];
        shredder->recent[i] = moved;
        moved = displaced == pattern ? NULL : displaced;
    }
}

static enum status find_pattern(struct shredder *shredder, struct view value, struct pattern **out,
                                struct error *err)
{
    for (size_t i = 0; i < RECENT_PATTERNS && shredder->recent[i] != NULL; i++) {
        *out = shredder->recent[i];
        if (pattern_match(*out, shredder->inference, value, &shredder->match)) {
            promote(shredder, *out);
            return OK;
        }
    }
    size_t used_before = shredder->patterns.arena.used_bytes;
    TRY(patterns_learn(&shredder->patterns, value, out, err));
    shredder->cost_bytes += shredder->patterns.arena.used_bytes - used_before;
    if (*out == NULL)
        return OK;
    if (!pattern_match(*out, shredder->inference, value, &shredder->match))
        return error_set(err, ERR_CORRUPT, "the value could not be split into columns");
    if (!(*out)->needs_learning)
        promote(shredder, *out);
    return OK;
}

/* `prefix_bytes` come before the JSON of a value in the wire format. */
static void decode_text(struct shredder *shredder, struct view value, size_t prefix_bytes,
                        struct decoded *out)
{
    bool may_be_text = shredder->format == TABLE_FORMAT_AUTO && prefix_bytes == 0;
    struct view text = view_from(value, prefix_bytes);
    if (!utf8_is_valid(text)) {
        error_set(&out->why, ERR_INVALID, "the value is not UTF-8");
    } else if (shredder->format == TABLE_FORMAT_TEXT || (may_be_text && !json_opens_object(text))) {
        out->code = VALUE_IS_TEXT;
    } else if (find_pattern(shredder,
                            shredder->debezium
                                ? debezium_row(&shredder->events, text, &shredder->op)
                                : value,
                            &out->pattern, &out->why) == OK) {
        out->code = VALUE_FIRST_SHAPE;
    } else {
        out->pattern = NULL;
        if (may_be_text && out->why.code == ERR_INVALID)
            out->code = VALUE_IS_TEXT;
    }
}

static enum status find_plan(struct shredder *shredder, const struct record *record,
                             struct wire_plan **out, struct error *err)
{
    enum table_format format = shredder->format;
    enum wire_format wanted = format == TABLE_FORMAT_AVRO       ? WIRE_AVRO
                              : format == TABLE_FORMAT_PROTOBUF ? WIRE_PROTOBUF
                                                                : WIRE_JSON;
    size_t used_before = shredder->wire.arena.used_bytes;
    enum status status = wire_find_plan(&shredder->wire, record,
                                        format == TABLE_FORMAT_AUTO ? NULL : &wanted, out, err);
    shredder->cost_bytes += shredder->wire.arena.used_bytes - used_before;
    /* JSON can be read without the schema that a header names. */
    if (wanted == WIRE_JSON && status == ERR_NOT_FOUND && json_opens_object(record->value))
        return OK;
    if (status == OK && *out == NULL && wanted != WIRE_JSON)
        return error_set(err, ERR_INVALID, "the value is not in the schema registry's wire format");
    return status;
}

static void decode(struct shredder *shredder, const struct record *record, struct decoded *out)
{
    struct view value = record->value;
    struct wire_plan *plan = NULL;
    out->code = value.data ? VALUE_IS_RAW : VALUE_IS_NULL;
    out->pattern = NULL;
    out->plan = NULL;
    out->why.message[0] = 0;
    shredder->op = 0;
    if (value.data == NULL || shredder->format == TABLE_FORMAT_RAW)
        return;
    if (shredder->format != TABLE_FORMAT_TEXT &&
        (find_plan(shredder, record, &plan, &out->why) != OK || shredder->inference->changed))
        return;
    if (plan == NULL || plan->format == WIRE_JSON) {
        decode_text(shredder, value, plan ? plan->prefix.size : 0, out);
        return;
    }
    if (wire_split(&shredder->wire, plan, value, &shredder->cost_bytes, &out->why) == OK) {
        out->code = VALUE_FIRST_SHAPE;
        out->plan = plan;
        shredder->op = shredder->wire.op;
    }
}

static struct column *own(struct shredder *shredder, enum own_column column)
{
    return &shredder->columns.items[shredder->own[column]];
}

static void put_number(struct shredder *shredder, enum own_column which, int64_t value)
{
    column_put_number(own(shredder, which), value);
}

static void put_bytes(struct shredder *shredder, enum own_column which, struct view value)
{
    if (value.data != NULL)
        column_put_bytes(own(shredder, which), value, false);
    else
        column_put_null(own(shredder, which), shredder->rows, 0);
}

static void put_timestamp(struct shredder *shredder, int64_t timestamp)
{
    if (timestamp >= 0 && timestamp <= TIMESTAMP_MAX_MICROS / 1000) {
        put_number(shredder, COLUMN_TIMESTAMP, timestamp * 1000);
        return;
    }
    column_put_null(own(shredder, COLUMN_TIMESTAMP), shredder->rows, 0);
    if (timestamp != NO_TIMESTAMP) {
        buf_put_u8(&shredder->residue, RESIDUE_TIMESTAMP);
        buf_put_varint(&shredder->residue, timestamp);
    }
}

/* Returns whether the key could be stored as it is. A string column must hold UTF-8. */
static bool put_header_key(struct column *keys, struct view key)
{
    column_put_bytes(keys, key, false);
    if (utf8_is_valid(key))
        return true;
    for (size_t i = keys->bytes.size - key.size; i < keys->bytes.size; i++)
        keys->bytes.data[i] = keys->bytes.data[i] > 127 ? '?' : keys->bytes.data[i];
    return false;
}

static void put_headers(struct shredder *shredder, struct view headers)
{
    struct column *keys = own(shredder, COLUMN_HEADER_KEY);
    struct column *values = own(shredder, COLUMN_HEADER_VALUE);
    struct cursor in = cursor_of(headers);
    int64_t count = cursor_varint(&in);
    size_t usual_size = uvarint_size(zigzag(count));
    bool usual = true;
    if (count == 0) {
        column_put_level(keys, 0, 1);
        column_put_level(values, 0, 1);
    }
    for (int64_t i = 0; i < count; i++) {
        struct view key = cursor_sized(&in);
        struct view value = cursor_sized(&in);
        column_put_level(keys, (int16_t)(i > 0), HEADER_DEFINITION);
        usual &= put_header_key(keys, key);
        column_put_level(values, (int16_t)(i > 0),
                         (int16_t)(HEADER_DEFINITION + (value.data != NULL)));
        if (value.data != NULL)
            column_put_bytes(values, value, false);
        usual_size += sized_bytes(key) + sized_bytes(value);
    }
    /* A client may also have written a length in more bytes than it needs. */
    if (!usual || usual_size != headers.size) {
        buf_put_u8(&shredder->residue, RESIDUE_HEADERS);
        buf_put_sized(&shredder->residue, headers);
    }
}

static void put_fields(struct shredder *shredder, const struct decoded *decoded)
{
    const struct pattern *pattern = decoded->pattern;
    if (decoded->plan != NULL) {
        split_append(&shredder->wire.split, &shredder->columns, shredder->rows);
        return;
    }
    if (pattern != NULL) {
        pattern_append(pattern, &shredder->match, &shredder->columns, shredder->rows);
        shredder->cost_bytes += pattern->levels.count * sizeof(int16_t);
        return;
    }
    vec_each(column, &shredder->columns) {
        if (layout_owns(column->field_id))
            continue;
        if (column->max_repetition > 0)
            column_put_level(column, 0, 0);
        else
            column_put_null(column, shredder->rows, 0);
    }
    shredder->cost_bytes += shredder->columns.count * sizeof(int16_t);
}

/* A shape's text goes into the first row of a block that has it. */
static void put_shape(struct shredder *shredder, int32_t *code, struct view text)
{
    bool is_new = *code == 0;
    if (is_new)
        *code = shredder->next_code++;
    put_number(shredder, COLUMN_SHAPE, *code);
    put_bytes(shredder, COLUMN_SHAPE_TEXT, is_new ? text : (struct view){0});
}

static void put_value(struct shredder *shredder, struct view value, const struct decoded *decoded)
{
    struct pattern *pattern = decoded->pattern;
    struct wire_plan *plan = decoded->plan;
    struct view none = {0};
    bool is_raw = decoded->code == VALUE_IS_RAW;
    put_fields(shredder, decoded);
    put_bytes(shredder, COLUMN_TEXT, decoded->code == VALUE_IS_TEXT ? value : none);
    put_bytes(shredder, COLUMN_RAW, is_raw ? value : none);
    put_bytes(shredder, COLUMN_ERROR,
              is_raw && decoded->why.message[0] ? view_text(decoded->why.message) : none);
    struct view extra = pattern ? pattern->extra : plan ? split_extra(&shredder->wire.split) : none;
    put_bytes(shredder, COLUMN_EXTRA, extra);
    shredder->cost_bytes += plan ? extra.size : 0; /* a pattern's was counted as it was learned */

    bool is_whole = decoded->code == VALUE_FIRST_SHAPE &&
                    (shredder->verbatim || (shredder->debezium && pattern != NULL));
    if (is_whole || decoded->code != VALUE_FIRST_SHAPE) {
        put_number(shredder, COLUMN_SHAPE, is_whole ? VALUE_IS_RESIDUE : decoded->code);
        put_bytes(shredder, COLUMN_SHAPE_TEXT, none);
    } else if (pattern != NULL) {
        put_shape(shredder, &pattern->code, pattern->text);
        buf_put_view(&shredder->residue, buf_view(&shredder->match.residue));
    } else if (plan != NULL) {
        put_shape(shredder, &plan->code, plan->recipe);
    }
    if (is_whole) {
        buf_put_u8(&shredder->residue, RESIDUE_VALUE);
        buf_put_sized(&shredder->residue, value);
    }
    put_bytes(shredder, COLUMN_RESIDUE,
              shredder->residue.size ? buf_view(&shredder->residue) : none);
}

/* Adds to the last row's residue what turns its recipe's bytes into the original. Only encoding can
 * tell whether that is needed, so it comes after the row's rebuild, and then finishes that too. */
static bool add_patch(struct shredder *shredder, const struct row *row, struct view original)
{
    struct buf *rebuilt = &shredder->rebuilt;
    struct buf *patch = &shredder->wire.scratch;
    patch->size = 0;
    patch_make(view_of(buf_view(rebuilt).data, (size_t)row->value_size), original, patch);

    struct column *residues = own(shredder, COLUMN_RESIDUE);
    if (shredder->residue.size == 0) {
        residues->definitions.count--;
        shredder->rebuilder.next_values[shredder->own[COLUMN_RESIDUE]]++;
    } else {
        residues->values.count--;
        residues->bytes.size -= shredder->residue.size;
    }
    buf_put_u8(&shredder->residue, RESIDUE_VALUE);
    buf_put_sized(&shredder->residue, buf_view(patch));
    put_bytes(shredder, COLUMN_RESIDUE, buf_view(&shredder->residue));

    rebuilt->size = (size_t)row->value_size;
    return patch_apply(buf_view(patch), rebuilt, 0) && view_equal(buf_view(rebuilt), original);
}

static bool same_bytes(struct view a, struct view b)
{
    return (a.data == NULL) == (b.data == NULL) && view_equal(a, b);
}

static bool comes_back(struct shredder *shredder, int32_t partition, const struct record *record,
                       bool by_recipe)
{
    struct row row;
    shredder->rebuilt.size = 0;
    if (!rebuild_row(&shredder->rebuilder, &shredder->rebuilt, &row))
        return false;
    struct record back = row_record(&row, &shredder->rebuilt);
    return row.partition == partition && back.offset == record->offset &&
           back.timestamp == record->timestamp && same_bytes(back.key, record->key) &&
           same_bytes(back.headers, record->headers) &&
           (same_bytes(back.value, record->value) ||
            (by_recipe && add_patch(shredder, &row, record->value)));
}

enum shred_outcome shredder_add(struct shredder *shredder, int32_t partition,
                                const struct record *record, int64_t arrival_ms)
{
    struct decoded decoded;
    decode(shredder, record, &decoded);
    if (shredder->inference->changed) {
        shredder_start_block(shredder);
        return SHRED_SCHEMA_CHANGED;
    }
    shredder->residue.size = 0;
    put_number(shredder, COLUMN_PARTITION, partition);
    put_number(shredder, COLUMN_OFFSET, record->offset);
    put_timestamp(shredder, record->timestamp);
    put_number(shredder, COLUMN_INGESTED, arrival_ms * 1000);
    put_bytes(shredder, COLUMN_KEY, record->key);
    put_headers(shredder, record->headers);
    put_value(shredder, record->value, &decoded);

    shredder->rows++;
    shredder->cost_bytes += record->key.size + record->value.size + record->headers.size;
    if (shredder->unchecked)
        return SHRED_DONE;
    shredder->checksum = record_checksum(shredder->checksum, partition, record);
    bool by_recipe = decoded.plan != NULL && !shredder->verbatim;
    return comes_back(shredder, partition, record, by_recipe) ? SHRED_DONE : SHRED_MISMATCH;
}
