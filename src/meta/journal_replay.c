#include "meta/journal_replay.h"

#include <inttypes.h>

struct replay {
    struct members *members;
    journal_apply *apply;
    void *context;
    struct replayed *out;
};

/* A journal file, and the commits that it may supply. */
struct span {
    uint64_t file;
    uint64_t first;
    uint64_t limit;
    bool follows_checkpoint;
};

void replayed_free(struct replayed *replayed)
{
    buf_free(&replayed->last_commit);
    vec_free(&replayed->needed);
}

static enum status list_everywhere(struct members *members, const char *kind,
                                   struct disk_numbers *out, struct error *err)
{
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->tier == TIER_HOT && (*member)->health != MEMBER_MISSING)
            TRY(disk_list(&(*member)->disk, kind, out, err));
    size_t distinct = 0;
    vec_each(number, out)
        if (distinct == 0 || out->items[distinct - 1] != *number)
            out->items[distinct++] = *number;
    out->count = distinct;
    return OK;
}

/* ERR_NOT_FOUND if it was never finished, or is damaged on every disk. */
static enum status replay_checkpoint(struct replay *replay, uint64_t number, struct error *err)
{
    OWNED(record_reader_free) struct record_reader reader = {0};
    struct journal_record record;
    TRY(record_reader_open(&reader, replay->members, disk_name(CHECKPOINT_FILES, number), err));
    do
        TRY(record_read(&reader, &record, err));
    while (record.type != RECORD_END);
    replay->out->next_commit = record.number;
    replay->out->checkpoint_bytes = reader.position;
    vec_push(&replay->out->needed, (struct needed_file){number, record_reader_holders(&reader)});
    for (reader.position = 0; record_read(&reader, &record, err) == OK;) {
        if (record.type != RECORD_STATE)
            return OK;
        TRY(replay->apply(replay->context, record.payload, err));
    }
    return err->code = ERR_IO;
}

static enum status damaged(const struct record_reader *reader, struct error *err)
{
    return error_set(err, ERR_CORRUPT, "%s is damaged at byte %" PRIu64 " on every disk",
                     reader->name.text, reader->position);
}

/* Leaves `first` at 0 if the file never got its first record. */
static enum status find_first(struct replay *replay, struct span *span, struct error *err)
{
    OWNED(record_reader_free) struct record_reader reader = {0};
    struct journal_record record;
    TRY(record_reader_open(&reader, replay->members, disk_name(JOURNAL_FILES, span->file), err));
    enum status status = record_read(&reader, &record, err);
    if (status == ERR_NOT_FOUND)
        return span->limit == UINT64_MAX && record_reader_has_more(&reader) ? damaged(&reader, err)
                                                                            : OK;
    span->first = record.number - (record.payload.size > 0);
    return status;
}

static enum status take_commit(struct replay *replay, uint64_t number, struct view payload,
                               struct error *err)
{
    struct replayed *out = replay->out;
    if (number != out->next_commit)
        return error_set(err, ERR_CORRUPT, "commit %" PRIu64 " is missing or damaged",
                         out->next_commit);
    if (payload.size == 0)
        return OK;
    TRY(replay->apply(replay->context, payload, err));
    out->next_commit++;
    out->backlog_bytes += RECORD_HEADER_BYTES + payload.size;
    out->last_commit.size = 0;
    buf_put_view(&out->last_commit, payload);
    return OK;
}

static enum status replay_file(struct replay *replay, struct span span, struct error *err)
{
    OWNED(record_reader_free) struct record_reader reader = {0};
    uint64_t first = replay->out->next_commit;
    TRY(record_reader_open(&reader, replay->members, disk_name(JOURNAL_FILES, span.file), err));
    for (struct journal_record record;
         reader.position == 0 || replay->out->next_commit < span.limit;) {
        enum status status = record_read(&reader, &record, err);
        if (status == ERR_NOT_FOUND && record_reader_has_more(&reader))
            return damaged(&reader, err);
        if (status == ERR_NOT_FOUND)
            break;
        TRY(status);
        uint64_t number = record.type == RECORD_OPEN ? span.first : record.number;
        /* A checkpoint may cover the commit that a file repeats. */
        bool covered = record.type == RECORD_OPEN && record.number == replay->out->next_commit;
        if (number < span.limit && !covered)
            TRY(take_commit(replay, number, record.payload, err));
    }
    if (replay->out->next_commit > first || span.follows_checkpoint)
        vec_push(&replay->out->needed,
                 (struct needed_file){span.file, record_reader_holders(&reader)});
    return OK;
}

static enum status replay_files(struct replay *replay, uint64_t from_file, struct error *err)
{
    OWNED(vec_free) struct disk_numbers numbers = {0};
    OWNED(vec_free) VEC(struct span) newest_first = {0};
    TRY(list_everywhere(replay->members, JOURNAL_FILES, &numbers, err));
    replay->out->newest_file = numbers.count ? *vec_last(&numbers) : 0;
    uint64_t limit = UINT64_MAX;
    for (size_t i = numbers.count; i-- > 0;) {
        if (numbers.items[i] < from_file)
            break;
        struct span span = {numbers.items[i], 0, limit, numbers.items[i] == from_file};
        TRY(find_first(replay, &span, err));
        if (span.first == 0 || (span.first >= limit && !span.follows_checkpoint))
            continue;
        replay->out->newest_opened = MAX(replay->out->newest_opened, span.file);
        vec_push(&newest_first, span);
        limit = MIN(limit, span.first);
    }
    if (from_file > 0 && (newest_first.count == 0 || !vec_last(&newest_first)->follows_checkpoint))
        return error_set(err, ERR_CORRUPT, "%s is missing",
                         disk_name(JOURNAL_FILES, from_file).text);
    for (size_t i = newest_first.count; i-- > 0;)
        TRY(replay_file(replay, newest_first.items[i], err));
    return OK;
}

enum status journal_replay(struct members *members, journal_apply *apply, void *context,
                           struct replayed *out, struct error *err)
{
    *out = (struct replayed){.next_commit = 1};
    struct replay replay = {members, apply, context, out};
    OWNED(vec_free) struct disk_numbers checkpoints = {0};
    TRY(list_everywhere(members, CHECKPOINT_FILES, &checkpoints, err));
    for (size_t i = checkpoints.count; i-- > 0;) {
        enum status status = replay_checkpoint(&replay, checkpoints.items[i], err);
        if (status != ERR_NOT_FOUND)
            return status == OK ? replay_files(&replay, checkpoints.items[i], err) : status;
    }
    return replay_files(&replay, 0, err);
}
