#include "meta/meta.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "base/version.h"

static enum status newer_value(struct error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "metadata was written by a newer version of StreamLake");
}

static bool is_readable(struct view value)
{
    return value.size > 0 && value.data[0] >= VALUE_VERSION &&
           value.data[0] <= STREAMLAKE_DATA_VERSION;
}

static enum status strip_version(struct buf *value, struct error *err)
{
    if (!is_readable(buf_view(value)))
        return newer_value(err);
    memmove(value->data, value->data + 1, --value->size);
    return OK;
}

static enum status parse_json(const struct buf *value, json_t **out, struct error *err)
{
    *out = json_from_view(buf_view(value));
    return *out ? OK : meta_damaged(err, "a JSON value");
}

enum status meta_get(struct meta *meta, struct key key, struct buf *value, struct error *err)
{
    value->size = 0;
    metric_count(METRIC_META_READS, 1);
    TRY(meta->ops->get(meta, key_view(&key), value, err));
    return strip_version(value, err);
}

enum status meta_get_json(struct meta *meta, struct key key, json_t **out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(meta_get(meta, key, &value, err));
    return parse_json(&value, out, err);
}

struct versioned_scan {
    meta_visit *visit;
    void *context;
    bool met_newer;
};

static bool visit_versioned(void *context, struct view key, struct view value)
{
    struct versioned_scan *scan = context;
    scan->met_newer = !is_readable(value);
    return !scan->met_newer && scan->visit(scan->context, key, view_from(value, 1));
}

enum status meta_scan_from(struct meta *meta, struct key prefix, struct key from, meta_visit *visit,
                           void *context, struct error *err)
{
    struct versioned_scan scan = {visit, context, false};
    metric_count(METRIC_META_READS, 1);
    TRY(meta->ops->scan(meta, key_view(&prefix), key_view(&from), visit_versioned, &scan, err));
    return scan.met_newer ? newer_value(err) : OK;
}

enum status meta_scan(struct meta *meta, struct key prefix, meta_visit *visit, void *context,
                      struct error *err)
{
    return meta_scan_from(meta, prefix, prefix, visit, context, err);
}

static bool note_found(void *found, struct view key, struct view value)
{
    (void)key, (void)value;
    *(bool *)found = true;
    return false;
}

enum status meta_has_prefix(struct meta *meta, struct key prefix, bool *out, struct error *err)
{
    *out = false;
    return meta_scan(meta, prefix, note_found, out, err);
}

enum status meta_maintain(struct meta *meta, struct error *err)
{
    return meta->ops->maintain(meta, false, err);
}

void meta_survey(struct meta *meta, struct meta_survey *out)
{
    meta->ops->survey(meta, out);
}

enum status meta_rewrite(struct meta *meta, struct error *err)
{
    return meta->ops->maintain(meta, true, err);
}

void meta_close(struct meta *meta)
{
    if (meta != NULL)
        meta->ops->close(meta);
}

enum status meta_damaged(struct error *err, const char *what)
{
    return error_set(err, ERR_CORRUPT, "metadata is damaged: cannot decode %s", what);
}

static void record_change(struct map *changes, const struct key *key, struct view value)
{
    struct meta_change *change = mem_zeroed(sizeof *change + key->size + 1 + value.size);
    uint8_t *bytes = (uint8_t *)(change + 1);
    change->key = view_of(memcpy(bytes, key->bytes, key->size), key->size);
    if (value.data != NULL) {
        bytes[key->size] = VALUE_VERSION;
        memcpy(bytes + key->size + 1, value.data, value.size);
        change->value = view_of(bytes + key->size, value.size + 1);
    }
    free(map_put(changes, change->key, change));
}

enum status batch_get(struct meta_batch *batch, struct key key, struct buf *value,
                      struct error *err)
{
    struct meta_change *known = map_get(&batch->writes, key_view(&key));
    if (known == NULL)
        known = map_get(&batch->conditions, key_view(&key));
    if (known == NULL) {
        enum status status = meta_get(batch->meta, key, value, err);
        if (status == OK || status == ERR_NOT_FOUND)
            record_change(&batch->conditions, &key,
                          status == OK ? buf_view(value) : (struct view){0});
        return status;
    }
    if (known->value.data == NULL)
        return error_set(err, ERR_NOT_FOUND, "no such metadata key");
    value->size = 0;
    buf_put_view(value, view_from(known->value, 1));
    return OK;
}

enum status batch_get_json(struct meta_batch *batch, struct key key, json_t **out,
                           struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, key, &value, err));
    return parse_json(&value, out, err);
}

void batch_require(struct meta_batch *batch, struct key key, struct view value)
{
    record_change(&batch->conditions, &key, value);
}

void batch_forget(struct meta_batch *batch, struct key key)
{
    free(map_remove(&batch->writes, key_view(&key)));
}

void batch_put(struct meta_batch *batch, struct key key, struct view value)
{
    record_change(&batch->writes, &key, value.data ? value : view_text(""));
}

void batch_put_json(struct meta_batch *batch, struct key key, const json_t *value)
{
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(value, &text);
    batch_put(batch, key, buf_view(&text));
}

void batch_delete(struct meta_batch *batch, struct key key)
{
    record_change(&batch->writes, &key, (struct view){0});
}

enum status batch_take_ids(struct meta_batch *batch, const char *counter, uint64_t count,
                           uint64_t *first, struct error *err)
{
    struct key key = key_of_bytes(KEY_COUNTER, view_text(counter));
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key, &value, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    struct cursor in = cursor_of(buf_view(&value));
    *first = status == OK ? cursor_u64(&in) : 1;
    if (in.failed)
        return meta_damaged(err, "a counter");
    uint8_t next[8];
    store_u64(next, *first + count);
    batch_put(batch, key, view_of(next, sizeof next));
    return OK;
}

enum status batch_commit(struct meta_batch *batch, struct error *err)
{
    if (batch->writes.count == 0)
        return OK;
    int64_t began_us = steady_us();
    enum status status = batch->meta->ops->commit(batch->meta, batch, err);
    const char *outcome = status == OK ? "applied" : status == ERR_CONFLICT ? "conflict" : "failed";
    metric_time(METRIC_META_COMMIT_TIME, NO_LABELS, began_us);
    metric_add(METRIC_META_COMMITS, LABELS(outcome), 1);
    return status;
}

void batch_free(struct meta_batch *batch)
{
    map_free_with(&batch->writes, free);
    map_free_with(&batch->conditions, free);
}
