#include "format/partitioning.h"

#include "base/cursor.h"
#include "format/timestamp.h"

#include <ctype.h>

enum {
    FOLDER_NAME_MAX_BYTES = 64,
    FOLDER_LEVELS_MAX = 4, /* which keeps a file's name within S3's limit */
    YEARS_MAX = 200000,    /* beyond which microseconds overflow */
};

static const char *const names[] = {"year",     "month", "day",    "hour",
                                    "identity", "void",  "bucket", "truncate"};

const char *transform_name(enum transform transform)
{
    return names[transform];
}

int32_t transform_apply(enum transform transform, int64_t micros)
{
    int64_t hours = floor_divide(micros, HOUR_MICROS);
    int64_t days = floor_divide(hours, 24);
    struct date date = date_from_days(days);
    const int64_t values[] = {date.year - 1970, (date.year - 1970) * 12 + date.month - 1, days,
                              hours};
    return (int32_t)values[transform];
}

void transform_print(enum transform transform, int32_t value, struct buf *out)
{
    if (transform == TRANSFORM_YEAR) {
        buf_printf(out, "%04d", 1970 + value);
    } else if (transform == TRANSFORM_MONTH) {
        int years = (int)floor_divide(value, 12);
        buf_printf(out, "%04d-%02d", 1970 + years, value - years * 12 + 1);
    } else {
        int64_t days = transform == TRANSFORM_DAY ? value : floor_divide(value, 24);
        struct date date = date_from_days(days);
        buf_printf(out, "%04d-%02d-%02d", date.year, date.month, date.day);
        if (transform == TRANSFORM_HOUR)
            buf_printf(out, "-%02d", (int)(value - days * 24));
    }
}

bool transform_parse(const char *text, struct partition_field *out)
{
    struct view rest = view_text(text);
    struct view name = rest.data ? view_split(&rest, '[') : rest;
    for (out->transform = 0; !view_is(name, names[out->transform]); out->transform++)
        if (out->transform == TRANSFORM_TRUNCATE)
            return false;
    if (out->transform < TRANSFORM_BUCKET || rest.data == NULL)
        return out->transform < TRANSFORM_BUCKET && rest.data == NULL;
    int64_t width = 0;
    bool sound = view_to_integer(view_split(&rest, ']'), &width) && rest.data && rest.size == 0;
    out->width = (int32_t)width;
    return sound && width >= 1 && width <= INT32_MAX;
}

bool transform_accepts(enum transform transform, enum field_type source)
{
    if (transform_is_time(transform))
        return source == TYPE_TIMESTAMP || source == TYPE_TIMESTAMPTZ ||
               (source == TYPE_DATE && transform != TRANSFORM_HOUR);
    if (transform == TRANSFORM_TRUNCATE)
        return source == TYPE_INT || source == TYPE_LONG || source == TYPE_DECIMAL ||
               type_is_bytes(source);
    if (transform == TRANSFORM_BUCKET && (source == TYPE_BOOLEAN || type_is_real(source)))
        return false;
    return !type_is_nested(source);
}

struct field partition_type(const struct partition_field *field)
{
    if (transform_is_time(field->transform) || field->transform == TRANSFORM_BUCKET)
        return (struct field){.type = field->transform == TRANSFORM_DAY ? TYPE_DATE : TYPE_INT};
    return field->source;
}

static uint32_t rotate(uint32_t bits, int by)
{
    return bits << by | bits >> (32 - by);
}

