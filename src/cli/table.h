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
MUST_USE enum status run_table_clone(struct invocation *call, struct error *err);
/* Sets a member to a time, as RFC 3339 text. */
void json_set_time(json_t *object, const char *key, int64_t ms);
