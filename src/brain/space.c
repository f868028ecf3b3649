#include "brain/space.h"

#include "base/random.h"
#include "format/value.h"

#include <math.h>

#define SIGN_BIT ((coordinate)1 << 127)

static coordinate of_number(__int128 number)
{
    return (coordinate)number ^ SIGN_BIT;
}

static coordinate of_real(double number)
{
    if (isnan(number))
        return AT_NAN;
    int64_t magnitude;
    memcpy(&magnitude, &(double){fabs(number)}, sizeof magnitude);
    return of_number(number < 0 ? -magnitude : magnitude);
}

static coordinate of_bytes(struct view bytes)
{
    uint64_t words[2] = {0};
    if (bytes.size > 0)
        memcpy(words, bytes.data, MIN(bytes.size, sizeof words));
    coordinate at = (coordinate)be64toh(words[0]) << 64 | be64toh(words[1]);
    return MIN(at, AT_NAN);
}

coordinate coordinate_of(enum field_type type, struct view value)
{
    if (type_is_integer(type))
        return of_number(value_integer(value));
    if (type_is_real(type))
        return of_real(value_real(value));
    if (type == TYPE_DECIMAL || type == TYPE_BOOLEAN)
        return MIN(of_number(value_decimal(value)), AT_NAN);
    return of_bytes(value);
}

struct box box_everything(void)
{
    struct box box = {0};
    memset(box.high, UINT8_MAX, sizeof box.high);
    return box;
}

struct extents extents_empty(void)
{
    struct extents extents = {0};
    memset(extents.box.low, UINT8_MAX, sizeof extents.box.low);
    return extents;
}

void extents_join(struct extents *extents, const struct extents *other, size_t dimensions)
{
    for (size_t i = 0; i < dimensions; i++) {
        extents->box.low[i] = MIN(extents->box.low[i], other->box.low[i]);
        extents->box.high[i] = MAX(extents->box.high[i], other->box.high[i]);
    }
    extents->nulls |= other->nulls;
}

static void points_free(struct points *points)
{
    for (size_t i = 0; i < DIMENSIONS_MAX; i++)
        vec_free(&points->along[i]);
    points->count = 0;
}

/* `stored` is the file's field, or NULL if it has none. */
static void locate(const struct field *stored, const struct columns *columns, size_t rows,
                   coordinate *out)
{
    const struct column *column = stored ? &columns->items[stored->leaf] : NULL;
    bool is_real = stored != NULL && type_is_real(stored->type);
    for (size_t row = 0, next = 0; row < rows; row++) {
        if (column == NULL || column_is_null(column, row))
            out[row] = AT_NULL;
        else if (column->holds_bytes && stored->type == TYPE_DECIMAL)
            out[row] = coordinate_of(TYPE_DECIMAL, column_bytes(column, next++));
        else if (column->holds_bytes)
            out[row] = of_bytes(column_bytes(column, next++));
        else if (is_real)
            out[row] = of_real(value_real(view_of(&column->values.items[next++], sizeof(double))));
        else
            out[row] = of_number(column->values.items[next++]);
    }
}

static void compare(coordinate *left, const coordinate *right, size_t rows)
{
    for (size_t row = 0; row < rows; row++)
        left[row] = left[row] == AT_NULL || right[row] == AT_NULL
                        ? AT_NULL
                        : (coordinate)(left[row] >= right[row]) + (left[row] > right[row]);
}

static const struct field *want(const struct schema *schema, const struct field *field,
                                bool *wanted)
{
    const struct field *stored = field ? schema_field(schema, field->id) : NULL;
    if (stored == NULL || type_is_nested(stored->type) || stored->repetition > 0)
        return NULL;
    wanted[stored->leaf] = true;
    return stored;
}

enum status space_read(const struct space *space, struct parquet_reader *reader,
                       const struct schema *schema, points_visit *visit, void *context,
                       struct error *err)
{
    OWNED(mem_release) bool *wanted = mem_zeroed(schema->leaves.count + 1);
    struct space stored = {.count = space->count};
    for (size_t i = 0; i < space->count; i++)
        stored.items[i] = (struct dimension){want(schema, space->items[i].field, wanted),
                                             want(schema, space->items[i].other, wanted)};
    OWNED(columns_free) struct columns columns = {0};
    OWNED(points_free) struct points points = {0};
    OWNED(vec_free) VEC(coordinate) others = {0};
    for (size_t done = 0;; done += points.count) {
        TRY(parquet_read_next(reader, wanted, &columns, &points.count, err));
        if (done + points.count > (size_t)parquet_reader_rows(reader) ||
            (points.count == 0 && done < (size_t)parquet_reader_rows(reader)))
            return error_set(err, ERR_CORRUPT, "a file does not have the rows that it states");
        if (points.count == 0)
            return OK;
        vec_reserve(&others, points.count);
        for (size_t i = 0; i < space->count; i++) {
            vec_reserve(&points.along[i], points.count);
            locate(stored.items[i].field, &columns, points.count, points.along[i].items);
            if (space->items[i].other == NULL)
                continue;
            locate(stored.items[i].other, &columns, points.count, others.items);
            compare(points.along[i].items, others.items, points.count);
        }
        TRY(visit(context, &points, done, err));
    }
}

struct sampler sampler_start(const struct space *space, size_t all_rows)
{
    return (struct sampler){space->count, MAX((all_rows + SAMPLE_ROWS - 1) / SAMPLE_ROWS, 1)};
}

enum status sampler_visit(void *context, const struct points *points, size_t first_row,
                          struct error *err)
{
    (void)first_row;
    (void)err;
    struct sampler *sampler = context;
    struct points *sample = &sampler->sample;
    while (sampler->next < sampler->seen + points->count) {
        for (size_t i = 0; i < sampler->dimensions; i++)
            vec_push(&sample->along[i], points->along[i].items[sampler->next - sampler->seen]);
        sampler->next =
            ++sample->count * sampler->stride + seeded_below(&sampler->seed, sampler->stride);
    }
    sampler->seen += points->count;
    return OK;
}

void sampler_free(struct sampler *sampler)
{
    points_free(&sampler->sample);
}
