/* The bytes of a backup, in its folder and on the wire: runs of checksummed parcels.
 *
 * An image is a head, keys and lists, and an end. A pack is a head, a list, and those PLogs.
 */
#pragma once

#include "base/cursor.h"
#include "base/json.h"
#include "base/memory.h"

#include <stdio.h>

/* A pack holds no more than this, unless it is a single PLog. */
#define PACK_BYTES (32 * MIB)

enum {
    PACK_PLOGS_MAX = 1024,
    PARCEL_HEADER_BYTES = 14,
    LISTED_PLOG_BYTES = 22
};

enum parcel_type {
    PARCEL_NONE, /* the file has ended */
    PARCEL_HEAD, /* JSON: cluster_id, the image's id, and the time */
    PARCEL_KEYS, /* pairs of sized key and sized value */
    PARCEL_LIST, /* listed PLogs */
    PARCEL_PLOG, /* a listed PLog, and its bytes */
    PARCEL_END,  /* JSON: the counts of parcels, keys, PLogs and their bytes */
};

struct parcel {
    enum parcel_type type;
    struct buf payload;
};

/* In one cluster, two that are alike in all of this have the same bytes, but for holes. */
struct listed_plog {
    uint64_t id;
    uint32_t size;
    int64_t stamp_ms; /* when it was sealed, or else opened; 0 if that is not known */
    uint8_t kind;
    bool is_open;
    bool has_hole;
};

struct listed_plogs {
    struct listed_plog *items;
    size_t count;
    size_t capacity;
};

/* The payload is `head` and then `body`. A failure shows in ferror. */
void parcel_write(FILE *file, enum parcel_type type, struct view head, struct view body);
void parcel_write_json(FILE *file, enum parcel_type type, const json_t *json);
/* Replaces the contents of `out`. */
MUST_USE enum status parcel_read(FILE *file, struct parcel *out, struct error *err);
MUST_USE enum status parcel_expect(FILE *file, enum parcel_type type, struct parcel *out,
                                   struct error *err);
void parcel_free(struct parcel *parcel);

void listed_plog_put(struct buf *out, const struct listed_plog *plog);
struct listed_plog listed_plog_take(struct cursor *in);
/* Whether it is the same PLog, and in no worse a state. */
bool listed_plog_serves(const struct listed_plog *copy, const struct listed_plog *wanted);
/* Adds a list's PLogs to `out`. */
MUST_USE enum status listed_plogs_decode(struct view list, struct listed_plogs *out,
                                         struct error *err);

/* Flushes a file, and reports any write to it that failed. */
MUST_USE enum status file_flush(FILE *file, struct error *err);
void file_close(FILE **file); /* Accepts NULL, and leaves it. */
