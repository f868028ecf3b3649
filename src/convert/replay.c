/* Any thread may read. A file is used by one thread at a time, so a block is rebuilt only once.
 * A hold's files are merged by offset, and are locked in the order of their ids. */
#include "convert/replay.h"

#include "base/metrics.h"
#include "base/thread.h"
#include "convert/block_index.h"
#include "convert/rebuild.h"
#include "object/blob_io.h"
#include "stream/hold.h"

#include <inttypes.h>

#define IDLE_MS (30 * SECOND_MS)
/* Beyond this, a block that has been read through makes way for the next, whose memory it becomes.
 */
#define READ_THROUGH_KEPT_BYTES (32 * MIB)
#define BATCH_TARGET_BYTES (256 * KIB)
#define FINISHED INT64_MAX

enum {
    OPEN_FILES_MAX = 2 * HOLD_FILES_MAX,
    RECORD_OVERHEAD_BYTES = 32, /* at most, in a batch */
};

struct rebuilt {
    struct rebuilt_rows records;
    uint64_t used_at; /* in turns of the cache */
    size_t rows_served;
};

struct open_file {
    struct uuid id;
    pthread_mutex_t lock;
    struct parquet_blob reader;
    struct block_index index;
    struct rebuilt *blocks; /* one for each in the index; empty unless it is cached */
    /* Under the cache's lock. */
    size_t users;
    size_t cached_bytes;
    int64_t used_ms;
};

/* Where a read has come to in one file. */
struct reading {
    struct open_file *file;
    size_t block;
    size_t row;
    int64_t offset;     /* of that row, or FINISHED */
    size_t added_bytes; /* to the cache */
};

struct readings {
    struct reading *items;
    size_t count;
    size_t capacity;
};

struct replay {
    struct held_reader reader;
    struct blobs *blobs;
    size_t capacity_bytes;
    _Atomic uint64_t turn;
    pthread_mutex_t lock;
    VEC(struct open_file *) files; /* the one used last is last */
};

static void rebuilt_free(struct rebuilt *block)
{
    rebuilt_rows_free(&block->records);
    block->rows_served = 0;
}

static bool is_read_through(const struct rebuilt *block)
{
    return block->rows_served >= block->records.rows.count;
}

static bool goes_before(const struct rebuilt *a, const struct rebuilt *b)
{
    return is_read_through(a) != is_read_through(b) ? is_read_through(a) : a->used_at < b->used_at;
}

static size_t rebuilt_bytes(const struct rebuilt *block)
{
    return block->records.bytes.size + block->records.rows.count * sizeof(struct row);
}

static void file_unload(struct open_file *file)
{
    for (size_t i = 0; file->blocks != NULL && i < file->index.count; i++)
        rebuilt_free(&file->blocks[i]);
    free(file->blocks);
    file->blocks = NULL;
    vec_free(&file->index);
    parquet_blob_close(&file->reader);
}

/* These two need the cache's lock, and touch only files that nobody is using. */

static void close_files(struct replay *replay, size_t kept, int64_t idle_since_ms)
{
    for (size_t i = 0; i < replay->files.count;) {
        struct open_file *file = replay->files.items[i];
        if (file->users > 0 || (replay->files.count <= kept && file->used_ms >= idle_since_ms)) {
            i++;
            continue;
        }
        file_unload(file);
        free(file);
        vec_remove(&replay->files, i, 1);
    }
}

static bool evict_if_over(struct replay *replay)
{
    size_t total = 0;
    struct open_file *owner = NULL;
    struct rebuilt *oldest = NULL;
    vec_each(slot, &replay->files) {
        struct open_file *file = *slot;
        total += file->cached_bytes;
        for (size_t i = 0; file->users == 0 && file->cached_bytes > 0 && i < file->index.count;
             i++) {
            struct rebuilt *block = &file->blocks[i];
            if (block->records.rows.count > 0 && (oldest == NULL || goes_before(block, oldest))) {
                oldest = block;
                owner = file;
            }
        }
    }
    if (oldest == NULL || (total <= replay->capacity_bytes &&
                           (total <= READ_THROUGH_KEPT_BYTES || !is_read_through(oldest))))
        return false;
    owner->cached_bytes -= rebuilt_bytes(oldest);
    rebuilt_free(oldest);
    return true;
}

