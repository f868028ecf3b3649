#include "meta/journal.h"

#include "base/checksum.h"
#include "base/cursor.h"

#include <inttypes.h>

#define JOURNAL_FILES "journal"
#define CHECKPOINT_FILES "checkpoint"
#define RECORD_MAGIC "SLMJ"

enum {
    FORMAT_VERSION = 1,
    HEADER_BYTES = 30,
};

enum record_type {
    RECORD_OPEN = 1, /* starts a journal file; its number is that of the commit to come */
    RECORD_COMMIT = 2,
    RECORD_STATE = 3, /* a part of a checkpoint */
    RECORD_END = 4,   /* ends a checkpoint; its number is that of the commit to come */
};

struct record {
    uint8_t version;
    uint8_t type;
    uint64_t number;
    struct view payload;
};

struct journal {
    struct disk *disk;
    struct disk_file *file; /* NULL until the first append, and after a failure */
    uint64_t file_number;
    uint64_t next_commit;
    uint64_t backlog_bytes;
};

struct checkpoint {
    struct disk *disk;
    struct disk_file *file;
    uint64_t file_number;
    uint64_t next_commit;
    uint64_t parts;
};

struct replay {
    struct journal *journal;
    journal_apply *apply;
    void *context;
};

static enum status write_record(struct disk_file *file, enum record_type type, uint64_t number,
                                struct view payload, struct error *err)
{
    OWNED(buf_free) struct buf out = {0};
    buf_put_text(&out, RECORD_MAGIC);
    buf_put_u32(&out, 0);
    buf_put_u8(&out, FORMAT_VERSION);
    buf_put_u8(&out, type);
    buf_put_u64(&out, number);
    buf_put_u64(&out, file->size); /* so that a record quoted inside a value is not taken for one */
    buf_put_u32(&out, (uint32_t)payload.size);
    buf_put_view(&out, payload);
    store_u32(out.data + 4, crc32c(0, view_from(buf_view(&out), 8)));
    return disk_append(file, buf_view(&out), err);
}

/* Reads the record at `*position` and moves past it, if a whole one is there. */
static bool read_record(struct view file, size_t *position, struct record *out)
{
    struct cursor in = cursor_of(view_from(file, *position));
    if (!view_is(cursor_bytes(&in, 4), RECORD_MAGIC))
        return false;
    uint32_t crc = cursor_u32(&in);
    const uint8_t *covered = in.at;
    out->version = cursor_u8(&in);
    out->type = cursor_u8(&in);
    out->number = cursor_u64(&in);
    uint64_t written_at = cursor_u64(&in);
    out->payload = cursor_bytes(&in, cursor_u32(&in));
    if (in.failed || written_at != *position ||
        crc != crc32c(0, view_of(covered, (size_t)(in.at - covered))))
        return false;
    *position += HEADER_BYTES + out->payload.size;
    return true;
}

static bool has_record_after(struct view file, size_t position)
{
    struct record record;
    while (++position < file.size)
        if (file.data[position] == RECORD_MAGIC[0] && read_record(file, &position, &record))
            return true;
    return false;
}

/* Syncs what it reads: after a kill, bytes can be visible that a power cut would still take. */
static enum status load_file(struct disk *disk, struct disk_name name, struct buf *out,
                             struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    TRY(disk_open(disk, name.text, DISK_READ, &file, err));
    TRY(disk_sync(file, err));
    TRY(disk_load(file, out, err));
    struct record first;
    if (read_record(buf_view(out), &(size_t){0}, &first) && first.version != FORMAT_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "%s/%s has format version %u; this program reads %u",
                         disk->name, name.text, first.version, FORMAT_VERSION);
    return OK;
}

