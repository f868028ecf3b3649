/* A table's snapshots, and the log of those that have been the head of its main branch. */
#pragma once

#include "table/catalog.h"

/* The table at one moment. */
struct table_state {
    int64_t snapshot_id;
    int64_t version; /* at which the file index shows it; -1 if it has never been main's head */
    int64_t files;
    int64_t size_bytes;
    int64_t time_ms;
};

struct snapshot {
    struct table_state state;
    int64_t slot; /* a version of its own, which orders the snapshots */
    int64_t parent_id;
    struct view text; /* its Iceberg JSON */
};

struct table_states {
    struct table_state *items;
    size_t count;
    size_t capacity;
};

/* The version by which its files are kept: that of the index, or else one that no state has. */
static inline int64_t snapshot_keeps(const struct snapshot *snapshot)
{
    return snapshot->state.version >= 0 ? snapshot->state.version : -snapshot->slot;
}

struct table_state table_head(const struct table *table);

/* `json` must have been checked. */
struct snapshot snapshot_of_json(const json_t *json, int64_t slot, struct arena *arena);
/* Notes that the file index now shows it. */
void snapshot_set_indexed(struct snapshot *snapshot, const struct table *table);
void snapshot_stage(struct meta_batch *batch, const struct table *table,
                    const struct snapshot *snapshot);
/* Its files stay until `release_ms`. */
void snapshot_stage_removal(struct meta_batch *batch, const struct table *table,
                            const struct snapshot *snapshot, int64_t release_ms);
/* ERR_NOT_FOUND if there is none. */
MUST_USE enum status snapshot_get(struct meta_batch *batch, const struct table *table, int64_t id,
                                  struct arena *arena, struct snapshot *out, struct error *err);
/* Null if it names none. */
struct view snapshot_manifest_list(const struct snapshot *snapshot, struct arena *arena);

typedef bool snapshot_visit(void *context, const struct snapshot *snapshot);

/* Oldest first. */
MUST_USE enum status snapshots_scan(struct meta *meta, const struct table *table,
                                    snapshot_visit *visit, void *context, struct error *err);

void log_stage(struct meta_batch *batch, struct table *table, struct table_state state);
/* Appends up to `limit` entries, newest first, from the one that was in force at `version`. */
MUST_USE enum status log_read(struct meta *meta, const struct table *table, int64_t version,
                              size_t limit, struct table_states *out, struct error *err);
/* Removes the entries of these snapshots, and all before them, so that the log has no gap. */
MUST_USE enum status log_stage_trim(struct meta_batch *batch, struct table *table,
                                    const struct map *removed_ids, struct error *err);
