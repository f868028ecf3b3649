#include "store/plog.h"

#include "base/checksum.h"

#include <inttypes.h>

#define FILE_MAGIC "SLPL"
/* From this size an entry is read past the page cache. Smaller ones gain from its read-ahead. */
#define UNCACHED_READ_BYTES (128 * KIB)

enum {
    FORMAT_VERSION = 1,
    FLAG_STARTS_GROUP = 1,
    FLAG_ENDS_GROUP = 2,
    SIZE_AT = 0,
    PAYLOAD_CRC_AT = 4,
    FLAGS_AT = 8,
    HEADER_CRC_AT = 12,
};

struct entry {
    uint32_t flags;
    struct view payload;
};

static size_t block_ceiling(size_t size)
{
    return (size + DISK_BLOCK_BYTES - 1) & ~(DISK_BLOCK_BYTES - 1);
}

static void group_reserve(struct plog_group *group, size_t total)
{
    if (group->bytes != NULL && total <= group->capacity)
        return;
    group->capacity = block_ceiling(MAX(total, group->capacity * 2));
    uint8_t *bytes = mem_aligned(DISK_BLOCK_BYTES, group->capacity);
    if (group->bytes != NULL)
        memcpy(bytes, group->bytes, group->size);
    free(group->bytes);
    group->bytes = bytes;
}

struct extent plog_group_add(struct plog_group *group, struct view head, struct view body)
{
    struct extent entry = {0, (uint32_t)group->size, (uint32_t)(head.size + body.size)};
    group_reserve(group, group->size + PLOG_ENTRY_HEADER_BYTES + entry.size);
    uint8_t *header = group->bytes + group->size;
    if (head.size > 0)
        memcpy(header + PLOG_ENTRY_HEADER_BYTES, head.data, head.size);
    memcpy(header + PLOG_ENTRY_HEADER_BYTES + head.size, body.data, body.size);
    store_u32(header + SIZE_AT, entry.size);
    store_u32(header + PAYLOAD_CRC_AT, crc32c(crc32c(0, head), body));
    group->size += PLOG_ENTRY_HEADER_BYTES + entry.size;
    return entry;
}

struct view plog_group_payload(const struct plog_group *group, struct extent entry)
{
    return view_of(group->bytes + entry.position + PLOG_ENTRY_HEADER_BYTES, entry.size);
}

void plog_group_free(struct plog_group *group)
{
    free(group->bytes);
    *group = (struct plog_group){0};
}

static uint32_t header_crc(const uint8_t *header, uint64_t plog, uint64_t position)
{
    uint8_t place[16];
    store_u64(place, plog);
    store_u64(place + 8, position);
    return crc32c(crc32c(0, view_of(place, sizeof place)), view_of(header, HEADER_CRC_AT));
}

/* Completes the headers, now that the group's place is known, and pads it to whole blocks. */
static struct view place_group(struct plog_group *group, uint64_t plog, uint64_t position)
{
    for (size_t at = 0, next; at < group->size; at = next) {
        uint8_t *header = group->bytes + at;
        struct cursor in = cursor_of(view_of(header, 4));
        next = at + PLOG_ENTRY_HEADER_BYTES + cursor_u32(&in);
        store_u32(header + FLAGS_AT,
                  (at == 0 ? FLAG_STARTS_GROUP : 0) | (next == group->size ? FLAG_ENDS_GROUP : 0));
        store_u32(header + HEADER_CRC_AT, header_crc(header, plog, position + at));
    }
    memset(group->bytes + group->size, 0, block_ceiling(group->size) - group->size);
    return view_of(group->bytes, block_ceiling(group->size));
}

/* Checks the entry that `bytes` starts with. */
static bool parse_entry(struct view bytes, uint64_t plog, uint64_t position, struct entry *out)
{
    struct cursor in = cursor_of(bytes);
    uint32_t size = cursor_u32(&in);
    uint32_t payload_crc = cursor_u32(&in);
    out->flags = cursor_u32(&in);
    uint32_t crc = cursor_u32(&in);
    out->payload = cursor_bytes(&in, size);
    return !in.failed && crc == header_crc(bytes.data, plog, position) &&
           payload_crc == crc32c(0, out->payload);
}

