/* The mounted bucket, as S3 calls. Any thread may call these. Keys are below the mount's prefix.
 *
 * 1. Like all of the mount, they return 0 or an errno. ESTALE says that the object is no longer
 *    the one that the caller knew.
 * 2. A call is repeated while the server is away, so each one is safe to repeat.
 */
#pragma once

#include "client/s3_port.h"
#include "mount/facts.h"

/* As TRY, for an errno. */
#define PASS(call)           \
    do {                     \
        int passed = (call); \
        if (passed != 0)     \
            return passed;   \
    } while (0)

enum {
    REMOTE_PAGE_MAX = 1000
};

struct remote;

struct remote_options {
    struct api *api;
    const char *place; /* BUCKET or BUCKET/PREFIX */
    int64_t patience_ms;
    bool (*is_ending)(void *context); /* once it is true, nothing is tried twice */
    void *context;
};

struct remote *remote_new(struct remote_options options);
void remote_free(struct remote *remote);
/* Whether the place can be listed. It tries once. */
MUST_USE enum status remote_check(struct remote *remote, struct error *err);
bool remote_key_fits(const struct remote *remote, size_t key_bytes);

/* Keys in order, less the prefix that was asked for. A common prefix ends with a slash. */
struct remote_page {
    VEC(const char *) names;
    const char *next; /* the token of the next page, or NULL */
    struct arena arena;
};

struct remote_query {
    const char *prefix;
    bool is_deep; /* every key, and no common prefixes */
    int limit;
};

/* Gives a zeroed page the first keys, and any other the next ones. */
MUST_USE int remote_list(struct remote *remote, struct remote_query query,
                         struct remote_page *page);
/* Fills a zeroed page from a listing whose keys all start with `prefix`. */
MUST_USE bool remote_page_parse(struct view xml, const char *prefix, struct remote_page *page);
void remote_page_free(struct remote_page *page);

MUST_USE int remote_head(struct remote *remote, const char *key, uint32_t type, struct facts *out);
/* Replaces the contents of `out` with exactly that range of that version. */
MUST_USE int remote_read(struct remote *remote, const char *key, const struct etag *etag,
                         uint64_t start, size_t size, struct buf *out);
/* Whether the server would take a write. It changes nothing. */
MUST_USE int remote_may_write(struct remote *remote, const char *key);
/* Stores a folder's marker or a link, and gives `facts` its ETag and size. A link replaces nothing:
 * it gives EEXIST. */
MUST_USE int remote_put(struct remote *remote, const char *key, struct view bytes,
                        struct facts *facts);
/* Stores new metadata for the version that `facts` names. */
MUST_USE int remote_describe(struct remote *remote, const char *key, const struct facts *facts);
/* Without `replaces`, an object at `to` gives EEXIST. ENOENT may also mean that the rename was
 * done, and its answer lost. */
MUST_USE int remote_rename(struct remote *remote, const char *from, const char *to, bool replaces);
MUST_USE int remote_delete(struct remote *remote, const char *key);

/* In upload.c. Replaces the version that `facts` names, and gives it the new ETag. The first
 * `kept_bytes` come from that version, and the rest from the same places in `fd`. */
MUST_USE int remote_upload(struct remote *remote, const char *key, int fd, uint64_t kept_bytes,
                           struct facts *facts);

#define REMOTE_KEPT_MIN_BYTES (5 * MIB) /* S3's least part; `kept_bytes` is this much, or 0 */
#define REMOTE_FILE_MAX_BYTES (5 * MIB * MIB)
