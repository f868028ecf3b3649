#include "meta/journal.h"

#include "disk/folder.h"
#include "meta/journal_replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct journal {
    struct members *members;
    const char *mark_path;
    struct record_writer writer;
    bool writable;
    struct file_set abandoned; /* got no good first record, but must be outranked before it goes */
    uint64_t file_number;
    uint64_t next_commit;
    uint64_t backlog_bytes;
    uint64_t checkpoint_bytes; /* of the last one */
    struct needed_files needed;
};

struct checkpoint {
    struct record_writer writer;
    uint64_t file_number;
    uint64_t next_commit;
    uint64_t parts;
    bool finished;
};

/* It is a link, as that is made whole or not at all. Losing it only loses the check. */
static void write_mark(const struct journal *journal)
{
    if (journal->mark_path == NULL)
        return;
    char mark[48];
    snprintf(mark, sizeof mark, "%" PRIx64 ":%" PRIx64, members_pool_id(journal->members),
             journal->file_number);
    unlink(journal->mark_path);
    if (symlink(mark, journal->mark_path) == 0)
        (void)!folder_sync_parent(journal->mark_path, &(struct error){0});
}

static enum status check_mark(struct members *members, const char *path, uint64_t newest_file,
                              struct error *err)
{
    char mark[48] = "";
    char *rest;
    if (path == NULL || readlink(path, mark, sizeof mark - 1) < 0 ||
        strtoull(mark, &rest, 16) != members_pool_id(members) || *rest != ':' ||
        strtoull(rest + 1, NULL, 16) <= newest_file)
        return OK;
    return error_set(err, ERR_CORRUPT,
                     "the disks that are there are out of date; bring back the others, or remove "
                     "%s to go back in time",
                     path);
}

static enum status write_durably(struct journal *journal, enum record_type type,
                                 struct view payload, struct error *err)
{
    journal->writable =
        record_write(&journal->writer, type, journal->next_commit, payload, err) == OK &&
        file_set_sync(&journal->writer.files, err) == OK;
    return journal->writable ? OK : err->code;
}

static enum status try_new_file(struct journal *journal, struct view carried, struct error *err)
{
    journal->writable = false;
    file_set_close(&journal->writer.files);
    uint64_t number = ++journal->file_number;
    TRY(record_writer_create(&journal->writer, journal->members, disk_name(JOURNAL_FILES, number),
                             number, err));
    file_set_discard(&journal->abandoned);
    if (write_durably(journal, RECORD_OPEN, carried, err) != OK) {
        file_set_close(&journal->writer.files);
        journal->abandoned = journal->writer.files;
        return err->code;
    }
    vec_push(&journal->needed, (struct needed_file){number, journal->writer.files.disks});
    write_mark(journal);
    return OK;
}

/* Whether a write that has just failed could go better now. */
static bool is_worth_retrying(struct journal *journal, size_t failures, const struct error *err)
{
    if (err->code == ERR_FULL && members_drop_ballast(journal->members))
        return true;
    return members_has_alternative(journal->members, failures, err->code);
}

static enum status start_file(struct journal *journal, struct view carried, struct error *err)
{
    for (size_t failures = 1; try_new_file(journal, carried, err) != OK; failures++)
        if (!is_worth_retrying(journal, failures, err))
            return err->code;
    return OK;
}

static void expect_checkpoint(struct journal *journal, uint64_t bytes)
{
    journal->checkpoint_bytes = bytes;
    members_expect_metadata(journal->members, 2 * bytes);
}

enum status journal_open(struct members *members, const char *mark_path, journal_apply *apply,
                         void *context, struct journal **out, struct error *err)
{
    OWNED(replayed_free) struct replayed replayed = {0};
    if (journal_replay(members, apply, context, &replayed, err) != OK ||
        check_mark(members, mark_path, replayed.newest_opened, err) != OK)
        return error_prefix(err, "read the metadata journal");
    struct journal *journal = *out = mem_zeroed(sizeof *journal);
    *journal = (struct journal){members,
                                mark_path,
                                .file_number = replayed.newest_file,
                                .next_commit = replayed.next_commit,
                                .backlog_bytes = replayed.backlog_bytes,
                                .needed = replayed.needed};
    replayed.needed = (struct needed_files){0};
    expect_checkpoint(journal, replayed.checkpoint_bytes);
    /* With no journal at all, the store above must first see that there is no data either. */
    if (replayed.newest_opened == 0)
        return OK;
    if (start_file(journal, buf_view(&replayed.last_commit), err) != OK)
        return error_prefix(err, "write the metadata journal");
    return OK;
}

void journal_close(struct journal *journal)
{
    if (journal != NULL) {
        file_set_close(&journal->writer.files);
        vec_free(&journal->needed);
    }
    free(journal);
}

static bool is_on_sound_disks(const struct journal *journal)
{
    const struct member_list *disks = &journal->writer.files.disks;
    return member_list_count_sound(disks) == disks->count ||
           !members_could_do_better(journal->members, disks);
}

