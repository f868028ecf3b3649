/* What stat shows of an object, and how that is kept in its S3 metadata. */
#pragma once

#include "base/arena.h"
#include "base/memory.h"

#include <sys/stat.h>

#define NO_OWNER UINT32_MAX /* it belongs to whoever mounts it */

struct etag {
    char text[64]; /* with its quotes; empty if there is no object */
};

struct facts {
    struct etag etag;
    uint64_t size;
    struct timespec modified;
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    struct buf others; /* the rest of its metadata, as header lines, which a rewrite must keep */
};

struct header_lines {
    const char **items;
    size_t count;
    size_t capacity;
};

/* Of something that has no object yet. */
struct facts facts_new(uint32_t mode);
/* From the headers of a HEAD. `type` is S_IFDIR or S_IFREG; the latter may prove to be a link.
 * Metadata that makes no sense is ignored. */
struct facts facts_parse(struct view headers, uint32_t type);
/* Adds the headers that store them. */
void facts_put_headers(const struct facts *facts, struct arena *arena, struct header_lines *out);
void facts_free(struct facts *facts);

/* Empty if it is too long to be one. */
struct etag etag_of(struct view text);
struct timespec time_now(void);

static inline bool etag_equal(const struct etag *a, const struct etag *b)
{
    return strcmp(a->text, b->text) == 0;
}

static inline bool time_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
