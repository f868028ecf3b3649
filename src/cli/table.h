/* What the commands that name a table share. */
#pragma once

#include "cli/command.h"
#include "sql/lookup.h"

/* Start one zeroed. */
struct found {
    json_t *listing;
    struct arena arena;
    struct table_ref table;
};

/* Looks up the command's first argument. */
MUST_USE enum status find_named_table(struct invocation *call, bool dropped, struct found *found,
                                      struct error *err);
void found_free(struct found *found);
/* Posts to one of its routes, and shows progress for as long as that takes. */
MUST_USE enum status work_on_table(struct invocation *call, struct table_ref table,
                                   const char *action, const char *activity, const json_t *body,
                                   json_t **reply, struct error *err);