enum status journal_append(struct journal *journal, struct view record, struct error *err)
{
    IO_CLASS(IO_APPEND);
    if (!journal->writable || !is_on_sound_disks(journal))
        TRY(start_file(journal, view_text(""), err));
    for (size_t failures = 1; write_durably(journal, RECORD_COMMIT, record, err) != OK;
         failures++) {
        bool retry = is_worth_retrying(journal, failures, err);
        if (start_file(journal, view_text(""), &(struct error){0}) != OK)
            return err->code = ERR_UNKNOWN_OUTCOME;
        if (!retry)
            return err->code;
    }
    journal->next_commit++;
    journal->backlog_bytes += RECORD_HEADER_BYTES + record.size;
    return OK;
}

void journal_retract(struct journal *journal)
{
    journal->next_commit--;
    journal->writable = false;
}

uint64_t journal_backlog_bytes(const struct journal *journal)
{
    return journal->backlog_bytes;
}

void journal_survey(const struct journal *journal, struct meta_survey *out)
{
    out->spare_replicas = members_redundancy(journal->members, TIER_HOT).spare;
    vec_each(file, &journal->needed) {
        int there = 0;
        for (size_t i = 0; i < file->holders.count; i++) {
            there += file->holders.items[i]->health == MEMBER_UP;
            vec_push(&out->disk_ids, file->holders.items[i]->id);
        }
        out->spare_replicas = MIN(out->spare_replicas, there - 1);
        out->could_do_better |= members_could_do_better(journal->members, &file->holders);
    }
}

/* Each attempt leaves a journal file behind, and would use up the room that deletes need. */
static enum status check_room(const struct journal *journal, struct error *err)
{
    struct member_list disks;
    TRY(members_choose_replicas(journal->members, (journal->file_number + 1) % LOGICAL_SHARDS,
                                CLAIM_METADATA, 0, &disks, err));
    for (size_t i = 0; i < disks.count; i++)
        if (member_free_bytes(disks.items[i]) < journal->checkpoint_bytes + 4 * DISK_BLOCK_BYTES)
            return error_set(err, ERR_FULL, "disk %s has no room for a checkpoint",
                             disks.items[i]->path);
    return OK;
}

enum status checkpoint_begin(struct journal *journal, struct checkpoint **out, struct error *err)
{
    IO_CLASS(IO_APPEND);
    TRY(check_room(journal, err));
    journal->backlog_bytes = 0;
    TRY(start_file(journal, view_text(""), err));
    struct checkpoint *checkpoint = *out = mem_zeroed(sizeof *checkpoint);
    checkpoint->file_number = journal->file_number;
    checkpoint->next_commit = journal->next_commit;
    TRY(record_writer_create(&checkpoint->writer, journal->members,
                             disk_name(CHECKPOINT_FILES, journal->file_number),
                             journal->file_number, err));
    vec_push(&journal->needed,
             (struct needed_file){checkpoint->file_number, checkpoint->writer.files.disks});
    return OK;
}

enum status checkpoint_add(struct checkpoint *checkpoint, struct view record, struct error *err)
{
    return record_write(&checkpoint->writer, RECORD_STATE, checkpoint->parts++, record, err);
}

enum status checkpoint_finish(struct checkpoint *checkpoint, struct error *err)
{
    TRY(record_write(&checkpoint->writer, RECORD_END, checkpoint->next_commit, view_text(""), err));
    TRY(file_set_sync(&checkpoint->writer.files, err));
    checkpoint->finished = true;
    return OK;
}

void checkpoint_adopt(struct journal *journal, const struct checkpoint *checkpoint)
{
    size_t kept = 0;
    vec_each(file, &journal->needed)
        if (file->number >= checkpoint->file_number)
            journal->needed.items[kept++] = *file;
    journal->needed.count = kept;
    expect_checkpoint(journal, checkpoint->writer.size);
}

static enum status remove_before(struct disk *disk, const char *kind, uint64_t kept,
                                 struct error *err)
{
    OWNED(vec_free) struct disk_numbers numbers = {0};
    TRY(disk_list(disk, kind, &numbers, err));
    vec_each(number, &numbers)
        if (*number < kept)
            TRY(disk_remove(disk, disk_name(kind, *number).text, err));
    return OK;
}

enum status checkpoint_remove_older(const struct checkpoint *checkpoint, struct error *err)
{
    const char *const kinds[] = {CHECKPOINT_FILES, JOURNAL_FILES};
    enum status status = OK;
    struct error failure;
    struct member_roll roll = members_roll(checkpoint->writer.files.members);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        vec_each(member, &roll)
            if ((*member)->tier == TIER_HOT && (*member)->health == MEMBER_UP)
                status = error_keep_first(
                    status,
                    remove_before(&(*member)->disk, kinds[i], checkpoint->file_number, &failure),
                    &failure, err);
    return status;
}

void checkpoint_free(struct checkpoint **checkpoint)
{
    struct checkpoint *ended = *checkpoint;
    /* Recovery passes over an unfinished one, so removing it only returns its space sooner. */
    if (ended != NULL && !ended->finished)
        file_set_discard(&ended->writer.files);
    if (ended != NULL)
        file_set_close(&ended->writer.files);
    free(ended);
    *checkpoint = NULL;
}
