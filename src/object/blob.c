/* The record of a blob, its references, and reading it. */
#include "base/metrics.h"
#include "object/blob_internal.h"

enum {
    STREAM_STEP_CHUNKS = 16
};

struct blob_reader {
    struct blobs *blobs;
    struct uuid id;
    struct blob_record record;
    struct plog_reader plogs;
    bool pinned;
    bool streams;
    size_t run; /* the one read last */
    uint64_t run_start;
    uint64_t chunk_start;
    struct view chunk;
};

struct blobs *blobs_new(struct pool *pool)
{
    struct blobs *blobs = mem_zeroed(sizeof *blobs);
    blobs->pool = pool;
    pthread_mutex_init(&blobs->reclaim_lock, NULL);
    pthread_mutex_init(&blobs->shared_lock, NULL);
    pthread_mutex_init(&blobs->users_lock, NULL);
    return blobs;
}

void blobs_free(struct blobs *blobs)
{
    if (blobs == NULL)
        return;
    if (plog_seal(&blobs->shared, &(struct error){0}) != OK)
        plog_abandon(&blobs->shared);
    vec_free(&blobs->in_use);
    free(blobs);
}

void blobs_begin_use(struct blobs *blobs, struct blob_record *record)
{
    LOCKED(&blobs->users_lock);
    record->use = blobs->uses++;
    vec_push(&blobs->in_use, record);
}

void blobs_end_use(struct blobs *blobs, const struct blob_record *record)
{
    LOCKED(&blobs->users_lock);
    for (size_t i = 0; i < blobs->in_use.count; i++)
        if (blobs->in_use.items[i] == record)
            vec_remove(&blobs->in_use, i, 1);
}

bool blobs_is_in_use(struct blobs *blobs, uint64_t plog)
{
    LOCKED(&blobs->users_lock);
    vec_each(record, &blobs->in_use)
        vec_each(run, &(*record)->runs)
            if (run->plog == plog)
                return true;
    return false;
}

struct key blob_in_plog_key(uint64_t plog, struct uuid blob)
{
    struct key key = key_of_u64(KEY_BLOB_IN_PLOG, plog);
    key_add(&key, view_of(blob.bytes, sizeof blob.bytes));
    return key;
}

struct key blob_joins_key(void)
{
    return key_of(KEY_LAST_JOIN);
}

static void stage_record(struct meta_batch *batch, struct uuid id, const struct blob_record *record)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, record->references);
    buf_put_uvarint(&value, record->runs.count);
    vec_each(run, &record->runs) {
        buf_put_uvarint(&value, run->plog);
        buf_put_uvarint(&value, run->position);
        buf_put_uvarint(&value, run->size);
    }
    batch_put(batch, key_of_uuid(KEY_BLOB, id), buf_view(&value));
}

void blob_record_stage_new(struct meta_batch *batch, struct uuid id,
                           const struct blob_record *record)
{
    stage_record(batch, id, record);
    vec_each(run, &record->runs)
        batch_put(batch, blob_in_plog_key(run->plog, id), view_text(""));
}

enum status blob_record_get(struct meta_batch *batch, struct uuid id, struct blob_record *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, key_of_uuid(KEY_BLOB, id), &value, err));
    struct cursor in = cursor_of(buf_view(&value));
    out->references = cursor_uvarint(&in);
    for (size_t left = cursor_count(&in); left > 0; left--) {
        struct blob_run run = {.plog = cursor_uvarint(&in)};
        run.position = (uint32_t)cursor_uvarint(&in);
        run.size = (uint32_t)cursor_uvarint(&in);
        out->size += run.size;
        vec_push(&out->runs, run);
    }
    return cursor_done(&in) ? OK : meta_damaged(err, "a blob");
}

void blob_record_free(struct blob_record *record)
{
    vec_free(&record->runs);
}

static enum status count_reference(struct meta_batch *batch, struct uuid blob, bool more,
                                   struct error *err)
{
    OWNED(blob_record_free) struct blob_record record = {0};
    TRY(blob_record_get(batch, blob, &record, err));
    if (more || record.references > 1) {
        record.references = more ? record.references + 1 : record.references - 1;
        stage_record(batch, blob, &record);
        return OK;
    }
    batch_delete(batch, key_of_uuid(KEY_BLOB, blob));
    vec_each(run, &record.runs)
        batch_delete(batch, blob_in_plog_key(run->plog, blob));
    return OK;
}

enum status blob_stage_joined(struct meta_batch *batch, const struct uuid *parts, size_t count,
                              struct uuid *out, struct error *err)
{
    OWNED(blob_record_free) struct blob_record joined = {0};
    for (size_t i = 0; i < count; i++)
        TRY(blob_record_get(batch, parts[i], &joined, err));
    joined.references = 0;
    *out = uuid_random();
    blob_record_stage_new(batch, *out, &joined);
    batch_put(batch, blob_joins_key(), MAP_KEY(*out));
    return OK;
}

