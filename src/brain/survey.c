#include "brain/survey.h"

#include "brain/agent.h"
#include "convert/compaction.h"
#include "table/file_index.h"
#include "table/query_log.h"
#include "table/scan.h"

/* Engines can claim any size. This keeps the sums in range. */
#define FILE_MAX_BYTES ((int64_t)1 << 36)
/* Older snapshots may keep this many times the table's size, and some more. */
#define HISTORY_TIMES 4.0
#define HISTORY_EXTRA_BYTES (64.0 * MIB)

enum {
    /* Past this many, a partition is followed only if it is being appended to, and past twice as
     * many only for the guard. */
    PARTITIONS_MAX = 2048,
    FORGET_AFTER_ROUNDS = 120,
    ENGINE_WAIT_ROUNDS = 720,
    REST_DOUBLINGS_MAX = 6,
};

struct scanning {
    struct survey *survey;
    const struct table *table;
    struct query_log *queries;
    struct usage round;

    /* The partition that the scan is in. */
    const struct partition_spec *spec;
    struct buf value;
    struct partition_files files;
    struct usage appended;
};

static int64_t within(int64_t value, int64_t low, int64_t high)
{
    return MAX(MIN(value, high), low);
}

static struct brain_properties properties_of(const json_t *definition)
{
    int64_t min_files = table_property(definition, "compaction.min-input-files", INT64_MIN);
    bool has_rule = min_files != INT64_MIN;
    return (struct brain_properties){
        .enable =
            !table_property_is(definition, "brain.enable", "false") && (!has_rule || min_files > 0),
        .has_rule = has_rule,
        .target_bytes = compaction_target_bytes(definition),
        .min_files = has_rule ? MIN(min_files, BIN_FILES_MAX / 2) : GUARD_FILES,
        .growth =
            has_rule
                ? within(table_property(definition, "compaction.min-growth", GUARD_GROWTH), 1, 16)
                : GUARD_GROWTH,
        .cost_percent = within(table_property(definition, "compaction.rewrite-cost-percent", 100),
                               COST_PERCENT_MIN, COST_PERCENT_MAX),
    };
}

static void partition_free(void *value)
{
    struct watched_partition *partition = value;
    if (partition == NULL)
        return;
    buf_free(&partition->value);
    buf_free(&partition->label);
    free(partition);
}

bool survey_passes_threshold(const struct survey *survey, const struct partition_files *files)
{
    return files->small.files >= 2 &&
           (files->small.files >= survey->properties.min_files ||
            is_large(files->small.bytes, survey->properties.target_bytes));
}

static bool is_worth_following(const struct scanning *scanning)
{
    size_t followed = scanning->survey->partitions.count;
    return survey_passes_threshold(scanning->survey, &scanning->files) ||
           (scanning->appended.files > 0 && followed < 2 * (size_t)PARTITIONS_MAX) ||
           (scanning->files.mergeable.count >= 2 && followed < PARTITIONS_MAX);
}

static int64_t scans_of(const struct scanning *scanning, const struct watched_partition *partition)
{
    return query_log_partition_scans(scanning->queries, scanning->table->id, partition->spec_id,
                                     buf_view(&partition->value));
}

static struct watched_partition *follow(const struct scanning *scanning, struct view prefix)
{
    struct watched_partition *partition = mem_zeroed(sizeof *partition);
    partition->spec_id = scanning->spec->id;
    buf_put_view(&partition->value, buf_view(&scanning->value));
    partition_put_path(scanning->spec, buf_view(&scanning->value), &partition->label);
    partition->label.size -= partition->label.size > 0; /* the closing slash */
    partition->scans_seen = scans_of(scanning, partition);
    partition->files_expected = scanning->files.space.files - (int64_t)scanning->appended.files;
    partition->files = scanning->files;
    map_put(&scanning->survey->partitions, prefix, partition);
    return partition;
}

/* An UPDATE's files take the place of others, so they do not count as appended. */
static void update(struct watched_partition *partition, const struct partition_files *files,
                   struct usage appended)
{
    float removed = (float)(partition->files_expected - files->space.files) + appended.files;
    partition->round = appended;
    if (removed > 0 || files->deletes > partition->files.deletes) {
        partition->round.edits = 1;
        partition->round.files = MAX(appended.files - removed, 0);
        partition->round.bytes *= partition->round.files / MAX(appended.files, 1);
    }
    if (files->space.bytes != partition->files.space.bytes ||
        files->space.files != partition->files.space.files ||
        files->deletes != partition->files.deletes)
        memset(partition->is_settled, 0, sizeof partition->is_settled);
    partition->files = *files;
    partition->files_expected = files->space.files;
}

