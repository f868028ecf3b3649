#include "table/scan.h"

#include "table/file_index.h"

/* After a prefix, it sorts after every key that has the prefix. */
#define PAST view_of("\xff", 1)

struct walk {
    const struct scan *scan;
    struct arena arena;
    struct stats_room stats;
    struct delete_set global_deletes;
    bool only_global_deletes; /* the first pass */
    bool stopped;
    bool damaged;

    const struct partition_spec *spec;
    size_t fields;
    struct key low[INDEXED_FIELDS_MAX];  /* as in a key */
    struct key high[INDEXED_FIELDS_MAX]; /* likewise; empty if open */
    size_t partition_end;
    struct key seek; /* where to go on; empty if nowhere */

    struct key partition;
    struct arena partition_arena;
    struct partition_facts facts;
    enum verdict verdict;
    struct delete_set deletes;
    struct file_refs matches;
};

static void walk_free(struct walk *walk)
{
    arena_free(&walk->arena);
    arena_free(&walk->partition_arena);
    vec_free(&walk->stats);
    vec_free(&walk->matches);
    delete_set_free(&walk->global_deletes);
    delete_set_free(&walk->deletes);
}

static bool seek_to(struct walk *walk, struct view start, struct view rest)
{
    walk->seek.size = 0;
    key_add(&walk->seek, start);
    key_add(&walk->seek, rest);
    return false;
}

/* Otherwise it seeks the next key that could be. */
static bool is_in_ranges(struct walk *walk, struct view key)
{
    for (size_t i = 0, at = INDEX_FIELDS_AT; i < walk->fields; at += walk->low[i++].size) {
        struct view value = view_of(key.data + at, walk->low[i].size);
        if (view_compare(value, key_view(&walk->low[i])) < 0)
            return seek_to(walk, view_of(key.data, at), key_view(&walk->low[i]));
        if (walk->high[i].size > 0 && view_compare(value, key_view(&walk->high[i])) > 0)
            return seek_to(walk, view_of(key.data, at), PAST);
    }
    return true;
}

static bool enter_partition(struct walk *walk, struct view prefix, const struct data_file *file)
{
    walk->partition.size = 0;
    key_add(&walk->partition, prefix);
    delete_set_free(&walk->deletes);
    walk->verdict = ALL_ROWS;
    if (walk->scan->filter != NULL) {
        arena_free(&walk->partition_arena);
        partition_facts_init(&walk->facts, walk->spec, file->partition, &walk->partition_arena);
        walk->verdict = filter_judge(walk->scan->filter, &walk->facts, NULL);
    }
    return walk->verdict != NO_ROWS || seek_to(walk, prefix, PAST);
}

static bool offer(struct walk *walk, const struct data_file *file, struct view position)
{
    const struct scan *scan = walk->scan;
    enum verdict verdict =
        walk->verdict == ALL_ROWS ? ALL_ROWS : filter_judge(scan->filter, &walk->facts, file);
    if (verdict == NO_ROWS)
        return true;
    walk->matches.count = 0;
    delete_set_match(&walk->global_deletes, file, &walk->matches);
    delete_set_match(&walk->deletes, file, &walk->matches);
    struct scan_task task = {file, walk->spec, walk->matches, verdict == ALL_ROWS, position};
    walk->stopped = !scan->visit(scan->context, &task);
    return !walk->stopped;
}

