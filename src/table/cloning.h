/* Builds a table out of new names for another's files, some at a time. One thread works on it.
 *
 * 1. Until the last commit gives it its name, the clone counts as a table that is being purged. So
 *    nobody sees it, and one that a crash cuts short is cleared away.
 * 2. Its files keep their sequence numbers, so the same deletes apply to them.
 * 3. It shares only blobs with its source: every path of it is in its own folder. */
#pragma once

#include "table/objects.h"
#include "table/plan.h"

/* Start one zeroed, and open its plan on the source. */
struct cloning {
    struct plan plan;
    struct table table;
    json_t *schema;
    int64_t snapshot_id;
    struct listing listing;
};

/* One commit's files. Start one zeroed but for its cloning. */
struct clone_page {
    struct cloning *cloning;
    struct object_batch objects;
    struct table table;
    struct data_files files; /* as the clone will have them */
    struct map schema_ids;   /* the clone's, by the source's */
    struct arena arena;
};

MUST_USE enum status cloning_begin(struct cloning *cloning, const struct table_name *name,
                                   struct error *err);
MUST_USE enum status cloning_finish(struct cloning *cloning, struct error *err);
/* Clears away a clone that was not finished. */
void cloning_free(struct cloning *cloning);

MUST_USE enum status clone_page_open(struct clone_page *page, struct error *err);
/* The path that a file of the source has in the clone. It lasts as long as the page. */
struct view clone_page_path(struct clone_page *page, struct view path);
/* Adds a file of the source under that path. */
MUST_USE enum status clone_page_share(struct clone_page *page, const struct data_file *file,
                                      struct error *err);
/* After ERR_CONFLICT, another page with the same files may do. */
MUST_USE enum status clone_page_commit(struct clone_page *page, struct error *err);
void clone_page_free(struct clone_page *page);

/* Appends the table's clones, its source, and theirs: dropped and unfinished ones too. */
MUST_USE enum status table_list_relatives(struct meta *meta, const struct table *table,
                                          struct table_list *out, struct error *err);