static void end_partition(struct scanning *scanning)
{
    if (scanning->spec == NULL)
        return;
    struct key prefix =
        index_partition_prefix(scanning->table, scanning->spec, buf_view(&scanning->value));
    struct watched_partition *partition = map_get(&scanning->survey->partitions, key_view(&prefix));
    if (partition == NULL && is_worth_following(scanning))
        partition = follow(scanning, key_view(&prefix));
    if (partition != NULL) {
        update(partition, &scanning->files, scanning->appended);
        partition->scanned_revision = scanning->table->revision;
    }
    scanning->files = (struct partition_files){0};
    scanning->appended = (struct usage){0};
    scanning->value.size = 0;
}

static bool count_file(void *context, const struct scan_task *task)
{
    struct scanning *scanning = context;
    struct survey *survey = scanning->survey;
    const struct data_file *file = task->file;
    if (task->spec != scanning->spec || !view_equal(file->partition, buf_view(&scanning->value))) {
        end_partition(scanning);
        scanning->spec = task->spec;
        buf_put_view(&scanning->value, file->partition);
    }
    int64_t bytes = within(file->size_bytes, 0, FILE_MAX_BYTES);
    space_count(&survey->space, bytes, 1);
    space_count(&scanning->files.space, bytes, 1);
    scanning->files.deletes += (int64_t)task->deletes.count;
    if (file_is_small(file, survey->properties.target_bytes)) {
        space_count(&scanning->files.small, bytes, 1);
        if (task->deletes.count == 0)
            small_files_add(&scanning->files.mergeable, bytes);
    }
    bool is_new = file->since_version > survey->version;
    /* Only other engines say where a file can be split. */
    if (is_new && file->split_offsets.data != NULL)
        survey->engine_wait_rounds = ENGINE_WAIT_ROUNDS;
    if (is_new && survey->activity.rounds > 0 && !file_is_rewritten(file)) {
        scanning->appended.files++;
        scanning->appended.bytes += (float)bytes;
    }
    return true;
}

static enum status scan_files(struct scanning *scanning, struct meta *meta, struct error *err)
{
    struct survey *survey = scanning->survey;
    const struct table *table = scanning->table;
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    struct specs specs;
    TRY(table_get_definition(meta, table, &definition, err));
    TRY(specs_load(definition, &arena, &specs, err));
    struct brain_properties old = survey->properties;
    survey->properties = properties_of(definition);
    if (old.target_bytes != survey->properties.target_bytes ||
        old.min_files != survey->properties.min_files || old.growth != survey->properties.growth)
        map_free_with(&survey->partitions, partition_free);
    survey->space = (struct space){0};
    struct scan scan = {table, &specs, table->version, .visit = count_file, .context = scanning};
    enum status status = survey->properties.enable ? index_scan(meta, &scan, err) : OK;
    if (status == OK)
        end_partition(scanning);
    buf_free(&scanning->value);
    return status;
}

/* The counts start again if the query log has had to forget. */
static float scans_since(int64_t *seen, int64_t now)
{
    int64_t scans = now >= *seen ? now - *seen : now;
    *seen = now;
    return (float)scans;
}

/* Returns whether to go on following it. */
static bool end_round(struct scanning *scanning, struct watched_partition *partition)
{
    partition->round.scans = scans_since(&partition->scans_seen, scans_of(scanning, partition));
    activity_end_round(&partition->activity, partition->round);
    scanning->round.files += partition->round.files;
    scanning->round.bytes += partition->round.bytes;
    scanning->round.edits += partition->round.edits;
    partition->round = (struct usage){0};
    partition->rest_rounds -= partition->rest_rounds > 0;
    return partition->scanned_revision == scanning->table->revision &&
           (partition->files.small.files >= 2 ||
            partition->activity.quiet_rounds < FORGET_AFTER_ROUNDS);
}

enum status survey_round(struct survey *survey, struct tables *tables, const struct table *table,
                         struct error *err)
{
    struct scanning scanning = {survey, table, tables->queries};
    survey->engine_wait_rounds -= survey->engine_wait_rounds > 0;
    if (survey->activity.rounds == 0 || survey->revision != table->revision)
        TRY(scan_files(&scanning, tables->meta, err));
    survey->revision = table->revision;
    survey->version = table->version;
    survey->history_load = (double)table->history_bytes /
                           ((double)survey->space.bytes * HISTORY_TIMES + HISTORY_EXTRA_BYTES);
    for (struct map_walk walk = {0}; map_next(&survey->partitions, &walk);)
        if (!end_round(&scanning, walk.value))
            partition_free(map_remove(&survey->partitions, walk.key));
    scanning.round.scans =
        scans_since(&survey->scans_seen, query_log_table_scans(tables->queries, table->id));
    activity_end_round(&survey->activity, scanning.round);
    return OK;
}

void partition_note_outcome(struct watched_partition *partition, bool has_conflicted)
{
    partition->rest_rounds = (int64_t)has_conflicted
                             << MIN(partition->conflicts, REST_DOUBLINGS_MAX);
    partition->conflicts = has_conflicted ? partition->conflicts + 1 : 0;
}

void survey_free(struct survey *survey)
{
    map_free_with(&survey->partitions, partition_free);
}
