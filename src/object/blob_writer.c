/* Writes a blob in bounded memory. A blob of one chunk shares a PLog with others; a larger one has
 * PLogs of its own, so that its space returns as soon as it is released. */
#include "object/blob_internal.h"

#define GROUP_BYTES (4 * MIB)
#define SHARED_PLOG_BYTES (4 * MIB)

struct blob_writer {
    struct blobs *blobs;
    struct uuid id;
    struct blob_record record; /* its runs change under writers_lock */
    struct buf chunk;
    struct plog_group group;
    uint32_t group_payload_bytes;
    struct plog_writer own;
    struct error failure;
};

struct blob_writer *blob_writer_new(struct blobs *blobs)
{
    struct blob_writer *writer = mem_zeroed(sizeof *writer);
    writer->blobs = blobs;
    writer->id = uuid_random();
    LOCKED(&blobs->writers_lock);
    vec_push(&blobs->writers, writer);
    return writer;
}

bool blobs_is_written_to(struct blobs *blobs, uint64_t plog)
{
    LOCKED(&blobs->writers_lock);
    vec_each(writer, &blobs->writers)
        vec_each(run, &(*writer)->record.runs)
            if (run->plog == plog)
                return true;
    return false;
}

static enum status write_group(struct blob_writer *writer, struct plog_writer *plog,
                               struct error *err)
{
    if (plog->file == NULL)
        TRY(plog_create(writer->blobs->pool, PLOG_BLOBS, plog, err));
    struct blob_run run = {.plog = plog->info.id, .size = writer->group_payload_bytes};
    TRY(plog_write(plog, &writer->group, &run.position, err));
    writer->group.size = writer->group_payload_bytes = 0;
    LOCKED(&writer->blobs->writers_lock);
    vec_push(&writer->record.runs, run);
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
    if (writer->own.file != NULL)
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
        TRY(write_group(writer, &writer->own, err));
        if (plog_is_spent(&writer->own))
            TRY(seal_own(writer, err));
    }
    buf_put_view(&writer->chunk, bytes);
    return OK;
}

static enum status write_shared(struct blob_writer *writer, struct error *err)
{
    struct plog_writer *shared = &writer->blobs->shared;
    LOCKED(&writer->blobs->shared_lock);
    if (plog_is_spent(shared) || shared->info.size >= SHARED_PLOG_BYTES)
        TRY(plog_seal(shared, err));
    TRY(write_group(writer, shared, err));
    return plog_sync(shared, err);
}

static enum status write_rest(struct blob_writer *writer, struct error *err)
{
    if (writer->chunk.size > 0)
        add_chunk(writer, view_text(""));
    if (writer->record.size == 0)
        return OK;
    if (writer->record.size < BLOB_CHUNK_BYTES)
        return write_shared(writer, err);
    if (writer->group.size > 0)
        TRY(write_group(writer, &writer->own, err));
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
    if (writer->failure.code == OK && add_bytes(writer, bytes, err) != OK)
        writer->failure = *err;
    return outcome(writer, err);
}

enum status blob_finish(struct blob_writer *writer, struct error *err)
{
    if (writer->failure.code == OK && write_rest(writer, err) != OK)
        writer->failure = *err;
    return outcome(writer, err);
}

struct uuid blob_stage(const struct blob_writer *writer, struct meta_batch *batch)
{
    blob_record_stage(batch, writer->id, &writer->record);
    vec_each(run, &writer->record.runs)
        batch_put(batch, blob_in_plog_key(run->plog, writer->id), view_text(""));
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
    /* An unfinished blob's PLog is reclaimed once it is sealed, here or at the next start. */
    struct error ignored;
    if (plog_seal(&ended->own, &ignored) != OK)
        plog_abandon(&ended->own);
    {
        struct blobs *blobs = ended->blobs;
        LOCKED(&blobs->writers_lock);
        for (size_t i = 0; i < blobs->writers.count; i++)
            if (blobs->writers.items[i] == ended)
                vec_remove(&blobs->writers, i, 1);
    }
    vec_free(&ended->record.runs);
    buf_free(&ended->chunk);
    plog_group_free(&ended->group);
    free(ended);
    *writer = NULL;
}