static struct open_file *acquire(struct replay *replay, struct uuid id)
{
    LOCKED(&replay->lock);
    struct open_file *file = NULL;
    for (size_t i = replay->files.count; file == NULL && i-- > 0;) {
        if (view_equal(MAP_KEY(replay->files.items[i]->id), MAP_KEY(id))) {
            file = replay->files.items[i];
            vec_remove(&replay->files, i, 1);
        }
    }
    if (file == NULL) {
        file = mem_zeroed(sizeof *file);
        file->id = id;
        pthread_mutex_init(&file->lock, NULL);
    }
    file->users++;
    vec_push(&replay->files, file);
    return file;
}

static int by_id(const void *a, const void *b)
{
    return view_compare(MAP_KEY(((const struct reading *)a)->file->id),
                        MAP_KEY(((const struct reading *)b)->file->id));
}

static void acquire_all(struct replay *replay, const struct hold *hold, struct readings *out)
{
    for (size_t i = 0; i < hold->file_count; i++)
        vec_push(out, (struct reading){acquire(replay, hold->files[i])});
    if (out->count > 1)
        qsort(out->items, out->count, sizeof *out->items, by_id);
    vec_each(reading, out)
        pthread_mutex_lock(&reading->file->lock);
}

static void release_all(struct replay *replay, const struct readings *readings)
{
    vec_each(reading, readings)
        pthread_mutex_unlock(&reading->file->lock);
    LOCKED(&replay->lock);
    vec_each(reading, readings) {
        reading->file->users--;
        reading->file->cached_bytes += reading->added_bytes;
        reading->file->used_ms = steady_ms();
    }
    close_files(replay, OPEN_FILES_MAX, INT64_MIN);
    while (evict_if_over(replay))
        continue;
}

static enum status file_load(struct replay *replay, struct open_file *file, struct error *err)
{
    if (file->blocks != NULL)
        return OK;
    file_unload(file);
    TRY(parquet_blob_open(replay->blobs, file->id, &file->reader, err));
    TRY(block_index_read(parquet_footer_value(file->reader.parquet, BLOCK_INDEX_KEY), &file->index,
                         err));
    file->blocks = mem_zeroed(file->index.count * sizeof *file->blocks);
    return OK;
}

static enum status rebuild_block(struct open_file *file, const struct block *block,
                                 struct rebuilt *out, struct error *err)
{
    OWNED(columns_free) struct columns columns = {0};
    TRY(parquet_read(file->reader.parquet, block->first_row, block->rows, &columns, err));
    buf_reserve(&out->records.bytes, (size_t)block->bytes + KIB);
    uint64_t checksum;
    if (rebuild_rows(&columns, (size_t)block->rows, &out->records, &checksum) &&
        checksum == block->checksum)
        return OK;
    rebuilt_free(out);
    return error_set(err, ERR_CORRUPT, "rows from %" PRId64 " of blob %s fail their checksum",
                     block->first_row, uuid_format(file->id).text);
}

struct serving {
    int32_t partition;
    struct stream_read wanted; /* its offset moves on */
    int64_t last_offset;
    struct batch_writer writer;
    size_t start;
    bool full;
};

