/* Puts other files in place of some in all of a table's snapshots, branches and tags, for erasure.
 * It all happens in the table's turn, and is one metadata commit.
 *
 * 1. Snapshots keep their ids. No path gets other bytes: manifests and lists are written anew.
 * 2. Afterwards no key and no manifest names a replaced file, or one that the table has swept.
 */
#pragma once

#include "table/objects.h"
#include "table/snapshots.h"

struct history_file {
    struct data_file file; /* only a delete file has its statistics */
    bool is_current;
};

/* Start one zeroed but for `objects.tables`. */
struct history {
    struct object_batch objects;
    struct table table;
    json_t *definition;
    struct specs specs;
    VEC(struct snapshot) snapshots;
    VEC(struct history_file *) files; /* of every snapshot, each path once */
    struct map by_path;
    struct map
        replaced; /* by path: of struct data_file, whose path is null if nothing takes over */
    struct arena arena;
};

MUST_USE enum status history_open(struct history *history, struct uuid table, struct error *err);
void history_free(struct history *history);

/* Only the path, size, rows and statistics of `with` count. NULL leaves nothing in its place. */
void history_replace(struct history *history, struct view path, const struct data_file *with);
/* The file as it will be, or false if it goes. */
bool history_apply(const struct history *history, struct data_file *file);
/* Stages the replacements, and the deletion of what they replace. Appends to `kept`, a JSON array,
 * the paths of the files that must stay because others have them too. */
MUST_USE enum status history_stage(struct history *history, json_t *kept, struct error *err);

/* In history_manifests.c: the part of that which writes manifests, lists and snapshots. */
MUST_USE enum status history_stage_snapshots(struct history *history, struct error *err);
