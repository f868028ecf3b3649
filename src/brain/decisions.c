#include "brain/decisions.h"

#include "base/metrics.h"

enum {
    ATTEMPTS_MAX = 5
};

static enum status or_none(enum status status, json_t **decisions)
{
    if (status != ERR_NOT_FOUND)
        return status;
    *decisions = json_array();
    return OK;
}

static enum status attempt(struct meta *meta, struct key key, const json_t *decisions,
                           struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    json_auto_t *kept = NULL;
    TRY(or_none(batch_get_json(&batch, key, &kept, err), &kept));
    json_array_extend(kept, (json_t *)decisions);
    while (json_array_size(kept) > DECISIONS_KEPT)
        json_array_remove(kept, 0);
    batch_put_json(&batch, key, kept);
    return batch_commit(&batch, err);
}

static void count(const json_t *decisions)
{
    size_t i;
    json_t *decision;
    json_array_foreach(decisions, i, decision) {
        const char *action = json_get_text(decision, "action");
        metric_add(METRIC_DECISIONS, LABELS(action ? action : ""), 1);
        metric_count(METRIC_REWRITTEN_FILES, (uint64_t)json_get_integer(decision, "files_removed"));
        metric_count(METRIC_REWRITTEN_BYTES, (uint64_t)json_get_integer(decision, "bytes_added"));
    }
}

enum status decisions_add(struct meta *meta, struct uuid table, const json_t *decisions,
                          struct error *err)
{
    count(decisions);
    enum status status = json_array_size(decisions) > 0 ? ERR_CONFLICT : OK;
    for (int left = ATTEMPTS_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = attempt(meta, key_of_uuid(KEY_DECISIONS, table), decisions, err);
    return status;
}

enum status decisions_get(struct meta *meta, struct uuid table, json_t **out, struct error *err)
{
    return or_none(meta_get_json(meta, key_of_uuid(KEY_DECISIONS, table), out, err), out);
}

struct trimming {
    const struct map *tables;
    struct meta_batch *batch;
};

static bool trim_one(void *context, struct view key, struct view value)
{
    (void)value;
    struct trimming *trimming = context;
    if (map_get(trimming->tables, view_from(key, 1)) == NULL)
        batch_delete(trimming->batch, key_of_bytes(KEY_DECISIONS, view_from(key, 1)));
    return true;
}

enum status decisions_trim(struct meta *meta, const struct map *tables, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    TRY(meta_scan(meta, key_of(KEY_DECISIONS), trim_one, &(struct trimming){tables, &batch}, err));
    return batch.writes.count > 0 ? batch_commit(&batch, err) : OK;
}

enum status decisions_forget(struct meta *meta, struct uuid table, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    batch_delete(&batch, key_of_uuid(KEY_DECISIONS, table));
    return batch_commit(&batch, err);
}
