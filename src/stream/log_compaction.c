/* One pass of log compaction over a stream. It learns the latest offset of as many new keys as its
 * table holds, and then rewrites the log up to there, a run of slices at a time.
 *
 * 1. Records keep their offsets, timestamps and codec. Batches are merged, and have no producer.
 * 2. A tombstone goes only in a later pass than the one that removed its key's older records, so a
 *    crash between two runs brings no value back.
 */
#include "stream/log_compaction.h"

#include "stream/key_table.h"

#define RUN_BYTES (4 * MIB)
#define BATCH_TARGET_BYTES (128 * KIB)

enum {
    /* Each costs a pass when it is due. Further tombstones join the last, and wait longer. */
    MARKS_MAX = 8
};

struct pass {
    const struct pass_plan *plan;
    struct key_table keys;
    struct batch_reader reader;
    int64_t cleaned_before; /* by earlier passes */
    int64_t cleaned_to;     /* by this one */
    bool keeps_new_tombstones;
    enum status status;
    struct error *err;

    /* Of the run under way. */
    int64_t run_end;
    size_t run_bytes;
    bool changed;
    int64_t next_offset; /* where the next frame starts */
    int64_t arrival_ms;  /* of the last record in the writer */
    int64_t run_arrival_ms;
    struct buf batches;
    struct batch_writer writer;
    struct frame_refs frames;
};

static void pass_free(struct pass *pass)
{
    key_table_free(&pass->keys);
    batch_reader_free(&pass->reader);
    buf_free(&pass->batches);
    vec_free(&pass->frames);
}

static bool open_batch(struct pass *pass, struct view batch)
{
    if (*pass->plan->stopping)
        pass->status = error_set(pass->err, ERR_CONFLICT, "the server is stopping");
    else
        pass->status = batch_reader_open(&pass->reader, batch, pass->err);
    return pass->status == OK;
}

static bool close_batch(struct pass *pass)
{
    if (pass->reader.records.failed)
        pass->status = error_set(pass->err, ERR_CORRUPT, "a stored batch is malformed");
    return pass->status == OK;
}

static enum status scan(struct pass *pass, int64_t offset, int64_t end, batch_visit *visit)
{
    TRY(stream_scan_committed(pass->plan->stream, offset, end, visit, pass, pass->err));
    return pass->status;
}

static bool learn_keys(void *context, struct view batch, int64_t arrival_ms)
{
    (void)arrival_ms;
    struct pass *pass = context;
    if (!open_batch(pass, batch))
        return false;
    for (struct record record; batch_reader_next(&pass->reader, &record);) {
        if (record.offset < pass->cleaned_before || record.key.data == NULL)
            continue;
        if (!key_table_put(&pass->keys, record.key, record.offset)) {
            pass->cleaned_to = record.offset;
            return false;
        }
    }
    return close_batch(pass);
}

/* One without a key is from before the topic was compacted, and nothing replaces it. */
static bool keeps(struct pass *pass, const struct record *record)
{
    if (record->key.data == NULL || record->offset >= pass->cleaned_to)
        return true;
    if (key_table_get(&pass->keys, record->key) > record->offset)
        return false;
    if (record->value.data != NULL)
        return true;
    pass->keeps_new_tombstones |= record->offset >= pass->cleaned_before;
    return record->offset >= pass->plan->tombstones_before;
}

static void add_frame(struct pass *pass, size_t start, int64_t last_offset, int64_t max_timestamp,
                      int64_t arrival_ms)
{
    struct extent place = {0, (uint32_t)start, (uint32_t)(pass->batches.size - start)};
    vec_push(&pass->frames,
             (struct frame_ref){pass->next_offset, last_offset, max_timestamp, arrival_ms, place});
    pass->next_offset = last_offset + 1;
}

static void end_batch(struct pass *pass)
{
    struct batch_writer *writer = &pass->writer;
    if (writer->header.count == 0)
        return;
    batch_writer_flush(writer);
    add_frame(pass, writer->start, writer->header.last_offset, writer->header.max_timestamp,
              pass->arrival_ms);
}

static void write_record(struct pass *pass, const struct record *record, int64_t arrival_ms)
{
    struct batch_writer *writer = &pass->writer;
    enum codec codec = batch_codec(&pass->reader.header);
    bool log_append_time = pass->reader.header.attributes & BATCH_LOG_APPEND_TIME;
    int64_t span_ms = pass->plan->merge_span_ms;
    if (codec != writer->codec || log_append_time != writer->log_append_time ||
        arrival_ms / span_ms != pass->arrival_ms / span_ms || !batch_writer_fits(writer, record) ||
        pass->batches.size - writer->start + record->key.size + record->value.size +
                record->headers.size >
            RECORD_MAX_BYTES)
        end_batch(pass);
    writer->codec = codec;
    writer->log_append_time = log_append_time;
    pass->arrival_ms = arrival_ms;
    batch_writer_add(writer, record);
}

