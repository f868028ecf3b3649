#include "convert/spread.h"

#include "format/parquet.h"
#include "stream/hold.h"

enum {
    OWN_FILES_MAX = HOLD_FILES_MAX - 1,
    GROUPS_MAX = 64 * OWN_FILES_MAX,
    /* The rows for each file that make it worth ending a step, rather than using the catch-all.
     * Times come in order, so their partitions do not recur in every step. */
    WORTHY_ROWS = 1000,
    WORTHY_ROWS_BY_TIME = 4,
    CROWDED_FILE_MIN_ROWS = 100,
    GUESSES_PER_TEST = 64,
    SMALL_BLOCK_ROWS = 1024,
};

static const struct column *find_source(struct partitioner *partitioner, size_t at,
                                        const struct columns *columns)
{
    size_t *position = &partitioner->columns[at];
    for (size_t tried = 0; tried <= columns->count; tried++, ++*position) {
        *position = *position < columns->count ? *position : 0;
        if (columns->items[*position].field_id == partitioner->spec->items[at].source_id)
            return &columns->items[*position];
    }
    return NULL;
}

void partitioner_put(struct partitioner *partitioner, const struct partition_field *field,
                     struct typed_value value)
{
    enum field_type type = field->source.type;
    struct buf *source = &partitioner->source;
    double real;
    memcpy(&real, &value.number, sizeof real);
    source->size = partitioner->value.size = 0;
    if (type == TYPE_DECIMAL)
        value_put_decimal(source, value.bytes.data ? value_decimal(value.bytes) : value.number);
    else if (value.bytes.data != NULL)
        buf_put_view(source, value.bytes);
    else if (type == TYPE_BOOLEAN)
        buf_put_u8(source, value.number != 0);
    else if (type_is_real(type))
        value_put_real(source, real);
    else
        value_put_integer(source, value.number);
    partition_apply(field, buf_view(source), &partitioner->value);
    buf_put_sized(&partitioner->partition, buf_view(&partitioner->value));
}

struct view partition_of_last_row(struct partitioner *partitioner, const struct shredder *shredder)
{
    partitioner->partition.size = 0;
    for (size_t i = 0; partitioner->spec != NULL && i < partitioner->spec->count; i++) {
        const struct partition_field *field = &partitioner->spec->items[i];
        const struct column *column = field->transform == TRANSFORM_VOID
                                          ? NULL
                                          : find_source(partitioner, i, &shredder->columns);
        if (column == NULL || column_is_null(column, shredder->rows - 1)) {
            buf_put_sized(&partitioner->partition, (struct view){0});
            continue;
        }
        size_t last = column->values.count - 1;
        struct typed_value value = {column->values.items[last]};
        if (column->holds_bytes)
            value.bytes = column_bytes(column, last);
        partitioner_put(partitioner, field, value);
    }
    return buf_view(&partitioner->partition);
}

void partitioner_free(struct partitioner *partitioner)
{
    buf_free(&partitioner->source);
    buf_free(&partitioner->value);
    buf_free(&partitioner->partition);
}

static struct view probe(struct spread *spread, int32_t partition, const struct record *record,
                         int64_t arrival_ms)
{
    struct shredder *shredder = &spread->probe;
    if (shredder->columns.count == 0 || shredder->rows == PARQUET_PAGE_ROWS ||
        shredder->cost_bytes >= 4 * MIB)
        shredder_start_block(shredder);
    while (shredder_add(shredder, partition, record, arrival_ms) == SHRED_SCHEMA_CHANGED)
        continue;
    return partition_of_last_row(spread->partitioner, shredder);
}

/* Some guesses are put to the test here, so that wrong ones are seldom found only when writing. */
static struct view find_partition(struct spread *spread, int32_t partition,
                                  const struct record *record, int64_t arrival_ms)
{
    size_t count = spread->records.count;
    if (!spread->guesses || !partition_guess(spread, record, arrival_ms))
        return probe(spread, partition, record, arrival_ms);
    struct view guess = buf_view(&spread->partitioner->partition);
    if (count >= GUESSES_PER_TEST && count % GUESSES_PER_TEST != 0)
        return guess;
    guess = arena_copy(&spread->arena, guess);
    struct view found = probe(spread, partition, record, arrival_ms);
    spread->guesses = view_equal(guess, found);
    return found;
}

static bool is_by_time_alone(const struct partition_spec *spec)
{
    vec_each(field, spec)
        if (!transform_is_time(field->transform) && field->transform != TRANSFORM_VOID)
            return false;
    return true;
}

size_t spread_block_rows(const struct partition_spec *spec)
{
    return spec == NULL || is_by_time_alone(spec) ? 0 : SMALL_BLOCK_ROWS;
}

static bool is_worth_ending(const struct spread *spread)
{
    size_t rows = is_by_time_alone(spread->partitioner->spec) ? WORTHY_ROWS_BY_TIME : WORTHY_ROWS;
    return spread->groups.count == OWN_FILES_MAX && spread->records.count >= rows * OWN_FILES_MAX;
}

static struct spread_group *add_group(struct spread *spread, struct view partition)
{
    if (spread->groups.count == GROUPS_MAX || partition.size > PARTITION_MAX_BYTES)
        return &spread->catch_all;
    struct spread_group *group = arena_alloc(&spread->arena, sizeof *group);
    group->partition = arena_copy(&spread->arena, partition);
    map_put(&spread->groups, partition, group);
    return group;
}

bool spread_add(struct spread *spread, size_t source, int32_t partition,
                const struct record *record, int64_t arrival_ms)
{
    struct view key = find_partition(spread, partition, record, arrival_ms);
    struct spread_group *group = map_get(&spread->groups, key);
    if (group == NULL && is_worth_ending(spread))
        return false;
    group = group ? group : add_group(spread, key);
    group->rows++;
    struct record copy = *record;
    copy.key = arena_copy(&spread->arena, record->key);
    copy.value = arena_copy(&spread->arena, record->value);
    copy.headers = arena_copy(&spread->arena, record->headers);
    vec_push(&spread->records, (struct spread_record){copy, arrival_ms, source, group});
    spread->cost_bytes =
        spread->arena.used_bytes + spread->records.count * sizeof(struct spread_record);
    return true;
}

void spread_finish(struct spread *spread)
{
    size_t least_rows = spread->groups.count <= OWN_FILES_MAX
                            ? 0
                            : MAX(spread->records.count / OWN_FILES_MAX + 1, CROWDED_FILE_MIN_ROWS);
    vec_each(record, &spread->records) {
        struct spread_group *group =
            record->group->rows >= least_rows ? record->group : &spread->catch_all;
        if (group->first == NULL)
            vec_push(&spread->files, group);
        *(group->first ? &group->last->next : &group->first) = record;
        group->last = record;
    }
}

void spread_free(struct spread *spread)
{
    shredder_free(&spread->probe);
    buf_free(&spread->room);
    vec_free(&spread->files);
    vec_free(&spread->records);
    map_free(&spread->groups);
    arena_free(&spread->arena);
}
