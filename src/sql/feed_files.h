/* The data files by which two snapshots of a table differ, as plans that scan.h can read. */
#pragma once

#include "sql/lookup.h"

/* In place of a snapshot, for the table with no rows. */
#define FEED_EMPTY ((int64_t)-1)

struct file_change {
    json_t *added;   /* ordered by "id", which is by partition and then by age */
    json_t *removed; /* with the deletes that applied to them in the first snapshot */
};

/* `before` is NULL for an empty table. The job keeps the result. */
struct file_change file_change_between(struct job *job, json_t *before, json_t *after);

/* Whether two ids are of one partition and one commit. */
bool file_ids_are_neighbours(struct view a, struct view b);
/* A hash of the ids in `plan` that are neighbours of this one. */
int64_t hash_neighbours(const json_t *plan, struct view id);

enum step_kind {
    STEP_NONE,   /* nothing has been committed */
    STEP_SKIP,   /* it brings no row */
    STEP_CHANGE, /* compare the files */
};

/* Chooses how far to go from one snapshot towards another in one step. `snapshots` are those that
 * are newer than `from`, as the admin API lists them. */
enum step_kind choose_step(const json_t *snapshots, int64_t from, int64_t target, int64_t *to);
