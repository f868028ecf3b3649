#include "meta/journal_file.h"

#include "base/checksum.h"
#include "base/cursor.h"

#include <inttypes.h>

#define RECORD_MAGIC "SLMJ"
#define WINDOW_BYTES MIB

enum {
    FORMAT_VERSION = 1,
    CRC_AT = 4,
    COVERED_AT = 8,
};

enum status record_writer_create(struct record_writer *writer, struct members *members,
                                 struct disk_name name, uint64_t number, struct error *err)
{
    struct member_list disks;
    *writer = (struct record_writer){.files.members = members};
    TRY(members_choose_replicas(members, number % LOGICAL_SHARDS, CLAIM_METADATA, 0, &disks, err));
    for (size_t i = 0; i < disks.count; i++)
        file_set_add(&writer->files, disks.items[i], name);
    if (file_set_create(&writer->files, DISK_CREATE, err) == OK)
        return OK;
    file_set_discard(&writer->files);
    return err->code;
}

enum status record_write(struct record_writer *writer, enum record_type type, uint64_t number,
                         struct view payload, struct error *err)
{
    OWNED(buf_free) struct buf out = {0};
    buf_put_text(&out, RECORD_MAGIC);
    buf_put_u32(&out, 0);
    buf_put_u8(&out, FORMAT_VERSION);
    buf_put_u8(&out, type);
    buf_put_u64(&out, number);
    buf_put_u64(&out, writer->size); /* so that a record inside a value is not taken for one */
    buf_put_u32(&out, (uint32_t)payload.size);
    buf_put_view(&out, payload);
    store_u32(out.data + CRC_AT, crc32c(0, view_from(buf_view(&out), COVERED_AT)));
    writer->size += out.size;
    return file_set_append(&writer->files, buf_view(&out), err);
}

enum status record_reader_open(struct record_reader *reader, struct members *members,
                               struct disk_name name, struct error *err)
{
    *reader = (struct record_reader){name};
    enum status status = OK;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll) {
        struct replica_window replica = {*member};
        struct error failure;
        if ((*member)->tier != TIER_HOT || (*member)->health == MEMBER_MISSING)
            continue;
        if (disk_open(&(*member)->disk, name.text, DISK_READ, &replica.file, &failure) == OK) {
            /* One that cannot be synced is still worth reading, to be copied. */
            replica.lacking = disk_sync(replica.file, &failure) != OK;
            vec_push(&reader->replicas, replica);
        } else if (failure.code != ERR_NOT_FOUND) {
            status = error_keep_first(status, failure.code, &failure, err);
        }
    }
    return reader->replicas.count > 0 ? OK : status;
}

/* Null if the replica does not have these bytes. */
static struct view fetch(struct replica_window *replica, uint64_t position, uint64_t size)
{
    if (position > replica->file->size || size > replica->file->size - position)
        return (struct view){0};
    if (position < replica->start || position + size > replica->start + replica->bytes.size) {
        struct error err;
        size_t wanted = MIN(MAX(size, WINDOW_BYTES), replica->file->size - position);
        replica->start = position;
        replica->bytes.size = 0;
        struct iovec part = {buf_reserve(&replica->bytes, wanted), wanted};
        if (disk_read(replica->file, position, &part, 1, &err) != OK) {
            part.iov_len = size;
            if (disk_read(replica->file, position, &part, 1, &replica->failure) != OK)
                return (struct view){0};
        }
        replica->bytes.size = part.iov_len;
    }
    return view_of(replica->bytes.data + (position - replica->start), size);
}

/* Null unless a whole record is there. */
static struct view record_at(struct replica_window *replica, uint64_t position,
                             struct journal_record *out)
{
    struct cursor in = cursor_of(fetch(replica, position, RECORD_HEADER_BYTES));
    if (!view_is(cursor_bytes(&in, 4), RECORD_MAGIC))
        return (struct view){0};
    uint32_t crc = cursor_u32(&in);
    out->version = cursor_u8(&in);
    out->type = cursor_u8(&in);
    out->number = cursor_u64(&in);
    if (cursor_u64(&in) != position)
        return (struct view){0};
    struct view whole = fetch(replica, position, RECORD_HEADER_BYTES + (uint64_t)cursor_u32(&in));
    if (whole.data == NULL || whole.size > INT_MAX ||
        crc != crc32c(0, view_from(whole, COVERED_AT)))
        return (struct view){0};
    out->payload = view_from(whole, RECORD_HEADER_BYTES);
    return whole;
}

enum status record_read(struct record_reader *reader, struct journal_record *out, struct error *err)
{
    const struct replica_window *source = NULL;
    struct view found = {0};
    bool has[MEMBERS_MAX];
    size_t unread = 0;
    for (size_t i = 0; i < reader->replicas.count; i++) {
        struct replica_window *replica = &reader->replicas.items[i];
        replica->failure.code = OK;
        struct view bytes =
            record_at(replica, reader->position, source ? &(struct journal_record){0} : out);
        has[i] = bytes.data != NULL;
        unread += replica->failure.code != OK;
        if (has[i] && source != NULL && !view_equal(bytes, found))
            return error_set(err, ERR_CORRUPT,
                             "%s and %s have each been used without the other; take one away",
                             source->member->path, replica->member->path);
        if (has[i] && source == NULL) {
            source = replica;
            found = bytes;
        }
    }
    /* That no replica can be read there does not show that the file ends. */
    if (unread > 0 && unread == reader->replicas.count)
        return error_set(err, ERR_IO, "%s", reader->replicas.items[0].failure.message);
    if (source == NULL)
        return error_set(err, ERR_NOT_FOUND, "%s ends at byte %" PRIu64, reader->name.text,
                         reader->position);
    if (out->version != FORMAT_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "%s/%s has format version %u; this program reads %u",
                         source->member->path, reader->name.text, out->version, FORMAT_VERSION);
    for (size_t i = 0; i < reader->replicas.count; i++)
        reader->replicas.items[i].lacking |= !has[i];
    reader->position += found.size;
    return OK;
}

bool record_reader_has_more(struct record_reader *reader)
{
    struct journal_record record;
    vec_each(replica, &reader->replicas)
        for (uint64_t at = reader->position + 1; at < replica->file->size; at++)
            if (record_at(replica, at, &record).data != NULL)
                return true;
    return false;
}

struct member_list record_reader_holders(const struct record_reader *reader)
{
    struct member_list holders = {0};
    vec_each(replica, &reader->replicas)
        if (!replica->lacking && replica->member->health == MEMBER_UP && holders.count < PIECES_MAX)
            holders.items[holders.count++] = replica->member;
    return holders;
}

void record_reader_free(struct record_reader *reader)
{
    vec_each(replica, &reader->replicas) {
        disk_close(&replica->file);
        buf_free(&replica->bytes);
    }
    vec_free(&reader->replicas);
}