static size_t position_after(size_t position, const struct entry *entry)
{
    position += PLOG_ENTRY_HEADER_BYTES + entry->payload.size;
    return entry->flags & FLAG_ENDS_GROUP ? block_ceiling(position) : position;
}

static enum status damaged(const struct pool *pool, uint64_t plog, size_t position,
                           struct error *err)
{
    return error_set(err, ERR_CORRUPT, "%s/%s: checksum mismatch at byte %zu", pool->disk->name,
                     disk_name(PLOG_FILES, plog).text, position);
}

static enum status start_file(struct plog_writer *writer, struct error *err)
{
    TRY(disk_open(writer->pool->disk, disk_name(PLOG_FILES, writer->info.id).text,
                  DISK_CREATE_ALIGNED, &writer->file, err));
    OWNED(buf_free) struct buf label = {0};
    buf_put_u8(&label, FORMAT_VERSION);
    buf_put_u8(&label, writer->info.kind);
    buf_put_u64(&label, writer->info.id);
    OWNED(plog_group_free) struct plog_group group = {0};
    plog_group_add(&group, view_text(FILE_MAGIC), buf_view(&label));
    TRY(plog_write(writer, &group, &(uint32_t){0}, err));
    TRY(plog_sync(writer, err));
    writer->info.state = PLOG_OPEN;
    return pool_update(writer->pool, &writer->info, err);
}

enum status plog_create(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                        struct error *err)
{
    *writer = (struct plog_writer){.pool = pool};
    TRY(pool_reserve(pool, kind, &writer->info, err));
    if (start_file(writer, err) == OK)
        return OK;
    /* If this fails too, the next start removes it. */
    struct error ignored;
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    (void)!pool_remove(pool, writer->info, &batch, &ignored);
    plog_abandon(writer);
    return err->code;
}

enum status plog_write(struct plog_writer *writer, struct plog_group *group, uint32_t *position,
                       struct error *err)
{
    ASSERT(!writer->failed && group->size > 0 && writer->file->size + group->size < UINT32_MAX);
    *position = (uint32_t)writer->file->size;
    writer->failed =
        disk_append(writer->file, place_group(group, writer->info.id, *position), err) != OK;
    return writer->failed ? err->code : OK;
}

enum status plog_sync(struct plog_writer *writer, struct error *err)
{
    ASSERT(!writer->failed);
    writer->failed = disk_sync(writer->file, err) != OK;
    if (writer->failed)
        return err->code;
    writer->info.size = writer->file->size;
    return OK;
}

bool plog_is_spent(const struct plog_writer *writer)
{
    return writer->file != NULL &&
           (writer->failed || writer->file->size >= writer->pool->plog_size_bytes);
}

enum status plog_seal(struct plog_writer *writer, struct error *err)
{
    if (writer->file == NULL)
        return OK;
    /* A seal of unknown outcome may stand, so nothing more can be written in any case. */
    writer->failed = true;
    writer->info.state = PLOG_SEALED;
    TRY(pool_update(writer->pool, &writer->info, err));
    plog_abandon(writer);
    return OK;
}

void plog_abandon(struct plog_writer *writer)
{
    disk_close(&writer->file);
    *writer = (struct plog_writer){0};
}

static void close_files(struct plog_reader *reader)
{
    for (size_t i = 0; i < COUNT_OF(reader->files); i++)
        disk_close(&reader->files[i]);
}

/* Reads at least [from, to), and points `out` at that range. */
static enum status read_range(struct plog_reader *reader, uint64_t plog, size_t from, size_t to,
                              struct view *out, struct error *err)
{
    if (reader->plog != plog)
        close_files(reader);
    reader->plog = plog;
    bool uncached = to - from >= UNCACHED_READ_BYTES;
    struct disk_file **file = &reader->files[uncached];
    if (*file == NULL)
        TRY(disk_open(reader->pool->disk, disk_name(PLOG_FILES, plog).text,
                      uncached ? DISK_READ_ALIGNED : DISK_READ, file, err));
    size_t start = uncached ? from & ~(DISK_BLOCK_BYTES - 1) : from;
    size_t size = (uncached ? block_ceiling(to) : to) - start;
    group_reserve(&reader->scratch, MAX(size, 1));
    *out = view_of(reader->scratch.bytes + (from - start), to - from);
    return disk_read(*file, start, &(struct iovec){reader->scratch.bytes, size}, 1, err);
}

