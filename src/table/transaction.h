/* Commits that clients ask for: to one table or several, all or nothing. Any thread may call it. */
#pragma once

#include "table/edit.h"
#include "table/metadata_file.h"

enum {
    TRANSACTION_TABLES_MAX = 100
};

/* Each takes the first of its JSON members that is set, with `requirements` before any. */
struct table_request {
    struct table_name name;
    const json_t *requirements;
    const json_t *creation;      /* a REST request to create the table */
    const char *registered_path; /* of a metadata file to make the table of */
    bool overwrite;              /* a table that has its name is then dropped */
    const json_t *updates;
    const json_t *files; /* data files to add and remove, after the updates; see docs/catalog.md */

    struct table table; /* as it is afterwards */
    int64_t added_rows;
    int64_t removed_rows;
};

struct transaction {
    struct table_request *items;
    size_t count;
    const void *client; /* see table_turn_yield */
    /* May refuse, or add to, an edit that changes the schema or the spec of an existing table. */
    enum status (*review)(void *context, struct table_edit *edit, struct error *err);
    void *context;
    struct metadata_file *result; /* if set, it gets the first table's */
    struct edit_guard *guard;     /* may be NULL */
};

/* ERR_UNKNOWN_OUTCOME is the only failure after which it may have been applied. */
MUST_USE enum status transaction_commit(struct tables *tables, struct transaction *transaction,
                                        struct error *err);
/* The metadata that a request to create a table would give it. Nothing is stored. */
MUST_USE enum status transaction_stage_create(struct tables *tables, const struct table_name *name,
                                              const json_t *creation, json_t **metadata,
                                              struct error *err);