static bool visit_entry(void *context, struct view key, struct view value)
{
    struct walk *walk = context;
    const struct scan *scan = walk->scan;
    struct cursor in = cursor_of(key);
    struct view position = cursor_bytes(&in, walk->partition_end + INDEX_FILE_BYTES);
    int64_t until_version = cursor_left(&in) > 0 ? (int64_t)cursor_u64(&in) : INT64_MAX;
    walk->damaged = in.failed;
    if (in.failed || (walk->only_global_deletes && key.data[walk->partition_end] != 0))
        return false;
    struct view prefix = view_of(key.data, walk->partition_end);
    bool is_entering =
        !walk->only_global_deletes && !view_equal(prefix, key_view(&walk->partition));
    if (is_entering && !is_in_ranges(walk, prefix))
        return false;
    if (until_version <= scan->version)
        return true;
    struct data_file file;
    walk->damaged = !data_file_decode(value, &walk->stats, &file);
    if (walk->damaged || file.since_version > scan->version)
        return !walk->damaged;
    if (is_entering && !enter_partition(walk, prefix, &file))
        return false;
    if (file.content != CONTENT_DATA) {
        bool is_global = delete_is_global(walk->spec, &file);
        if (is_global == walk->only_global_deletes)
            delete_set_add(is_global ? &walk->global_deletes : &walk->deletes, walk->spec, &file);
        return true;
    }
    if (view_compare(position, scan->after) <= 0)
        return seek_to(walk, scan->after, PAST);
    return offer(walk, &file, position);
}

static void set_ranges(struct walk *walk)
{
    const struct filter *filter = walk->scan->filter;
    walk->fields = MIN(walk->spec->count, INDEXED_FIELDS_MAX);
    walk->partition_end = INDEX_FIELDS_AT + sizeof(uint64_t);
    for (size_t i = 0; i < walk->fields; i++) {
        const struct partition_field *field = &walk->spec->items[i];
        struct value_range range =
            filter ? filter_project(filter, field, &walk->arena) : (struct value_range){0};
        walk->low[i].size = walk->high[i].size = 0;
        index_add_value(&walk->low[i], field, range.low);
        if (range.high.data != NULL)
            index_add_value(&walk->high[i], field, range.high);
        walk->partition_end += walk->low[i].size;
    }
}

static enum status scan_spec(struct meta *meta, struct walk *walk,
                             const struct partition_spec *spec, struct error *err)
{
    const struct scan *scan = walk->scan;
    struct key prefix = index_spec_prefix(scan->table, spec);
    walk->spec = spec;
    set_ranges(walk);
    walk->seek = prefix;
    if (!walk->only_global_deletes && scan->within.data != NULL) {
        if (!view_starts_with(scan->within, key_view(&prefix)))
            return OK;
        key_add(&prefix, view_from(scan->within, prefix.size));
        walk->seek = prefix;
    } else if (!walk->only_global_deletes && view_compare(scan->after, key_view(&prefix)) > 0) {
        /* From the partition's start, for its delete files. */
        seek_to(walk, view_of(scan->after.data, MIN(scan->after.size, walk->partition_end)),
                (struct view){0});
    }
    while (walk->seek.size > 0) {
        struct key from = walk->seek;
        walk->seek.size = 0;
        TRY(meta_scan_from(meta, prefix, from, visit_entry, walk, err));
    }
    return walk->damaged ? meta_damaged(err, "a table's file") : OK;
}

enum status index_scan(struct meta *meta, const struct scan *scan, struct error *err)
{
    if (scan->after.size >= KEY_MAX_BYTES)
        return error_set(err, ERR_INVALID, "the page token is not one that a plan gave");
    OWNED(walk_free) struct walk walk = {scan, .only_global_deletes = true};
    vec_each(spec, scan->specs)
        if (spec_is_unpartitioned(spec))
            TRY(scan_spec(meta, &walk, spec, err));
    walk.only_global_deletes = false;
    for (size_t i = 0; i < scan->specs->count && !walk.stopped; i++)
        TRY(scan_spec(meta, &walk, &scan->specs->items[i], err));
    return OK;
}

enum status table_scan_files(struct meta *meta, const struct table *table, task_visit *visit,
                             void *context, struct error *err)
{
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    struct specs specs;
    TRY(table_get_definition(meta, table, &definition, err));
    TRY(specs_load(definition, &arena, &specs, err));
    return index_scan(
        meta, &(struct scan){table, &specs, table->version, .visit = visit, .context = context},
        err);
}
