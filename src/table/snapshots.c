#include "table/snapshots.h"

#include <inttypes.h>

struct table_state table_head(const struct table *table)
{
    return (struct table_state){table->snapshot_id, table->version, table->files, table->size_bytes,
                                table->logged_ms};
}

static void put_state(struct buf *out, const struct table_state *state)
{
    const int64_t numbers[] = {state->snapshot_id, state->version, state->files, state->size_bytes,
                               state->time_ms};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(out, numbers[i]);
}

static struct table_state get_state(struct cursor *in)
{
    struct table_state state = {cursor_varint(in)};
    state.version = cursor_varint(in);
    state.files = cursor_varint(in);
    state.size_bytes = cursor_varint(in);
    state.time_ms = cursor_varint(in);
    return state;
}

struct snapshot snapshot_of_json(const json_t *json, int64_t slot, struct arena *arena)
{
    const json_t *parent = json_object_get(json, "parent-snapshot-id");
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(json, &text);
    return (struct snapshot){
        .state = {json_get_integer(json, "snapshot-id"), -1,
                  .time_ms = json_get_integer(json, "timestamp-ms")},
        .slot = slot,
        .parent_id = json_is_integer(parent) ? json_integer_value(parent) : NO_SNAPSHOT,
        .text = arena_copy(arena, buf_view(&text)),
    };
}

void snapshot_set_indexed(struct snapshot *snapshot, const struct table *table)
{
    snapshot->state.version = table->version;
    snapshot->state.files = table->files;
    snapshot->state.size_bytes = table->size_bytes;
}

static struct key id_key(const struct table *table, int64_t id)
{
    return table_key(KEY_SNAPSHOT_ID, table->id, (uint64_t)id);
}

void snapshot_stage(struct meta_batch *batch, const struct table *table,
                    const struct snapshot *snapshot)
{
    OWNED(buf_free) struct buf value = {0};
    put_state(&value, &snapshot->state);
    buf_put_varint(&value, snapshot->slot);
    buf_put_varint(&value, snapshot->parent_id);
    buf_put_view(&value, snapshot->text);
    batch_put(batch, table_key(KEY_SNAPSHOT, table->id, (uint64_t)snapshot->slot),
              buf_view(&value));
    batch_put_numbers(batch, id_key(table, snapshot->state.snapshot_id), &snapshot->slot, 1,
                      (struct view){0});
}

void snapshot_stage_removal(struct meta_batch *batch, const struct table *table,
                            const struct snapshot *snapshot, int64_t release_ms)
{
    batch_delete(batch, table_key(KEY_SNAPSHOT, table->id, (uint64_t)snapshot->slot));
    batch_delete(batch, id_key(table, snapshot->state.snapshot_id));
    const int64_t ghost[] = {release_ms, snapshot_keeps(snapshot)};
    batch_put_numbers(batch, table_key(KEY_GHOST, table->id, (uint64_t)snapshot->slot), ghost,
                      COUNT_OF(ghost), (struct view){0});
}

static bool decode_snapshot(struct view value, struct snapshot *out)
{
    struct cursor in = cursor_of(value);
    out->state = get_state(&in);
    out->slot = cursor_varint(&in);
    out->parent_id = cursor_varint(&in);
    out->text = cursor_rest(&in);
    return !in.failed;
}

enum status snapshot_get(struct meta_batch *batch, const struct table *table, int64_t id,
                         struct arena *arena, struct snapshot *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    bool found;
    *out = (struct snapshot){0};
    TRY(batch_find(batch, id_key(table, id), &value, &found, err));
    struct cursor in = cursor_of(buf_view(&value));
    if (found)
        TRY(batch_find(batch, table_key(KEY_SNAPSHOT, table->id, (uint64_t)cursor_varint(&in)),
                       &value, &found, err));
    if (!found)
        return error_set(err, ERR_NOT_FOUND, "table %s has no snapshot %" PRId64,
                         name_dotted(&table->name).text, id);
    return decode_snapshot(arena_copy(arena, buf_view(&value)), out)
               ? OK
               : meta_damaged(err, "a snapshot");
}

struct view snapshot_manifest_list(const struct snapshot *snapshot, struct arena *arena)
{
    json_auto_t *json = json_from_view(snapshot->text);
    return arena_copy(arena, json_view(json_object_get(json, "manifest-list")));
}

struct scanning {
    snapshot_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_snapshot(void *context, struct view key, struct view value)
{
    (void)key;
    struct scanning *scanning = context;
    struct snapshot snapshot;
    scanning->damaged = !decode_snapshot(value, &snapshot);
    return !scanning->damaged && scanning->visit(scanning->context, &snapshot);
}

enum status snapshots_scan(struct meta *meta, const struct table *table, snapshot_visit *visit,
                           void *context, struct error *err)
{
    struct scanning scanning = {visit, context};
    TRY(meta_scan(meta, key_of_uuid(KEY_SNAPSHOT, table->id), visit_snapshot, &scanning, err));
    return scanning.damaged ? meta_damaged(err, "a snapshot") : OK;
}

/* Scans only go forwards, and it is the entry before a version that is looked for. */
static struct key log_key(const struct table *table, int64_t version)
{
    return table_key(KEY_SNAPSHOT_LOG, table->id, ~(uint64_t)version);
}

void log_stage(struct meta_batch *batch, struct table *table, struct table_state state)
{
    table->logged_ms = state.time_ms = MAX(state.time_ms, table->logged_ms);
    OWNED(buf_free) struct buf value = {0};
    put_state(&value, &state);
    batch_put(batch, log_key(table, state.version), buf_view(&value));
}

struct log_reading {
    struct table_states *states;
    size_t left;
};

static bool collect_state(void *context, struct view key, struct view value)
{
    (void)key;
    struct log_reading *reading = context;
    struct cursor in = cursor_of(value);
    vec_push(reading->states, get_state(&in));
    return --reading->left > 0;
}

enum status log_read(struct meta *meta, const struct table *table, int64_t version, size_t limit,
                     struct table_states *out, struct error *err)
{
    return meta_scan_from(meta, key_of_uuid(KEY_SNAPSHOT_LOG, table->id), log_key(table, version),
                          collect_state, &(struct log_reading){out, limit}, err);
}

enum status log_stage_trim(struct meta_batch *batch, struct table *table,
                           const struct map *removed_ids, struct error *err)
{
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(batch->meta, table, table->version, SIZE_MAX, &log, err));
    int64_t oldest = table->version;
    bool trimming = false;
    vec_each(entry, &log) {
        trimming |= map_get(removed_ids, MAP_KEY(entry->snapshot_id)) != NULL;
        if (trimming)
            batch_delete(batch, log_key(table, entry->version));
        else
            oldest = entry->version;
    }
    if (trimming)
        table->oldest_version = MAX(table->oldest_version, oldest);
    return OK;
}
