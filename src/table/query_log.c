#include "table/query_log.h"

#include "base/thread.h"
#include "table/catalog.h"
#include "table/keys.h"

#include <math.h>

#define HALF_LIFE_MS DAY_MS
#define FORGOTTEN_WEIGHT 0.01
/* Nobody says how often declared queries run, so together they count as a busy day's scans. */
#define DECLARED_WEIGHT 1000.0

enum {
    PARTITIONS_MAX = 16384 /* that are counted for one table */
};

struct table_log {
    struct workload unsaved;
    int64_t scans;
    struct map partitions; /* their counts */
};

struct query_log {
    struct meta *meta;
    const struct clock *clock;
    pthread_mutex_t saving; /* is taken first, and keeps a save from undoing a forget */
    pthread_mutex_t lock;
    struct map tables;
};

static void queries_free(struct queries *queries)
{
    vec_each(query, queries)
        free(query->filter);
    vec_free(queries);
}

void workload_free(struct workload *workload)
{
    queries_free(&workload->recorded);
    queries_free(&workload->declared);
    *workload = (struct workload){0};
}

double workload_weight(const struct workload *workload)
{
    double weight = workload->declared.count > 0 ? DECLARED_WEIGHT : 0;
    vec_each(query, &workload->recorded)
        weight += query->weight;
    return weight;
}

static void queries_add(struct queries *queries, const char *filter, double weight)
{
    struct query *lightest = queries->items;
    vec_each(query, queries) {
        if (strcmp(query->filter, filter) == 0) {
            query->weight += weight;
            return;
        }
        lightest = query->weight < lightest->weight ? query : lightest;
    }
    if (queries->count < QUERIES_MAX) {
        vec_push(queries, (struct query){mem_text(filter), weight});
        return;
    }
    lightest->weight += weight;
    if ((double)random_u64() / (double)UINT64_MAX * lightest->weight < weight) {
        free(lightest->filter);
        lightest->filter = mem_text(filter);
    }
}

/* One that is too long counts as a scan of everything. */
static const char *filter_text(const json_t *filter, struct buf *room)
{
    room->size = 0;
    if (json_is_object(filter))
        json_to_buf(filter, room);
    return room->size > 0 && room->size <= QUERY_MAX_BYTES ? buf_text(room) : "{\"type\":\"true\"}";
}

void workload_declare(struct workload *workload, const json_t *filters)
{
    queries_free(&workload->declared);
    OWNED(buf_free) struct buf text = {0};
    for (size_t i = 0; i < json_array_size(filters); i++)
        queries_add(&workload->declared, filter_text(json_array_get(filters, i), &text),
                    DECLARED_WEIGHT / (double)json_array_size(filters));
}

static void decay(struct workload *workload, int64_t now_ms)
{
    double kept = exp2(-(double)MAX(now_ms - workload->weighed_ms, 0) / (double)HALF_LIFE_MS);
    workload->weighed_ms = now_ms;
    struct queries *queries = &workload->recorded;
    for (size_t i = queries->count; i-- > 0;) {
        queries->items[i].weight *= kept;
        if (queries->items[i].weight < FORGOTTEN_WEIGHT) {
            free(queries->items[i].filter);
            vec_remove(queries, i, 1);
        }
    }
}

static json_t *queries_to_json(const struct queries *queries)
{
    json_t *json = json_array();
    vec_each(query, queries)
        json_array_append_new(json, json_pack("[sf]", query->filter, query->weight));
    return json;
}

static void queries_from_json(const json_t *json, struct queries *out)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *pair = json_array_get(json, i);
        const char *filter = json_string_value(json_array_get(pair, 0));
        if (filter != NULL)
            vec_push(out,
                     (struct query){mem_text(filter), json_number_value(json_array_get(pair, 1))});
    }
}