enum status plog_read(struct plog_reader *reader, struct extent entry, struct view *payload,
                      struct error *err)
{
    size_t end = (size_t)entry.position + PLOG_ENTRY_HEADER_BYTES + entry.size;
    struct view bytes;
    TRY(read_range(reader, entry.plog, entry.position, end, &bytes, err));
    struct entry found;
    if (!parse_entry(bytes, entry.plog, entry.position, &found) || found.payload.size != entry.size)
        return damaged(reader->pool, entry.plog, entry.position, err);
    *payload = found.payload;
    return OK;
}

bool plog_reader_yield(struct plog_reader *reader, struct view part, struct buf *out)
{
    struct plog_group *scratch = &reader->scratch;
    size_t start = (uintptr_t)part.data - (uintptr_t)scratch->bytes;
    if (out->size > 0 || part.size < UNCACHED_READ_BYTES || start >= scratch->capacity)
        return false;
    buf_free(out);
    *out = (struct buf){scratch->bytes, start + part.size, scratch->capacity};
    *scratch = (struct plog_group){0};
    return true;
}

void plog_reader_free(struct plog_reader *reader)
{
    close_files(reader);
    plog_group_free(&reader->scratch);
}

enum status plog_scan(struct pool *pool, const struct plog_info *info, uint64_t from,
                      plog_visit *visit, void *context, struct error *err)
{
    from = MAX(from, PLOG_FIRST_POSITION);
    if (from >= info->size)
        return OK;
    OWNED(plog_reader_free) struct plog_reader reader = {.pool = pool};
    struct view bytes;
    TRY(read_range(&reader, info->id, from, info->size, &bytes, err));
    struct entry entry;
    for (size_t at = from; at < info->size; at = position_after(at, &entry)) {
        if (!parse_entry(view_from(bytes, at - from), info->id, at, &entry))
            return damaged(pool, info->id, at, err);
        struct extent extent = {info->id, (uint32_t)at, (uint32_t)entry.payload.size};
        TRY(visit(context, extent, entry.payload, err));
    }
    return OK;
}

/* Where the last whole group ends. Damage before another group is rot, not a torn write. */
static enum status find_end(struct pool *pool, struct plog_info *info, struct view bytes,
                            struct error *err)
{
    struct entry entry;
    size_t at = info->size = 0;
    while (at < bytes.size && parse_entry(view_from(bytes, at), info->id, at, &entry)) {
        at = position_after(at, &entry);
        if (entry.flags & FLAG_ENDS_GROUP)
            info->size = at;
    }
    for (size_t later = block_ceiling(at + 1); later < bytes.size; later += DISK_BLOCK_BYTES)
        if (parse_entry(view_from(bytes, later), info->id, later, &entry) &&
            (entry.flags & FLAG_STARTS_GROUP))
            return damaged(pool, info->id, at, err);
    return info->size > 0 ? OK : damaged(pool, info->id, 0, err);
}

enum status plog_measure(struct pool *pool, struct plog_info *info, struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    TRY(disk_open(pool->disk, disk_name(PLOG_FILES, info->id).text, DISK_READ, &file, err));
    TRY(disk_sync(file, err));
    info->size = file->size & ~(DISK_BLOCK_BYTES - 1);
    /* In the other kinds only what metadata points at counts, and that was synced first. */
    if (info->kind != PLOG_LOG)
        return OK;
    OWNED(plog_reader_free) struct plog_reader reader = {.pool = pool};
    struct view bytes;
    TRY(read_range(&reader, info->id, 0, info->size, &bytes, err));
    return find_end(pool, info, bytes, err);
}
