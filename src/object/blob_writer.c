/* Writes a blob in bounded memory. A small blob shares a PLog with others; a larger one has
 * PLogs of its own, so that its space returns as soon as it is released. */
#include "base/metrics.h"
#include "object/blob_internal.h"

#define GROUP_BYTES (4 * MIB)
/* Below this, shards of its own would be mostly padding. */
#define PACKED_MAX_BYTES MIB

struct blob_writer {
    struct blobs *blobs;
    struct uuid id;
    struct blob_record record; /* its runs change under users_lock */
    struct buf chunk;
    struct plog_group group;
    uint32_t group_payload_bytes;
    struct plog_writer own;
    bool is_cold;
    bool is_packed;
    struct error failure;
};

struct blob_writer *blob_writer_new(struct blobs *blobs)
{
    struct blob_writer *writer = mem_zeroed(sizeof *writer);
    writer->blobs = blobs;
    writer->id = uuid_random();
    blobs_begin_use(blobs, &writer->record);
    return writer;
}

struct blob_writer *blob_writer_new_cold(struct blobs *blobs)
{
    struct blob_writer *writer = blob_writer_new(blobs);
    writer->is_cold = true;
    return writer;
}

struct blob_writer *blob_writer_new_packed(struct blobs *blobs)
{
    struct blob_writer *writer = blob_writer_new(blobs);
    writer->is_packed = true;
    return writer;
}

static void add_run(struct blob_writer *writer, struct blob_run run)
{
    run.size = writer->group_payload_bytes;
    writer->group.size = writer->group_payload_bytes = 0;
    LOCKED(&writer->blobs->users_lock);
    vec_push(&writer->record.runs, run);
}

static enum status write_own(struct blob_writer *writer, struct error *err)
{
    /* Fetching a short file from the disk takes longer than all the rest of a read. */
    bool is_cached = writer->record.size < GROUP_BYTES && !writer->is_cold;
    if (!plog_is_open(&writer->own))
        TRY((is_cached ? plog_create_cached : plog_create_whole)(writer->blobs->pool, PLOG_BLOBS,
                                                                 &writer->own, err));
    writer->own.is_cold = writer->is_cold;
    struct blob_run run = {.plog = writer->own.info.id};
    TRY(plog_write(&writer->own, &writer->group, &run.position, err));
    add_run(writer, run);
    return OK;
}

static void add_chunk(struct blob_writer *writer, struct view rest)
{
    struct extent entry = plog_group_add(&writer->group, buf_view(&writer->chunk), rest);
    writer->group_payload_bytes += entry.size;
    writer->chunk.size = 0;
}

static enum status seal_own(struct blob_writer *writer, struct error *err)
{
    if (plog_is_open(&writer->own))
        TRY(plog_sync(&writer->own, err));
    return plog_seal(&writer->own, err);
}

static enum status add_bytes(struct blob_writer *writer, struct view bytes, struct error *err)
{
    writer->record.size += bytes.size;
    while (writer->chunk.size + bytes.size >= BLOB_CHUNK_BYTES) {
        size_t taken = BLOB_CHUNK_BYTES - writer->chunk.size;
        add_chunk(writer, view_of(bytes.data, taken));
        bytes = view_from(bytes, taken);
        if (writer->group_payload_bytes < GROUP_BYTES)
            continue;
        TRY(write_own(writer, err));
        if (plog_is_spent(&writer->own))
            TRY(seal_own(writer, err));
    }
    buf_put_view(&writer->chunk, bytes);
    return OK;
}

enum status blobs_append_shared(struct blobs *blobs, struct plog_group *group, struct blob_run *out,
                                struct error *err)
{
    struct plog_writer *shared = &blobs->shared;
    if (shared->info.size >= SHARED_PLOG_BYTES)
        TRY(plog_seal(shared, err));
    TRY(plog_append(blobs->pool, PLOG_BLOBS, shared, group, &out->position, err));
    out->plog = shared->info.id;
    return OK;
}

static enum status write_shared(struct blob_writer *writer, struct error *err)
{
    struct blob_run run;
    LOCKED(&writer->blobs->shared_lock);
    TRY(blobs_append_shared(writer->blobs, &writer->group, &run, err));
    add_run(writer, run);
    return OK;
}

static enum status write_rest(struct blob_writer *writer, struct error *err)
{
    if (writer->chunk.size > 0)
        add_chunk(writer, view_text(""));
    if (writer->record.size == 0)
        return OK;
    struct pool *pool = writer->blobs->pool;
    bool packs = writer->is_packed || pool_makes_stripes(pool);
    if (!writer->is_cold && !pool_is_shared(pool) &&
        writer->record.size < (packs ? PACKED_MAX_BYTES : BLOB_CHUNK_BYTES))
        return write_shared(writer, err);
    if (writer->group.size > 0)
        TRY(write_own(writer, err));
    return seal_own(writer, err);
}

static enum status outcome(const struct blob_writer *writer, struct error *err)
{
    if (writer->failure.code != OK)
        *err = writer->failure;
    return writer->failure.code;
}

enum status blob_write(struct blob_writer *writer, struct view bytes, struct error *err)
{
    metric_count(METRIC_BLOB_WRITTEN, bytes.size);
    if (writer->failure.code == OK && add_bytes(writer, bytes, err) != OK)
        writer->failure = *err;
    return outcome(writer, err);
}

enum status blob_finish(struct blob_writer *writer, struct error *err)
{
    if (writer->failure.code == OK && write_rest(writer, err) != OK)
        writer->failure = *err;
    /* One commit may wait for many writers. */
    buf_free(&writer->chunk);
    plog_group_free(&writer->group);
    return outcome(writer, err);
}

struct uuid blob_stage(const struct blob_writer *writer, struct meta_batch *batch)
{
    blob_record_stage_new(batch, writer->id, &writer->record);
    return writer->id;
}

uint64_t blob_written_bytes(const struct blob_writer *writer)
{
    return writer->record.size;
}

void blob_writer_free(struct blob_writer **writer)
{
    struct blob_writer *ended = *writer;
    if (ended == NULL)
        return;
    /* An unfinished blob's PLog goes here, or else at the next start. */
    struct error ignored;
    if (plog_seal(&ended->own, &ignored) != OK)
        plog_abandon(&ended->own);
    blobs_end_use(ended->blobs, &ended->record);
    blob_record_free(&ended->record);
    buf_free(&ended->chunk);
    plog_group_free(&ended->group);
    free(ended);
    *writer = NULL;
}
