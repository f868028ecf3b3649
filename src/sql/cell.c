#include "sql/cell.h"

#include "base/memory.h"
#include "format/json_token.h"
#include "format/text.h"
#include "format/timestamp.h"

#include <arrow-adbc/adbc.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>

#define VALUE(kind, cell) (((const kind *)(cell).array->buffers[1])[(cell).index])

enum {
    DATE_BYTES = 10, /* of RFC 3339's text */
};

static struct cell cell_at(const struct ArrowSchema *type, const struct ArrowArray *array,
                           int64_t row)
{
    return (struct cell){type, array, array->offset + row};
}

size_t cell_member_count(struct cell parent)
{
    return (size_t)parent.type->n_children;
}

struct cell cell_member(struct cell parent, size_t position)
{
    return cell_at(parent.type->children[position], parent.array->children[position], parent.index);
}

const char *cell_name(struct cell cell)
{
    return cell.type->name;
}

static bool bit_at(const void *bits, int64_t index)
{
    return ((const uint8_t *)bits)[index / 8] >> (index % 8) & 1;
}

bool cell_is_null(struct cell cell)
{
    return cell.type->format[0] == 'n' ||
           (cell.array->null_count != 0 && cell.array->buffers[0] != NULL &&
            !bit_at(cell.array->buffers[0], cell.index));
}

int64_t cell_integer(struct cell cell)
{
    switch (cell.type->format[0]) {
    case 'c':
        return VALUE(int8_t, cell);
    case 'C':
        return VALUE(uint8_t, cell);
    case 's':
        return VALUE(int16_t, cell);
    case 'S':
        return VALUE(uint16_t, cell);
    case 'i':
        return VALUE(int32_t, cell);
    case 'I':
        return VALUE(uint32_t, cell);
    default:
        return VALUE(int64_t, cell);
    }
}

struct view cell_bytes(struct cell cell)
{
    bool is_bytes = cell.type->format[0] == 'u' || cell.type->format[0] == 'z';
    return is_bytes ? duckdb_cell(cell.array, cell.index - cell.array->offset) : (struct view){0};
}

struct cell_range cell_items(struct cell list)
{
    if (cell_is_null(list))
        return (struct cell_range){0};
    const int32_t *offsets = &VALUE(int32_t, list);
    return (struct cell_range){cell_at(list.type->children[0], list.array->children[0], offsets[0]),
                               offsets[1] - offsets[0]};
}

bool cell_next(struct cell_range *range, struct cell *out)
{
    *out = range->next;
    range->next.index++;
    return range->left-- > 0;
}

void put_json_string(struct view text, struct buf *out)
{
    buf_put_u8(out, '"');
    json_escape(text, 0, out);
    buf_put_u8(out, '"');
}

void put_base64(struct view bytes, struct buf *out)
{
    uint8_t *to = buf_reserve(out, bytes.size / 3 * 4 + 5);
    out->size += (size_t)EVP_EncodeBlock(to, bytes.data, (int)bytes.size);
}

