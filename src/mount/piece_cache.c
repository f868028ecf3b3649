/* 1. A piece that is being fetched belongs to its fetcher, and all else to the lock.
 * 2. A fetch that fails leaves nothing, so only a reader's own fetch can fail the reader.
 */
#include "mount/piece_cache.h"

#include "base/thread.h"

#define PIECE_BYTES MIB

enum {
    PIECES = 64,
    PIECES_AHEAD = 6,
    FETCHES_AHEAD_MAX = PIECES / 2,
    FETCH_THREADS = 4,
};

struct piece {
    enum {
        PIECE_EMPTY,
        PIECE_COMING,
        PIECE_READY,
    } state;
    struct object_version version; /* it owns the key while it is coming */
    uint64_t index;
    uint64_t used_at;
    struct buf bytes;
    struct piece_cache *cache;
    struct task task;
};

struct piece_cache {
    struct remote *remote;
    struct executor *fetchers;
    pthread_mutex_t lock;
    pthread_cond_t settled;
    uint64_t uses;
    size_t coming;
    struct piece pieces[PIECES];
};

struct piece_cache *piece_cache_new(struct remote *remote)
{
    struct piece_cache *cache = mem_zeroed(sizeof *cache);
    cache->remote = remote;
    cache->fetchers = executor_start("read-ahead", FETCH_THREADS);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->settled, NULL);
    return cache;
}

void piece_cache_free(struct piece_cache *cache)
{
    executor_stop(cache->fetchers);
    for (size_t i = 0; i < PIECES; i++)
        buf_free(&cache->pieces[i].bytes);
    free(cache);
}

static struct piece *find(struct piece_cache *cache, uint64_t id, uint64_t index)
{
    for (struct piece *piece = cache->pieces; piece < cache->pieces + PIECES; piece++)
        if (piece->state != PIECE_EMPTY && piece->version.id == id && piece->index == index)
            return piece;
    return NULL;
}

/* Takes the place that was used longest ago. NULL if all are being fetched. */
static struct piece *reserve(struct piece_cache *cache, const struct object_version *version,
                             uint64_t index)
{
    struct piece *oldest = NULL;
    for (struct piece *piece = cache->pieces; piece < cache->pieces + PIECES; piece++)
        if (piece->state != PIECE_COMING && (oldest == NULL || piece->used_at < oldest->used_at))
            oldest = piece;
    if (oldest == NULL)
        return NULL;
    *oldest = (struct piece){PIECE_COMING, *version, index, ++cache->uses, oldest->bytes, cache};
    oldest->version.key = mem_text(version->key);
    cache->coming++;
    return oldest;
}

/* Called without the lock, and returns with it. */
static int fetch_then_lock(struct piece *piece)
{
    struct piece_cache *cache = piece->cache;
    const struct object_version *version = &piece->version;
    uint64_t start = piece->index * PIECE_BYTES;
    int failure = remote_read(cache->remote, version->key, &version->etag, start,
                              MIN(PIECE_BYTES, version->size - start), &piece->bytes);
    free((char *)version->key);
    pthread_mutex_lock(&cache->lock);
    piece->state = failure ? PIECE_EMPTY : PIECE_READY;
    cache->coming--;
    pthread_cond_broadcast(&cache->settled);
    return failure;
}

static void fetch_ahead(struct task *task)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    fetch_then_lock(piece);
    pthread_mutex_unlock(&piece->cache->lock);
}

/* A reader that has the piece before this one is taken to be going through the object. */
static void read_ahead(struct piece_cache *cache, const struct object_version *version,
                       uint64_t index)
{
    if (index == 0 || find(cache, version->id, index - 1) == NULL)
        return;
    for (uint64_t next = index + 1; next <= index + PIECES_AHEAD; next++) {
        if (next * PIECE_BYTES >= version->size || cache->coming >= FETCHES_AHEAD_MAX)
            return;
        if (find(cache, version->id, next) != NULL)
            continue;
        struct piece *piece = reserve(cache, version, next);
        ASSERT(piece != NULL);
        piece->task.run = fetch_ahead;
        executor_submit(cache->fetchers, &piece->task);
    }
}

static int await_piece(struct piece_cache *cache, const struct object_version *version,
                       uint64_t index, struct piece **out)
{
    for (;; pthread_cond_wait(&cache->settled, &cache->lock)) {
        *out = find(cache, version->id, index);
        if (*out != NULL && (*out)->state == PIECE_READY)
            return 0;
        *out = *out == NULL ? reserve(cache, version, index) : NULL;
        if (*out != NULL) {
            pthread_mutex_unlock(&cache->lock);
            return fetch_then_lock(*out);
        }
    }
}

int piece_cache_read(struct piece_cache *cache, const struct object_version *version,
                     uint64_t start, size_t size, uint8_t *to)
{
    LOCKED(&cache->lock);
    while (size > 0) {
        struct piece *piece;
        PASS(await_piece(cache, version, start / PIECE_BYTES, &piece));
        piece->used_at = ++cache->uses;
        size_t step = MIN(size, PIECE_BYTES - start % PIECE_BYTES);
        to = mempcpy(to, piece->bytes.data + start % PIECE_BYTES, step);
        read_ahead(cache, version, start / PIECE_BYTES);
        start += step;
        size -= step;
    }
    return 0;
}
