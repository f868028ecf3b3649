/* Files of one partition that may be rewritten, with their delete files and the topics that hold
 * them. One thread works on a set of them. */
#pragma once

#include "convert/rewrite.h"

enum {
    CANDIDATES_MAX = 16 * BIN_FILES_MAX
};

/* Start one zeroed. */
struct candidates {
    VEC(struct rewrite_input) inputs;
    int64_t bytes;
    bool has_deletes;
    struct map deletes; /* their copies, by path */
    struct arena arena;
    struct topics topics; /* that are bound to the table */
};

/* Copies the task's files, without their statistics. */
void candidates_add(struct candidates *found, const struct scan_task *task);
/* Sets each input's blob, holder and holds. */
MUST_USE enum status candidates_find_holders(struct candidates *found, struct meta *meta,
                                             struct streams *streams, struct uuid table,
                                             struct error *err);
/* Leaves it empty and usable. */
void candidates_free(struct candidates *found);
