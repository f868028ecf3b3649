/* Which tables' folders an object lies in. Any thread but an event loop may ask.
 *
 * The answers come from a list of all tables that is at most a second old. A table whose creation
 * is staged has no record yet, so its folder is claimed in metadata until it is committed.
 */
#pragma once

#include "base/clock.h"
#include "table/catalog.h"

enum {
    KEY_CLAIM = '~' /* a hash of the table's name, and one of its folder */
};

struct folders;

struct folder_owner {
    struct view resource; /* the table's name, as ACLs have it */
    struct uuid table;    /* zero for a claim */
    const struct folder_owner *next;
};

/* Returns whether to stop. `folder` ends with a slash. */
typedef bool folder_visit(void *context, struct view folder, const struct folder_owner *owner);

struct folders *folders_new(struct meta *meta, const struct clock *clock);
void folders_free(struct folders *folders);

#define FOLDERS_RECENT (steady_us() - 1000000)

/* Makes sure that the list is as of this steady_us() or later. */
MUST_USE enum status folders_update(struct folders *folders, int64_t since_us, struct error *err);
/* Visits the owners of the innermost folder that holds the object. False if there is none. */
bool folders_visit_around(struct folders *folders, struct view object, folder_visit *visit,
                          void *context);
/* Visits the owners of every folder that starts with `prefix`. */
void folders_visit_below(struct folders *folders, struct view prefix, folder_visit *visit,
                         void *context);

/* `prefix` is as in a table's record. A claim lapses after a week. */
MUST_USE enum status folders_claim(struct folders *folders, const struct table_name *name,
                                   struct view prefix, struct error *err);
void folders_stage_unclaim(struct meta_batch *batch, const struct table_name *name,
                           struct view prefix);
/* Appends the prefix that was last claimed for the name, if there is one. */
MUST_USE enum status folders_find_claim(struct folders *folders, const struct table_name *name,
                                        struct buf *prefix, struct error *err);
