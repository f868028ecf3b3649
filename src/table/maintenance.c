/* The background work on every table. A table's failure does not stop the others'. */
#include "cluster/cluster.h"
#include "object/record_lock.h"
#include "table/expiry.h"
#include "table/fresher.h"
#include "table/lifecycle.h"
#include "table/metadata_file.h"
#include "table/sweep.h"

#define PUBLISH_AFTER_MS (30 * SECOND_MS)
#define DROP_RETENTION_MS (7 * DAY_MS)
#define ORPHAN_RETENTION_MS (3 * DAY_MS)
#define CLONE_SILENCE_MS (10 * MINUTE_MS)

enum {
    HUNTS_PER_RETENTION = 8
};

static bool has_passed(int64_t since_ms, int64_t duration_ms, int64_t now_ms)
{
    return duration_ms >= 0 && now_ms - since_ms >= duration_ms;
}

/* Before a sweep too, so that the newest metadata file never names what is gone. */
static enum status publish_and_sweep(struct tables *tables, const struct table *table,
                                     struct error *err)
{
    int64_t now_ms = clock_now_ms(tables->clock);
    int64_t revision;
    int64_t pending_ms;
    bool sweeping;
    TRY(metadata_revision(tables->meta, table, &revision, err));
    TRY(fresher_pending_since(tables->meta, table, &pending_ms, err));
    TRY(sweep_is_due(tables, table, &sweeping, err));
    if (!sweeping && (revision >= table->revision ||
                      !has_passed(MIN(pending_ms, table->updated_ms), PUBLISH_AFTER_MS, now_ms)))
        return OK;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, table->id, WRITER_USER);
    TRY(metadata_publish(tables, table->id, NULL, err));
    return sweeping ? sweep_retired(tables, table->id, now_ms, err) : OK;
}

static enum status hunt_orphans(struct tables *tables, const struct table *table,
                                const json_t *definition, struct error *err)
{
    int64_t retention_ms =
        table_property(definition, "table.orphan.retention.ms", ORPHAN_RETENTION_MS);
    int64_t now_ms = clock_now_ms(tables->clock);
    int64_t *last_ms = map_get(&tables->orphan_hunts, MAP_KEY(table->id));
    if (last_ms == NULL)
        map_put(&tables->orphan_hunts, MAP_KEY(table->id), last_ms = mem_zeroed(sizeof *last_ms));
    if (retention_ms < 0 || !has_passed(*last_ms, retention_ms / HUNTS_PER_RETENTION, now_ms))
        return OK;
    *last_ms = now_ms;
    return sweep_orphans(tables, table, now_ms - retention_ms, err);
}

static enum status purge_if_due(struct tables *tables, const struct table *table,
                                const json_t *definition, struct error *err)
{
    int64_t wait_ms =
        table->cloning ? CLONE_SILENCE_MS
                       : table_property(definition, "table.drop.retention.ms", DROP_RETENTION_MS);
    bool is_due = (table->purging && !table->cloning) ||
                  has_passed(table->dropped_ms, wait_ms, clock_now_ms(tables->clock));
    enum status status = is_due ? table_purge(tables, table, err) : OK;
    return status == ERR_LOCKED ? OK : status;
}

static enum status maintain_table(struct tables *tables, const struct table *table,
                                  struct error *err)
{
    json_auto_t *definition = NULL;
    TRY(table_get_definition(tables->meta, table, &definition, err));
    if (table->dropped_ms != 0) {
        free(map_remove(&tables->orphan_hunts, MAP_KEY(table->id)));
        return purge_if_due(tables, table, definition, err);
    }
    struct error failure;
    enum status status = expire_rows(tables, table, definition, err);
    status = error_keep_first(status, expire_snapshots(tables, table, definition, &failure),
                              &failure, err);
    status = error_keep_first(status, publish_and_sweep(tables, table, &failure), &failure, err);
    return error_keep_first(status, hunt_orphans(tables, table, definition, &failure), &failure,
                            err);
}

enum status tables_maintain(struct tables *tables, struct error *err)
{
    OWNED(vec_free) struct table_list all = {0};
    TRY(catalog_all_tables(tables->meta, &all, err));
    enum status status = OK;
    vec_each(table, &all) {
        struct error failure;
        if (!cluster_owns_table(cluster_of(tables->meta), &table->name))
            continue;
        /* A table may be changed, or purged, at any moment. */
        if (maintain_table(tables, table, &failure) == OK || failure.code == ERR_CONFLICT ||
            failure.code == ERR_NOT_FOUND)
            continue;
        error_prefix(&failure, "table %s", name_dotted(&table->name).text);
        status = error_keep_first(status, failure.code, &failure, err);
    }
    return status;
}