static enum status load(struct query_log *log, struct meta_batch *batch, struct uuid table,
                        struct workload *out, struct error *err)
{
    json_auto_t *json = NULL;
    enum status status = batch_get_json(batch, key_of_uuid(KEY_QUERY_LOG, table), &json, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    queries_from_json(json_object_get(json, "recorded"), &out->recorded);
    queries_from_json(json_object_get(json, "declared"), &out->declared);
    out->totals = (struct scan_totals){json_get_integer(json, "scans"),
                                       json_number_value(json_object_get(json, "table-bytes")),
                                       json_number_value(json_object_get(json, "read-bytes"))};
    out->weighed_ms = json_get_integer(json, "weighed-ms");
    decay(out, clock_now_ms(log->clock));
    return OK;
}

static enum status store(struct meta_batch *batch, struct uuid table,
                         const struct workload *workload, struct error *err)
{
    /* Nothing would remove the key of a table that has been purged. */
    struct table record;
    TRY(table_read(batch->meta, table, &record, err));
    if (record.dropped_ms != 0)
        return OK;
    json_auto_t *json = json_pack(
        "{so so sI sf sf sI}", "recorded", queries_to_json(&workload->recorded), "declared",
        queries_to_json(&workload->declared), "scans", (json_int_t)workload->totals.scans,
        "table-bytes", workload->totals.table_bytes, "read-bytes", workload->totals.read_bytes,
        "weighed-ms", (json_int_t)workload->weighed_ms);
    batch_put_json(batch, key_of_uuid(KEY_QUERY_LOG, table), json);
    return batch_commit(batch, err);
}

static struct workload take_unsaved(struct query_log *log, struct uuid table)
{
    LOCKED(&log->lock);
    struct table_log *known = map_get(&log->tables, MAP_KEY(table));
    struct workload taken = known ? known->unsaved : (struct workload){0};
    if (known != NULL)
        known->unsaved = (struct workload){0};
    return taken;
}

enum status query_log_save(struct query_log *log, struct uuid table, struct workload *out,
                           struct error *err)
{
    LOCKED(&log->saving);
    OWNED(batch_free) struct meta_batch batch = {.meta = log->meta};
    TRY(load(log, &batch, table, out, err));
    OWNED(workload_free) struct workload unsaved = take_unsaved(log, table);
    decay(&unsaved, out->weighed_ms);
    vec_each(query, &unsaved.recorded)
        queries_add(&out->recorded, query->filter, query->weight);
    out->totals.scans += unsaved.totals.scans;
    out->totals.table_bytes += unsaved.totals.table_bytes;
    out->totals.read_bytes += unsaved.totals.read_bytes;
    return unsaved.totals.scans > 0 ? store(&batch, table, out, err) : OK;
}

enum status query_log_declare(struct query_log *log, struct uuid table, const json_t *filters,
                              struct error *err)
{
    LOCKED(&log->saving);
    OWNED(batch_free) struct meta_batch batch = {.meta = log->meta};
    OWNED(workload_free) struct workload workload = {0};
    TRY(load(log, &batch, table, &workload, err));
    workload_declare(&workload, filters);
    return store(&batch, table, &workload, err);
}

enum status query_log_forget(struct query_log *log, struct uuid table, struct error *err)
{
    LOCKED(&log->saving);
    query_log_drop(log, table);
    OWNED(batch_free) struct meta_batch batch = {.meta = log->meta};
    batch_delete(&batch, key_of_uuid(KEY_QUERY_LOG, table));
    /* A value that it has never had fails the commit of a tree that is being built. */
    json_auto_t *mark = json_pack("{ss}", "forgotten", uuid_format(uuid_random()).text);
    batch_put_json(&batch, key_of_uuid(KEY_QUERY_TREE, table), mark);
    return batch_commit(&batch, err);
}

static void table_log_free(void *pointer)
{
    struct table_log *table = pointer;
    if (table == NULL)
        return;
    workload_free(&table->unsaved);
    map_free_with(&table->partitions, free);
    free(table);
}

void query_log_drop(struct query_log *log, struct uuid table)
{
    LOCKED(&log->lock);
    table_log_free(map_remove(&log->tables, MAP_KEY(table)));
}

static struct key partition_key(int32_t spec_id, struct view partition)
{
    struct key key = key_of_u64(KEY_QUERY_LOG, (uint64_t)spec_id);
    key_add_hash(&key, partition);
    return key;
}

void scan_note_file(struct scan_note *note, const struct data_file *file)
{
    note->read_bytes += MIN(file->size_bytes, INT64_MAX - note->read_bytes);
    if (note->partitions.count >= PARTITIONS_MAX)
        return;
    struct key key = partition_key(file->spec_id, file->partition);
    map_put(&note->partitions, key_view(&key), note);
}

void scan_note_free(struct scan_note *note)
{
    map_free(&note->partitions);
}

/* A full map starts again, which leaves it the partitions that are still being read. */
static void count_partitions(struct table_log *table, const struct scan_note *note)
{
    for (struct map_walk walk = {0}; map_next(&note->partitions, &walk);) {
        int64_t *count = map_get(&table->partitions, walk.key);
        if (count == NULL && table->partitions.count >= 2 * (size_t)PARTITIONS_MAX)
            map_free_with(&table->partitions, free);
        if (count == NULL)
            map_put(&table->partitions, walk.key, count = mem_zeroed(sizeof *count));
        ++*count;
    }
}

void query_log_record(struct query_log *log, struct uuid table, const json_t *filter,
                      int64_t table_bytes, const struct scan_note *note)
{
    OWNED(buf_free) struct buf room = {0};
    const char *text = filter_text(filter, &room);
    LOCKED(&log->lock);
    struct table_log *known = map_get(&log->tables, MAP_KEY(table));
    if (known == NULL)
        map_put(&log->tables, MAP_KEY(table), known = mem_zeroed(sizeof *known));
    count_partitions(known, note);
    known->unsaved.totals.read_bytes += (double)note->read_bytes;
    if (table_bytes < 0)
        return;
    known->scans++;
    known->unsaved.totals.scans++;
    known->unsaved.totals.table_bytes += (double)table_bytes;
    decay(&known->unsaved, clock_now_ms(log->clock));
    queries_add(&known->unsaved.recorded, text, 1);
}

int64_t query_log_table_scans(struct query_log *log, struct uuid table)
{
    LOCKED(&log->lock);
    const struct table_log *known = map_get(&log->tables, MAP_KEY(table));
    return known ? known->scans : 0;
}

int64_t query_log_partition_scans(struct query_log *log, struct uuid table, int32_t spec_id,
                                  struct view partition)
{
    struct key key = partition_key(spec_id, partition);
    LOCKED(&log->lock);
    const struct table_log *known = map_get(&log->tables, MAP_KEY(table));
    const int64_t *count = known ? map_get(&known->partitions, key_view(&key)) : NULL;
    return count ? *count : 0;
}

struct query_log *query_log_new(struct meta *meta, const struct clock *clock)
{
    struct query_log *log = mem_zeroed(sizeof *log);
    *log = (struct query_log){meta, clock};
    pthread_mutex_init(&log->saving, NULL);
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

void query_log_free(struct query_log *log)
{
    map_free_with(&log->tables, table_log_free);
    free(log);
}