static enum status replay_checkpoint(struct replay *replay, uint64_t file_number, bool *whole,
                                     struct error *err)
{
    OWNED(buf_free) struct buf file = {0};
    TRY(load_file(replay->journal->disk, disk_name(CHECKPOINT_FILES, file_number), &file, err));
    struct record record;
    *whole = false;
    for (size_t at = 0; !*whole && read_record(buf_view(&file), &at, &record);)
        *whole = record.type == RECORD_END;
    if (!*whole)
        return OK;
    replay->journal->next_commit = record.number;
    for (size_t at = 0; read_record(buf_view(&file), &at, &record) && record.type == RECORD_STATE;)
        TRY(replay->apply(replay->context, record.payload, err));
    return OK;
}

struct loaded_file {
    uint64_t number;
    struct buf bytes;
    uint64_t first_commit; /* 0 if the file never got its first record */
};

struct loaded_files {
    struct loaded_file *items;
    size_t count;
    size_t capacity;
};

static void loaded_files_free(struct loaded_files *files)
{
    vec_each(file, files)
        buf_free(&file->bytes);
    vec_free(files);
}

/* Applies the file's commits that come before `void_from`. */
static enum status replay_file(struct replay *replay, const struct loaded_file *file,
                               uint64_t void_from, struct error *err)
{
    struct journal *journal = replay->journal;
    struct view bytes = buf_view(&file->bytes);
    size_t at = 0;
    for (struct record record; read_record(bytes, &at, &record);) {
        if (record.number >= void_from && record.type == RECORD_COMMIT)
            return OK;
        if (record.number != journal->next_commit)
            return error_set(err, ERR_CORRUPT, "commit %" PRIu64 " is missing or damaged",
                             journal->next_commit);
        if (record.type != RECORD_COMMIT)
            continue;
        TRY(replay->apply(replay->context, record.payload, err));
        journal->next_commit++;
        journal->backlog_bytes += HEADER_BYTES + record.payload.size;
    }
    if (has_record_after(bytes, at))
        return error_set(err, ERR_CORRUPT, "%s is damaged at byte %zu",
                         disk_name(JOURNAL_FILES, file->number).text, at);
    return OK;
}

static enum status replay_files(struct replay *replay, uint64_t from_file, struct error *err)
{
    struct journal *journal = replay->journal;
    OWNED(vec_free) struct disk_numbers numbers = {0};
    OWNED(loaded_files_free) struct loaded_files files = {0};
    TRY(disk_list(journal->disk, JOURNAL_FILES, &numbers, err));
    vec_each(number, &numbers) {
        journal->file_number = MAX(journal->file_number, *number);
        if (*number < from_file)
            continue;
        vec_push(&files, (struct loaded_file){.number = *number});
        struct loaded_file *file = vec_last(&files);
        TRY(load_file(journal->disk, disk_name(JOURNAL_FILES, *number), &file->bytes, err));
        struct record first;
        if (read_record(buf_view(&file->bytes), &(size_t){0}, &first))
            file->first_commit = first.number;
    }
    if (from_file > 0 && (files.count == 0 || files.items[0].number != from_file))
        return error_set(err, ERR_CORRUPT, "%s is missing",
                         disk_name(JOURNAL_FILES, from_file).text);
    for (size_t i = 0; i < files.count; i++) {
        uint64_t void_from = UINT64_MAX;
        for (size_t later = i + 1; later < files.count && void_from == UINT64_MAX; later++)
            if (files.items[later].first_commit != 0)
                void_from = files.items[later].first_commit;
        TRY(replay_file(replay, &files.items[i], void_from, err));
    }
    return OK;
}

static enum status replay_all(struct replay *replay, struct error *err)
{
    OWNED(vec_free) struct disk_numbers checkpoints = {0};
    TRY(disk_list(replay->journal->disk, CHECKPOINT_FILES, &checkpoints, err));
    for (size_t i = checkpoints.count; i-- > 0;) {
        bool whole;
        TRY(replay_checkpoint(replay, checkpoints.items[i], &whole, err));
        if (whole)
            return replay_files(replay, checkpoints.items[i], err);
    }
    return replay_files(replay, 0, err);
}