enum status blob_retain(struct meta_batch *batch, struct uuid blob, struct error *err)
{
    return count_reference(batch, blob, true, err);
}

enum status blob_release(struct meta_batch *batch, struct uuid blob, struct error *err)
{
    return count_reference(batch, blob, false, err);
}

/* Reclaim moves a blob's runs, but changes neither their number nor their sizes. */
static enum status load_record(struct blob_reader *reader, struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = reader->blobs->pool->meta};
    OWNED(blob_record_free) struct blob_record fresh = {0};
    if (blob_record_get(&unused, reader->id, &fresh, err) != OK)
        return error_prefix(err, "open blob %s", uuid_format(reader->id).text);
    LOCKED(&reader->blobs->users_lock);
    struct blob_record old = reader->record;
    reader->record = fresh;
    reader->record.use = old.use;
    fresh = old;
    return OK;
}

enum status blob_open(struct blobs *blobs, struct uuid blob, struct blob_reader **out,
                      struct error *err)
{
    *out = mem_zeroed(sizeof **out);
    **out = (struct blob_reader){blobs, blob, .plogs.pool = blobs->pool};
    if (load_record(*out, err) == OK)
        return OK;
    blob_close(out);
    return err->code;
}

void blob_pin(struct blob_reader *reader)
{
    if (!reader->pinned)
        blobs_begin_use(reader->blobs, &reader->record);
    reader->pinned = true;
}

void blob_expect_long_read(struct blob_reader *reader)
{
    reader->streams = true;
}

uint64_t blob_size(const struct blob_reader *reader)
{
    return reader->record.size;
}

struct extent blob_run_chunk(const struct blob_run *run, size_t index)
{
    return (struct extent){
        .plog = run->plog,
        .position = run->position + index * (BLOB_CHUNK_BYTES + PLOG_ENTRY_HEADER_BYTES),
        .size = MIN(BLOB_CHUNK_BYTES, run->size - index * BLOB_CHUNK_BYTES),
    };
}

static uint64_t end_of_step(const struct blob_run *run, size_t index)
{
    struct extent last =
        blob_run_chunk(run, MIN(index + STREAM_STEP_CHUNKS, blob_run_chunks(run)) - 1);
    return (uint64_t)last.position + PLOG_ENTRY_HEADER_BYTES + last.size;
}

static enum status load_chunk(struct blob_reader *reader, uint64_t position, struct error *err)
{
    if (position < reader->run_start)
        reader->run = reader->run_start = 0;
    while (position - reader->run_start >= reader->record.runs.items[reader->run].size)
        reader->run_start += reader->record.runs.items[reader->run++].size;
    size_t index = (position - reader->run_start) / BLOB_CHUNK_BYTES;
    reader->chunk_start = reader->run_start + index * BLOB_CHUNK_BYTES;
    reader->chunk = (struct view){0};
    for (uint64_t gone = 0;;) {
        const struct blob_run *run = &reader->record.runs.items[reader->run];
        struct extent entry = blob_run_chunk(run, index);
        reader->plogs.wanted_end = reader->streams ? end_of_step(run, index) : 0;
        enum status status = plog_read(&reader->plogs, entry, &reader->chunk, err);
        if (status != ERR_NOT_FOUND || entry.plog == gone)
            return status;
        gone = entry.plog;
        TRY(load_record(reader, err));
    }
}

enum status blob_read(struct blob_reader *reader, uint64_t position, size_t size, uint8_t *to,
                      struct error *err)
{
    if (position > reader->record.size || size > reader->record.size - position)
        return error_set(err, ERR_OUT_OF_RANGE, "a read goes past the end of a blob");
    metric_count(METRIC_BLOB_READ, size);
    while (size > 0) {
        if (position < reader->chunk_start || position >= reader->chunk_start + reader->chunk.size)
            TRY(load_chunk(reader, position, err));
        struct view part = view_from(reader->chunk, position - reader->chunk_start);
        part.size = MIN(part.size, size);
        to = mempcpy(to, part.data, part.size);
        position += part.size;
        size -= part.size;
    }
    return OK;
}

void blob_close(struct blob_reader **reader)
{
    struct blob_reader *ended = *reader;
    if (ended == NULL)
        return;
    if (ended->pinned)
        blobs_end_use(ended->blobs, &ended->record);
    blob_record_free(&ended->record);
    plog_reader_free(&ended->plogs);
    free(ended);
    *reader = NULL;
}