/* It keeps a fraction, so that a table made from it has a double too. */
static void put_double(double value, struct buf *out)
{
    if (!isfinite(value)) {
        buf_put_text(out, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
        return;
    }
    uint8_t *start = buf_reserve(out, DOUBLE_MAX_BYTES);
    out->size += (size_t)(double_print(start, value) - start);
    buf_put_text(out, value == floor(value) ? ".0" : "");
}

/* Widened as it is, 0.1 would get eight more digits. */
static void put_float(float value, struct buf *out)
{
    char text[32];
    int digits = __FLT_DIG__;
    do
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
    while (strtof(text, NULL) != value && digits++ < __FLT_DECIMAL_DIG__);
    put_double(strtod(text, NULL), out);
}

void put_unscaled(__int128 unscaled, long scale, struct buf *out)
{
    unsigned __int128 rest =
        unscaled < 0 ? -(unsigned __int128)unscaled : (unsigned __int128)unscaled;
    char text[48];
    char *at = text + sizeof text;
    for (long digits = 0; rest > 0 || digits <= scale; digits++, rest /= 10) {
        if (digits == scale && scale > 0)
            *--at = '.';
        *--at = (char)('0' + (int)(rest % 10));
    }
    buf_put_text(out, unscaled < 0 ? "-" : "");
    buf_put(out, at, (size_t)(text + sizeof text - at));
}

static void put_decimal(struct cell cell, struct buf *out)
{
    __int128 unscaled;
    memcpy(&unscaled, (const uint8_t *)cell.array->buffers[1] + cell.index * sizeof unscaled,
           sizeof unscaled);
    long scale = strtol(cell.type->format + strcspn(cell.type->format, ",") + 1, NULL, 10);
    put_unscaled(unscaled, scale, out);
}

/* The format is tdD for a date, ttU for a time of day, or tsU:ZONE, where U is the unit. */
static void put_time(struct cell cell, struct buf *out)
{
    const char *format = cell.type->format;
    int64_t count = format[1] == 'd' ? VALUE(int32_t, cell) : VALUE(int64_t, cell);
    struct time_style style = {ZONE_Z};
    __int128 micros = (__int128)count * (format[1] == 'd'   ? DAY_MICROS
                                         : format[2] == 's' ? SECOND_MICROS
                                         : format[2] == 'm' ? 1000
                                                            : 1);
    if (format[2] == 'n') {
        micros = floor_divide(count, 1000);
        style.nanos = (int16_t)(count - micros * 1000);
    }
    if (micros < (__int128)TIMESTAMP_MIN_MICROS || micros > (__int128)TIMESTAMP_MAX_MICROS) {
        buf_printf(out, "%" PRId64, count); /* RFC 3339 cannot say it */
        return;
    }
    style.digits = style.nanos ? 9 : micros % SECOND_MICROS ? 6 : 0;
    uint8_t text[TIMESTAMP_MAX_BYTES];
    size_t size = (size_t)(timestamp_print(text, (int64_t)micros, style) - text);
    size_t start = format[1] == 't' ? DATE_BYTES + 1 : 0;
    bool has_zone = format[1] == 's' && format[4] != '\0';
    size = format[1] == 'd' ? DATE_BYTES : size - !has_zone;
    put_json_string(view_of(text + start, size - start), out);
}

/* As ISO 8601 spells a duration. */
static void put_interval(struct cell cell, struct buf *out)
{
    struct interval {
        int32_t months;
        int32_t days;
        int64_t nanos;
    } interval = VALUE(struct interval, cell);
    buf_printf(out, "\"P%dM%dDT%.6fS\"", interval.months, interval.days,
               (double)interval.nanos / 1e9);
}

static void put_comma(struct buf *out, char opener)
{
    if (out->data[out->size - 1] != (uint8_t)opener)
        buf_put_u8(out, ',');
}

void cell_put_member(struct cell cell, enum null_members nulls, struct buf *out)
{
    if (nulls == NULLS_LEFT_OUT && cell_is_null(cell))
        return;
    put_comma(out, '{');
    put_json_string(view_text(cell_name(cell)), out);
    buf_put_u8(out, ':');
    cell_put_json(cell, nulls, out);
}

static void put_entry(struct cell entry, enum null_members nulls, struct buf *out)
{
    OWNED(buf_free) struct buf key = {0};
    cell_put_json(cell_member(entry, 0), nulls, &key);
    if (key.data[0] == '"')
        buf_put_view(out, buf_view(&key));
    else
        put_json_string(buf_view(&key), out);
    buf_put_u8(out, ':');
    cell_put_json(cell_member(entry, 1), nulls, out);
}

/* The format is +s, +l or +m. */
static void put_nested(struct cell cell, enum null_members nulls, struct buf *out)
{
    char kind = cell.type->format[1];
    char opener = kind == 'l' ? '[' : '{';
    buf_put_u8(out, (uint8_t)opener);
    for (size_t i = 0; kind == 's' && i < cell_member_count(cell); i++)
        cell_put_member(cell_member(cell, i), nulls, out);
    struct cell_range items = kind == 's' ? (struct cell_range){0} : cell_items(cell);
    for (struct cell item; cell_next(&items, &item);) {
        put_comma(out, opener);
        (kind == 'l' ? cell_put_json : put_entry)(item, nulls, out);
    }
    buf_put_u8(out, kind == 'l' ? ']' : '}');
}

void cell_put_json(struct cell cell, enum null_members nulls, struct buf *out)
{
    switch (cell_is_null(cell) ? 'n' : cell.type->format[0]) {
    case 'n':
        buf_put_text(out, "null");
        break;
    case 'b':
        buf_put_text(out, bit_at(cell.array->buffers[1], cell.index) ? "true" : "false");
        break;
    case 'L':
        buf_printf(out, "%" PRIu64, VALUE(uint64_t, cell));
        break;
    case 'f':
        put_float(VALUE(float, cell), out);
        break;
    case 'g':
        put_double(VALUE(double, cell), out);
        break;
    case 'd':
        put_decimal(cell, out);
        break;
    case 'u':
        put_json_string(cell_bytes(cell), out);
        break;
    case 'z':
        buf_put_u8(out, '"');
        put_base64(cell_bytes(cell), out);
        buf_put_u8(out, '"');
        break;
    case 't':
        (cell.type->format[1] == 'i' ? put_interval : put_time)(cell, out);
        break;
    case '+':
        put_nested(cell, nulls, out);
        break;
    default: {
        uint8_t *start = buf_reserve(out, 24);
        out->size += (size_t)(json_long_print(start, cell_integer(cell)) - start);
    }
    }
}

void cell_put_plain(struct cell cell, struct buf *out)
{
    if (cell_bytes(cell).data != NULL) {
        buf_put_view(out, cell_bytes(cell));
        return;
    }
    OWNED(buf_free) struct buf json = {0};
    cell_put_json(cell, NULLS_WRITTEN, &json);
    size_t quotes = view_starts_with(buf_view(&json), view_text("\""));
    buf_put(out, buf_view(&json).data + quotes, json.size - 2 * quotes);
}

static bool is_known(const struct ArrowSchema *type)
{
    static const char *const formats[] = {"n",   "b",   "c",  "C",   "s",  "S",  "i",  "I",
                                          "l",   "L",   "f",  "g",   "u",  "z",  "d:", "tdD",
                                          "ttu", "ttn", "ts", "tin", "+s", "+l", "+m"};
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        known |= view_starts_with(view_text(type->format), view_text(formats[i]));
    for (int64_t i = 0; i < type->n_children; i++)
        known &= is_known(type->children[i]);
    return known && type->dictionary == NULL;
}

struct row_visitor {
    const struct ArrowSchema *type;
    row_visit *visit;
    void *context;
};

static enum status take_type(void *context, const struct ArrowSchema *type, struct error *err)
{
    ((struct row_visitor *)context)->type = type;
    for (int64_t i = 0; i < type->n_children; i++)
        if (!is_known(type->children[i]))
            return error_set(err, ERR_UNSUPPORTED, "the column %s has a type with no JSON form",
                             type->children[i]->name);
    return OK;
}

static enum status take_batch(void *context, const struct ArrowArray *batch, struct error *err)
{
    const struct row_visitor *visitor = context;
    for (int64_t row = 0; row < batch->length; row++)
        TRY(visitor->visit(visitor->context, cell_at(visitor->type, batch, row), err));
    return OK;
}

enum status cells_query(struct duckdb *db, const char *sql, row_visit *visit, void *context,
                        struct error *err)
{
    struct row_visitor visitor = {NULL, visit, context};
    return duckdb_stream(db, sql, &(struct batch_sink){take_type, take_batch, &visitor}, err);
}