enum status journal_open(struct disk *disk, journal_apply *apply, void *context,
                         struct journal **out, struct error *err)
{
    struct journal journal = {.disk = disk, .next_commit = 1};
    if (replay_all(&(struct replay){&journal, apply, context}, err) != OK)
        return error_prefix(err, "read the metadata journal in %s", disk->name);
    *out = mem_zeroed(sizeof journal);
    **out = journal;
    return OK;
}

void journal_close(struct journal *journal)
{
    if (journal != NULL)
        disk_close(&journal->file);
    free(journal);
}

static enum status write_durably(struct journal *journal, enum record_type type,
                                 struct view payload, struct error *err)
{
    if (write_record(journal->file, type, journal->next_commit, payload, err) == OK &&
        disk_sync(journal->file, err) == OK)
        return OK;
    disk_close(&journal->file);
    return err->code;
}

static enum status start_file(struct journal *journal, struct error *err)
{
    disk_close(&journal->file);
    struct disk_name name = disk_name(JOURNAL_FILES, ++journal->file_number);
    if (disk_open(journal->disk, name.text, DISK_CREATE, &journal->file, err) == OK &&
        write_durably(journal, RECORD_OPEN, view_text(""), err) == OK)
        return OK;
    /* A full disk must not fill with the empty files of each retry. */
    struct error ignored;
    if (disk_remove(journal->disk, name.text, &ignored) == OK)
        journal->file_number--;
    return err->code;
}

enum status journal_append(struct journal *journal, struct view record, struct error *err)
{
    if (journal->file == NULL)
        TRY(start_file(journal, err));
    if (write_durably(journal, RECORD_COMMIT, record, err) != OK) {
        struct error ignored;
        if (start_file(journal, &ignored) != OK)
            err->code = ERR_UNKNOWN_OUTCOME;
        return err->code;
    }
    journal->next_commit++;
    journal->backlog_bytes += HEADER_BYTES + record.size;
    return OK;
}

uint64_t journal_backlog_bytes(const struct journal *journal)
{
    return journal->backlog_bytes;
}

enum status checkpoint_begin(struct journal *journal, struct checkpoint **out, struct error *err)
{
    journal->backlog_bytes = 0;
    TRY(start_file(journal, err));
    struct checkpoint *checkpoint = *out = mem_zeroed(sizeof *checkpoint);
    checkpoint->disk = journal->disk;
    checkpoint->file_number = journal->file_number;
    checkpoint->next_commit = journal->next_commit;
    return disk_open(journal->disk, disk_name(CHECKPOINT_FILES, journal->file_number).text,
                     DISK_CREATE, &checkpoint->file, err);
}

enum status checkpoint_add(struct checkpoint *checkpoint, struct view record, struct error *err)
{
    return write_record(checkpoint->file, RECORD_STATE, checkpoint->parts++, record, err);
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

enum status checkpoint_finish(struct checkpoint *checkpoint, struct error *err)
{
    TRY(write_record(checkpoint->file, RECORD_END, checkpoint->next_commit, view_text(""), err));
    TRY(disk_sync(checkpoint->file, err));
    disk_close(&checkpoint->file);
    TRY(remove_before(checkpoint->disk, CHECKPOINT_FILES, checkpoint->file_number, err));
    return remove_before(checkpoint->disk, JOURNAL_FILES, checkpoint->file_number, err);
}

void checkpoint_free(struct checkpoint **checkpoint)
{
    struct checkpoint *ended = *checkpoint;
    if (ended != NULL && ended->file != NULL) {
        /* Recovery passes over an unfinished one, so this only returns its space sooner. */
        struct error ignored;
        disk_close(&ended->file);
        (void)!disk_remove(ended->disk, disk_name(CHECKPOINT_FILES, ended->file_number).text,
                           &ignored);
    }
    free(ended);
    *checkpoint = NULL;
}
