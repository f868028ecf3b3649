/* Fills an empty server from a backup. Any thread may call it.
 *
 * 1. A mark in metadata says that a restore is under way. While it is there, even after a crash,
 *    no node runs anything above the pool, so nobody sees or reclaims half an image.
 * 2. Nothing is wiped before the server is known to be empty with all its nodes stopped.
 * 3. Every step can be repeated, and all but the first are refused for any image but the mark's.
 */
#pragma once

#include "store/pool.h"

enum restore_state {
    RESTORE_NONE,
    RESTORE_ASKED,  /* the server may still hold data */
    RESTORE_WIPING, /* from here on it holds none of its own */
    RESTORE_LOADING,
    RESTORE_DONE, /* the mark has gone */
};

struct restore_mark {
    enum restore_state state;
    struct uuid image;
};

MUST_USE enum status restore_look(struct meta *meta, struct restore_mark *out, struct error *err);
/* For a server that is running as usual. ERR_EXISTS if it is not empty. */
MUST_USE enum status restore_ask(struct meta *meta, struct uuid image, struct error *err);

/* The rest are for a server that has stopped for the mark. */

/* Keeps what an interrupted restore of the same image has loaded, and nothing else. */
MUST_USE enum status restore_begin(struct pool *pool, struct uuid image, struct error *err);
/* `parcels` are of keys and PLogs. All keys must come before the first PLog. */
MUST_USE enum status restore_load(struct pool *pool, struct uuid image, struct view parcels,
                                  struct error *err);
/* Whether every PLog of a list has been loaded. */
MUST_USE enum status restore_holds(struct pool *pool, struct view list, bool *out,
                                   struct error *err);
/* The counts are those at the image's end. */
MUST_USE enum status restore_finish(struct pool *pool, struct uuid image, uint64_t plogs,
                                    uint64_t bytes, struct error *err);
/* Leaves the server empty, or as it was if nothing has been wiped. */
MUST_USE enum status restore_cancel(struct pool *pool, struct error *err);