static bool rewrite_batch(void *context, struct view batch, int64_t arrival_ms)
{
    struct pass *pass = context;
    if (!open_batch(pass, batch))
        return false;
    const struct batch_header *header = &pass->reader.header;
    pass->changed |= header->count == 0 || (header->attributes & BATCH_TRANSACTIONAL);
    pass->run_arrival_ms = arrival_ms;
    /* Small batches are merged. A large one stays whole, or it might compress far worse. */
    if (pass->batches.size - pass->writer.start + cursor_left(&pass->reader.records) >
        BATCH_TARGET_BYTES)
        end_batch(pass);
    for (struct record record; batch_reader_next(&pass->reader, &record);) {
        if (keeps(pass, &record))
            write_record(pass, &record, arrival_ms);
        else
            pass->changed = true;
    }
    return close_batch(pass);
}

/* The last batch reaches to the end of the run, so that a consumer does too. */
static void end_run(struct pass *pass)
{
    struct batch_header *header = &pass->writer.header;
    if (header->count > 0 && pass->run_end - 1 - header->first_offset <= INT32_MAX)
        header->last_offset = pass->run_end - 1;
    end_batch(pass);
    if (pass->next_offset == pass->run_end)
        return;
    size_t start = pass->batches.size;
    batch_put_gap(&pass->batches, pass->next_offset, pass->run_end - 1, pass->writer.leader_epoch);
    add_frame(pass, start, pass->run_end - 1, NO_TIMESTAMP, pass->run_arrival_ms);
}

static bool extend_run(void *context, const struct slice *slice)
{
    struct pass *pass = context;
    pass->run_end = slice->last_offset + 1;
    pass->run_bytes += slice->bytes;
    return pass->run_bytes < RUN_BYTES && pass->run_end < pass->cleaned_to;
}

/* Moves `next_offset` past the run. */
static enum status rewrite_run(struct pass *pass, struct swaps *swaps)
{
    struct stream *stream = pass->plan->stream;
    pass->run_end = pass->next_offset;
    pass->run_bytes = pass->batches.size = pass->frames.count = 0;
    pass->changed = false;
    TRY(slices_scan(swaps->streams->meta, stream->id, pass->next_offset, extend_run, pass,
                    pass->err));
    if (pass->run_end == pass->next_offset)
        return error_set(pass->err, ERR_NOT_FOUND, "retention came first");
    TRY(scan(pass, pass->next_offset, pass->run_end, rewrite_batch));
    end_run(pass);
    if (!pass->changed)
        return OK;
    return swaps_add(swaps, stream, buf_view(&pass->batches), &pass->frames, pass->err);
}

static struct cleaning cleaning_after(const struct pass *pass, int64_t now_ms)
{
    struct cleaning after = {.cleaned_to = pass->cleaned_to};
    vec_each(mark, &pass->plan->stream->cleaning.marks)
        if (mark->offset > pass->plan->tombstones_before)
            vec_push(&after.marks, *mark);
    if (pass->keeps_new_tombstones) {
        after.marks.count = MIN(after.marks.count, MARKS_MAX - 1);
        vec_push(&after.marks, (struct tombstone_mark){pass->cleaned_to, now_ms});
    }
    return after;
}

enum status log_compaction_pass(const struct pass_plan *plan, struct swaps *swaps,
                                struct error *err)
{
    OWNED(pass_free) struct pass pass = {
        .plan = plan,
        .keys = {plan->keys_max},
        .cleaned_before = MAX(plan->stream->cleaning.cleaned_to, plan->first_offset),
        .cleaned_to = plan->end,
        .err = err,
        .next_offset = plan->first_offset,
    };
    pass.writer = (struct batch_writer){&pass.batches, stream_bounds(plan->stream).epoch};
    TRY(scan(&pass, pass.cleaned_before, plan->end, learn_keys));
    while (pass.next_offset < pass.cleaned_to)
        TRY(rewrite_run(&pass, swaps));
    struct cleaning after = cleaning_after(&pass, streams_now_ms(swaps->streams));
    vec_push(&swaps->passes, (struct finished_pass){plan->stream, after});
    return OK;
}