static size_t first_wanted_row(const struct rebuilt *block, const struct serving *serving)
{
    size_t low = 0;
    for (size_t high = block->records.rows.count; low < high;) {
        const struct row *row = &block->records.rows.items[(low + high) / 2];
        if (row->partition < serving->partition ||
            (row->partition == serving->partition && row->offset < serving->wanted.offset))
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

/* After compaction, the file's next row need not be the stream's next record. */
static void note_offset(struct reading *reading, const struct serving *serving)
{
    const struct row *row = &reading->file->blocks[reading->block].records.rows.items[reading->row];
    bool is_wanted = row->partition == serving->partition && row->offset <= serving->last_offset;
    reading->offset = is_wanted ? row->offset : FINISHED;
}

/* Finds the file's first row from the wanted offset on. */
static enum status seek(struct replay *replay, struct reading *reading,
                        const struct serving *serving, struct error *err)
{
    struct open_file *file = reading->file;
    TRY(file_load(replay, file, err));
    reading->offset = FINISHED;
    reading->block = block_index_find(&file->index, serving->partition, serving->wanted.offset);
    if (reading->block == file->index.count)
        return OK;
    struct rebuilt *block = &file->blocks[reading->block];
    if (block->records.rows.count == 0) {
        TRY(rebuild_block(file, &file->index.items[reading->block], block, err));
        reading->added_bytes += rebuilt_bytes(block);
    }
    block->used_at = ++replay->turn;
    reading->row = first_wanted_row(block, serving);
    if (reading->row == block->records.rows.count)
        return error_set(err, ERR_CORRUPT, "blob %s has a block that ends before it should",
                         uuid_format(file->id).text);
    note_offset(reading, serving);
    return OK;
}

/* Returns whether there was room for it. */
static bool serve_row(struct rebuilt *block, const struct row *row, struct serving *serving)
{
    struct batch_writer *writer = &serving->writer;
    struct record record = row_record(row, &block->records.bytes);
    size_t served = writer->out->size - serving->start;
    size_t size = BATCH_HEADER_BYTES + RECORD_OVERHEAD_BYTES + record.key.size + record.value.size +
                  record.headers.size;
    serving->full =
        served + size > serving->wanted.max_bytes && (served > 0 || !serving->wanted.at_least_one);
    if (serving->full)
        return false;
    batch_writer_add(writer, &record);
    if (writer->out->size - writer->start >= BATCH_TARGET_BYTES)
        batch_writer_flush(writer);
    serving->wanted.offset = row->offset + 1;
    block->rows_served++;
    return true;
}

/* No other file can have a row before one that follows the last without a gap. */
static struct reading *pick_next(const struct readings *readings, struct reading *last,
                                 const struct serving *serving)
{
    if (last->offset == serving->wanted.offset)
        return last;
    vec_each(reading, readings)
        last = reading->offset < last->offset ? reading : last;
    return last;
}

static enum status serve_files(struct replay *replay, const struct readings *readings,
                               struct serving *serving, struct error *err)
{
    vec_each(reading, readings)
        TRY(seek(replay, reading, serving, err));
    for (struct reading *next = readings->items; next != NULL;) {
        next = pick_next(readings, next, serving);
        if (next->offset == FINISHED)
            break;
        struct rebuilt *block = &next->file->blocks[next->block];
        if (next->offset < serving->wanted.offset)
            return error_set(err, ERR_CORRUPT, "held files repeat offset %" PRId64, next->offset);
        if (!serve_row(block, &block->records.rows.items[next->row], serving) ||
            serving->wanted.offset > serving->last_offset)
            break;
        if (++next->row < block->records.rows.count)
            note_offset(next, serving);
        else
            TRY(seek(replay, next, serving, err));
    }
    return OK;
}

static enum status replay_read(struct held_reader *reader, const struct hold *hold,
                               int32_t partition, int32_t epoch, struct stream_read wanted,
                               struct buf *out, struct error *err)
{
    struct replay *replay = CONTAINER_OF(reader, struct replay, reader);
    if (!wanted.at_least_one && wanted.max_bytes <= BATCH_HEADER_BYTES + RECORD_OVERHEAD_BYTES)
        return OK;
    struct serving serving = {partition, wanted, hold->last_offset, {out, epoch}, out->size};
    serving.writer.log_append_time = wanted.log_append_time;
    buf_reserve(out, MIN(wanted.max_bytes, MIB));
    OWNED(vec_free) struct readings readings = {0};
    acquire_all(replay, hold, &readings);
    enum status status = serve_files(replay, &readings, &serving, err);
    release_all(replay, &readings);
    batch_writer_flush(&serving.writer);
    /* Markers and aborted records have no rows, but a consumer must get past their offsets. */
    bool has_room = out->size == serving.start ||
                    out->size - serving.start + BATCH_HEADER_BYTES <= wanted.max_bytes;
    if (status == OK && !serving.full && has_room && serving.wanted.offset <= hold->last_offset)
        batch_put_gap(out, serving.wanted.offset, hold->last_offset, epoch);
    metric_count(METRIC_REPLAYED_BYTES, out->size - serving.start);
    /* What was served before a failure is good, and the next read meets the failure first. */
    return out->size > serving.start ? OK : status;
}

struct held_reader *replay_new(struct blobs *blobs, size_t cache_bytes)
{
    struct replay *replay = mem_zeroed(sizeof *replay);
    replay->reader.read = replay_read;
    replay->blobs = blobs;
    replay->capacity_bytes = cache_bytes;
    pthread_mutex_init(&replay->lock, NULL);
    return &replay->reader;
}

void replay_trim(struct held_reader *reader)
{
    struct replay *replay = CONTAINER_OF(reader, struct replay, reader);
    LOCKED(&replay->lock);
    close_files(replay, OPEN_FILES_MAX, steady_ms() - IDLE_MS);
}

void replay_forget(struct held_reader *reader)
{
    struct replay *replay = CONTAINER_OF(reader, struct replay, reader);
    LOCKED(&replay->lock);
    close_files(replay, 0, INT64_MAX);
}

void replay_free(struct held_reader *reader)
{
    if (reader == NULL)
        return;
    struct replay *replay = CONTAINER_OF(reader, struct replay, reader);
    close_files(replay, 0, INT64_MAX);
    vec_free(&replay->files);
    free(replay);
}