/* MurmurHash3, for x86, of 32 bits, with a seed of 0. */
static uint32_t murmur3(struct view bytes)
{
    uint32_t hash = 0;
    for (size_t at = 0; at < bytes.size; at += 4) {
        uint32_t word = 0;
        memcpy(&word, bytes.data + at, MIN(bytes.size - at, sizeof word));
        hash ^= rotate(le32toh(word) * 0xcc9e2d51, 15) * 0x1b873593;
        if (bytes.size - at >= sizeof word)
            hash = rotate(hash, 13) * 5 + 0xe6546b64;
    }
    hash ^= (uint32_t)bytes.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static void put_truncated(const struct partition_field *field, struct view value, struct buf *out)
{
    enum field_type type = field->source.type;
    if (type_is_bytes(type)) {
        buf_put_view(out, bytes_prefix(value, type, (size_t)field->width));
        return;
    }
    __int128 number = type == TYPE_DECIMAL ? value_decimal(value) : value_integer(value);
    number -= (number % field->width + field->width) % field->width;
    if (type == TYPE_DECIMAL)
        value_put_decimal(out, number);
    else
        value_put_integer(out, type == TYPE_INT ? (int32_t)number : (int64_t)number);
}

static int64_t period_of(const struct partition_field *field, int64_t time)
{
    if (field->source.type != TYPE_DATE)
        return transform_apply(field->transform, time);
    struct date date = date_from_days(time);
    const int64_t values[] = {date.year - 1970, (date.year - 1970) * 12 + date.month - 1, time};
    return values[MIN(field->transform, TRANSFORM_DAY)];
}

void partition_apply(const struct partition_field *field, struct view value, struct buf *out)
{
    if (transform_is_time(field->transform))
        value_put_integer(out, period_of(field, value_integer(value)));
    else if (field->transform == TRANSFORM_BUCKET)
        value_put_integer(out, (murmur3(value) & INT32_MAX) % (uint32_t)field->width);
    else if (field->transform == TRANSFORM_TRUNCATE)
        put_truncated(field, value, out);
    else
        buf_put_view(out, value);
}

/* The first day or microsecond of a period. False if it is absurdly far away. */
static bool period_start(const struct partition_field *field, int64_t period, __int128 *out)
{
    int64_t months = field->transform == TRANSFORM_YEAR ? period * 12 : period;
    int64_t years = floor_divide(months, 12);
    if (field->transform == TRANSFORM_HOUR) {
        *out = period;
        *out *= (int64_t){HOUR_MICROS};
        return true;
    }
    if (field->transform != TRANSFORM_DAY && llabs(years) > YEARS_MAX)
        return false;
    *out =
        field->transform == TRANSFORM_DAY
            ? period
            : days_from_date((struct date){(int)(1970 + years), (int)(months - years * 12 + 1), 1});
    *out *= field->source.type == TYPE_DATE ? 1 : DAY_MICROS;
    return true;
}

static struct view number_in(struct arena *arena, enum field_type type, __int128 number)
{
    OWNED(buf_free) struct buf bytes = {0};
    if (type == TYPE_DECIMAL)
        value_put_decimal(&bytes, number);
    else
        value_put_integer(&bytes, (int64_t)MAX(INT64_MIN, MIN(number, INT64_MAX)));
    return arena_copy(arena, buf_view(&bytes));
}

struct column_stats partition_bounds(const struct partition_field *field, struct view value,
                                     struct arena *arena)
{
    enum field_type type = field->source.type;
    if (field->transform == TRANSFORM_VOID)
        return (struct column_stats){field->source_id, -1, -1, -1};
    struct column_stats stats = {field->source_id, .values = 1, .nulls = value.data == NULL};
    if (!value_is_ordered(partition_type(field).type, value)) {
        stats.nans = value.data != NULL && type_is_real(type);
        return stats;
    }
    __int128 first;
    __int128 end;
    if (field->transform == TRANSFORM_IDENTITY) {
        stats.lower = stats.upper = value;
    } else if (field->transform == TRANSFORM_TRUNCATE && type_is_bytes(type)) {
        stats.lower = value;
        stats.upper = bytes_successor(value, type, arena);
    } else if (field->transform == TRANSFORM_TRUNCATE) {
        first = type == TYPE_DECIMAL ? value_decimal(value) : value_integer(value);
        /* The least numbers wrap around when they are truncated, to what is no multiple. */
        if (first % field->width == 0 && !__builtin_add_overflow(first, field->width - 1, &end)) {
            stats.lower = value;
            stats.upper = number_in(arena, type, end);
        }
    } else if (transform_is_time(field->transform) &&
               period_start(field, (int32_t)value_integer(value), &first) &&
               period_start(field, (int32_t)value_integer(value) + (int64_t)1, &end)) {
        stats.lower = number_in(arena, type, first);
        stats.upper = number_in(arena, type, end - 1);
    }
    return stats;
}

enum status spec_from_json(const json_t *json, const json_t *source_types, struct arena *arena,
                           struct partition_spec *out, struct error *err)
{
    out->id = (int32_t)json_get_integer(json, "spec-id");
    out->fields = json_object_get(json, "fields");
    if (!json_is_array(out->fields) || json_array_size(out->fields) > PARTITION_FIELDS_MAX)
        return error_set(err, ERR_INVALID, "a partition spec needs a list of at most %d fields",
                         PARTITION_FIELDS_MAX);
    arena_array(arena, out, json_array_size(out->fields));
    vec_each(field, out) {
        const json_t *item = json_array_get(out->fields, (size_t)(field - out->items));
        field->id = (int32_t)json_get_integer(item, "field-id");
        field->source_id = (int32_t)json_get_integer(item, "source-id");
        field->name = json_get_text(item, "name");
        if (field->name == NULL || !transform_parse(json_get_text(item, "transform"), field))
            return error_set(err, ERR_INVALID,
                             "a partition field has no name, or an unknown transform");
        const char *type = json_get_text(source_types, arena_printf(arena, "%d", field->source_id));
        if (field->transform == TRANSFORM_VOID && type == NULL)
            type = "int";
        if (!type_parse(type, &field->source) ||
            !transform_accepts(field->transform, field->source.type))
            return error_set(err, ERR_INVALID,
                             "partition field %s has no source column of a type that suits %s",
                             field->name, transform_name(field->transform));
    }
    return OK;
}

bool spec_is_unpartitioned(const struct partition_spec *spec)
{
    vec_each(field, spec)
        if (field->transform != TRANSFORM_VOID)
            return false;
    return true;
}

void partition_put_period(struct buf *partition, int64_t period)
{
    buf_put_varint(partition, sizeof period);
    value_put_integer(partition, period);
}

bool partition_from_json(const struct partition_spec *spec, const json_t *values, struct buf *out)
{
    OWNED(buf_free) struct buf value = {0};
    vec_each(field, spec) {
        const json_t *json = json_array_get(values, (size_t)(field - spec->items));
        struct field type = partition_type(field);
        value.size = 0;
        if (!json_is_null(json) &&
            (field->transform == TRANSFORM_VOID || !value_from_json(&type, json, &value)))
            return false;
        buf_put_sized(out, json_is_null(json) ? (struct view){0} : buf_view(&value));
    }
    return json_array_size(values) == spec->count;
}

json_t *partition_to_json(const struct partition_spec *spec, struct view partition)
{
    json_t *values = json_array();
    struct cursor in = cursor_of(partition);
    vec_each(field, spec) {
        struct field type = partition_type(field);
        json_array_append_new(values, value_to_json(&type, cursor_sized(&in)));
    }
    return values;
}

void put_folder_name(struct buf *out, struct view text)
{
    for (size_t i = 0; i < MIN(text.size, FOLDER_NAME_MAX_BYTES); i++) {
        uint8_t byte = text.data[i];
        buf_put_u8(out, isalnum(byte) || byte == '-' || (byte == '.' && i > 0) ? byte : '_');
    }
}

void partition_put_path(const struct partition_spec *spec, struct view partition, struct buf *out)
{
    struct cursor in = cursor_of(partition);
    for (size_t i = 0; i < MIN(spec->count, FOLDER_LEVELS_MAX); i++) {
        const struct partition_field *field = &spec->items[i];
        struct view value = cursor_sized(&in);
        put_folder_name(out, view_text(field->name));
        buf_put_u8(out, '=');
        struct field type = partition_type(field);
        json_auto_t *json = value_to_json(&type, value);
        if (value.data != NULL && transform_is_time(field->transform))
            transform_print(field->transform, (int32_t)value_integer(value), out);
        else if (json_is_string(json))
            put_folder_name(out, json_view(json));
        else
            json_to_buf(json, out);
        buf_put_u8(out, '/');
    }
}
