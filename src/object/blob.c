/* The record of a blob, its references, and reading it. */
#include "object/blob_internal.h"

struct blob_reader {
    struct blob_record record;
    struct plog_reader plogs;
    uint64_t chunk_start;
    struct view chunk; /* the one read last */
};

struct blobs *blobs_new(struct pool *pool)
{
    struct blobs *blobs = mem_zeroed(sizeof *blobs);
    blobs->pool = pool;
    pthread_mutex_init(&blobs->shared_lock, NULL);
    pthread_mutex_init(&blobs->writers_lock, NULL);
    return blobs;
}

void blobs_free(struct blobs *blobs)
{
    if (blobs == NULL)
        return;
    plog_abandon(&blobs->shared);
    vec_free(&blobs->writers);
    free(blobs);
}

struct key blob_in_plog_key(uint64_t plog, struct uuid blob)
{
    struct key key = key_of_u64(KEY_BLOB_IN_PLOG, plog);
    key_add(&key, view_of(blob.bytes, sizeof blob.bytes));
    return key;
}

void blob_record_stage(struct meta_batch *batch, struct uuid id, const struct blob_record *record)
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

static enum status decode_record(struct view value, struct blob_record *out, struct error *err)
{
    struct cursor in = cursor_of(value);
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

static void record_free(struct blob_record *record)
{
    vec_free(&record->runs);
}

static enum status count_reference(struct meta_batch *batch, struct uuid blob, bool more,
                                   struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    OWNED(record_free) struct blob_record record = {0};
    TRY(batch_get(batch, key_of_uuid(KEY_BLOB, blob), &value, err));
    TRY(decode_record(buf_view(&value), &record, err));
    if (more || record.references > 1) {
        record.references = more ? record.references + 1 : record.references - 1;
        blob_record_stage(batch, blob, &record);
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
    OWNED(buf_free) struct buf value = {0};
    OWNED(record_free) struct blob_record joined = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(batch_get(batch, key_of_uuid(KEY_BLOB, parts[i]), &value, err));
        TRY(decode_record(buf_view(&value), &joined, err));
    }
    joined.references = 0;
    *out = uuid_random();
    blob_record_stage(batch, *out, &joined);
    vec_each(run, &joined.runs)
        batch_put(batch, blob_in_plog_key(run->plog, *out), view_text(""));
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

enum status blobs_reclaim(struct blobs *blobs, struct error *err)
{
    struct pool *pool = blobs->pool;
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list(pool, PLOG_BLOBS, &plogs, err));
    vec_each(info, &plogs) {
        /* Writers first: one that has gone has had its commit by now. */
        if (info->state < PLOG_SEALED || blobs_is_written_to(blobs, info->id))
            continue;
        bool used;
        TRY(meta_has_prefix(pool->meta, key_of_u64(KEY_BLOB_IN_PLOG, info->id), &used, err));
        OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
        if (!used)
            TRY(pool_remove(pool, *info, &batch, err));
    }
    return OK;
}

enum status blob_open(struct blobs *blobs, struct uuid blob, struct blob_reader **out,
                      struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    if (meta_get(blobs->pool->meta, key_of_uuid(KEY_BLOB, blob), &value, err) != OK)
        return error_prefix(err, "open blob %s", uuid_format(blob).text);
    *out = mem_zeroed(sizeof **out);
    (*out)->plogs.pool = blobs->pool;
    return decode_record(buf_view(&value), &(*out)->record, err);
}

uint64_t blob_size(const struct blob_reader *reader)
{
    return reader->record.size;
}

static enum status load_chunk(struct blob_reader *reader, uint64_t position, struct error *err)
{
    const struct blob_run *run = reader->record.runs.items;
    uint64_t within = position;
    for (; within >= run->size; run++)
        within -= run->size;
    size_t index = within / BLOB_CHUNK_BYTES;
    struct extent entry = {
        .plog = run->plog,
        .position = run->position + index * (BLOB_CHUNK_BYTES + PLOG_ENTRY_HEADER_BYTES),
        .size = MIN(BLOB_CHUNK_BYTES, run->size - index * BLOB_CHUNK_BYTES),
    };
    reader->chunk_start = position - within % BLOB_CHUNK_BYTES;
    reader->chunk = (struct view){0};
    return plog_read(&reader->plogs, entry, &reader->chunk, err);
}

enum status blob_read(struct blob_reader *reader, uint64_t position, size_t size, uint8_t *to,
                      struct error *err)
{
    if (position > reader->record.size || size > reader->record.size - position)
        return error_set(err, ERR_OUT_OF_RANGE, "a read goes past the end of a blob");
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
    if (*reader != NULL) {
        record_free(&(*reader)->record);
        plog_reader_free(&(*reader)->plogs);
    }
    free(*reader);
    *reader = NULL;
}
