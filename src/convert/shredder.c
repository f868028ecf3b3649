#include "convert/shredder.h"

#include "format/text.h"

/* What a row's value turned into. */
struct decoded {
    int32_t code;
    struct pattern *pattern;
    struct error why; /* for VALUE_IS_RAW; its message may be empty */
};

void shredder_start_block(struct shredder *shredder)
{
    struct inference *inference = shredder->inference;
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

static struct view row_of(struct shredder *shredder, struct view json)
{
    return shredder->debezium ? debezium_row(&shredder->events, json, &shredder->op) : json;
}

static void decode(struct shredder *shredder, struct view value, struct decoded *out)
{
    enum table_format format = shredder->format;
    out->code = value.data ? VALUE_IS_RAW : VALUE_IS_NULL;
    out->pattern = NULL;
    shredder->op = 0;
    out->why.message[0] = 0;
    if (value.data == NULL || format == TABLE_FORMAT_RAW)
        return;
    if (!utf8_is_valid(value)) {
        error_set(&out->why, ERR_INVALID, "the value is not UTF-8");
    } else if (format == TABLE_FORMAT_TEXT ||
               (format == TABLE_FORMAT_AUTO && !json_opens_object(value))) {
        out->code = VALUE_IS_TEXT;
    } else if (find_pattern(shredder, row_of(shredder, value), &out->pattern, &out->why) == OK) {
        out->code = VALUE_FIRST_SHAPE;
    } else {
        out->pattern = NULL;
        if (format == TABLE_FORMAT_AUTO && out->why.code == ERR_INVALID)
            out->code = VALUE_IS_TEXT;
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

static void put_fields(struct shredder *shredder, const struct pattern *pattern)
{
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

static void put_value(struct shredder *shredder, struct view value, const struct decoded *decoded)
{
    struct pattern *pattern = decoded->pattern;
    struct view none = {0};
    bool is_raw = decoded->code == VALUE_IS_RAW;
    put_fields(shredder, pattern);
    put_bytes(shredder, COLUMN_TEXT, decoded->code == VALUE_IS_TEXT ? value : none);
    put_bytes(shredder, COLUMN_RAW, is_raw ? value : none);
    put_bytes(shredder, COLUMN_ERROR,
              is_raw && decoded->why.message[0] ? view_text(decoded->why.message) : none);
    put_bytes(shredder, COLUMN_EXTRA, pattern ? pattern->extra : none);

    int32_t code = decoded->code;
    struct view new_shape = none;
    if (pattern != NULL && (shredder->verbatim || shredder->debezium)) {
        code = VALUE_IS_RESIDUE;
        buf_put_u8(&shredder->residue, RESIDUE_VALUE);
        buf_put_sized(&shredder->residue, value);
    } else if (pattern != NULL) {
        if (pattern->code == 0) {
            pattern->code = shredder->next_code++;
            new_shape = pattern->text;
        }
        code = pattern->code;
        buf_put_view(&shredder->residue, buf_view(&shredder->match.residue));
    }
    put_number(shredder, COLUMN_SHAPE, code);
    put_bytes(shredder, COLUMN_SHAPE_TEXT, new_shape);
    put_bytes(shredder, COLUMN_RESIDUE,
              shredder->residue.size ? buf_view(&shredder->residue) : none);
}

static bool same_bytes(struct view a, struct view b)
{
    return (a.data == NULL) == (b.data == NULL) && view_equal(a, b);
}

static bool comes_back(struct shredder *shredder, int32_t partition, const struct record *record)
{
    struct row row;
    shredder->rebuilt.size = 0;
    if (!rebuild_row(&shredder->rebuilder, &shredder->rebuilt, &row))
        return false;
    struct record back = row_record(&row, &shredder->rebuilt);
    return row.partition == partition && back.offset == record->offset &&
           back.timestamp == record->timestamp && same_bytes(back.key, record->key) &&
           same_bytes(back.value, record->value) && same_bytes(back.headers, record->headers);
}

enum shred_outcome shredder_add(struct shredder *shredder, int32_t partition,
                                const struct record *record, int64_t arrival_ms)
{
    struct decoded decoded;
    decode(shredder, record->value, &decoded);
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
    return comes_back(shredder, partition, record) ? SHRED_DONE : SHRED_MISMATCH;
}
