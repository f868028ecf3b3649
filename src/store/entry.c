#include "store/entry.h"

#include "base/checksum.h"
#include "base/cursor.h"

enum {
    FLAG_STARTS_GROUP = 1,
    FLAG_ENDS_GROUP = 2,
    SIZE_AT = 0,
    PAYLOAD_CRC_AT = 4,
    FLAGS_AT = 8,
    HEADER_CRC_AT = 12,
};

void plog_group_reserve(struct plog_group *group, size_t total)
{
    if (group->bytes != NULL && total <= group->capacity)
        return;
    group->capacity = block_ceiling(MAX(MAX(total, 1), group->capacity * 2));
    /* Aligned by hand: the scraps that glibc's memalign cuts off keep freed memory from reuse. */
    uint8_t *memory = mem_resize(NULL, group->capacity + DISK_BLOCK_BYTES);
    uint8_t *bytes = memory + (block_ceiling((uintptr_t)memory) - (uintptr_t)memory);
    if (group->bytes != NULL)
        memcpy(bytes, group->bytes, group->size);
    free(group->memory);
    group->memory = memory;
    group->bytes = bytes;
}

struct extent plog_group_add(struct plog_group *group, struct view head, struct view body)
{
    struct extent entry = {0, (uint32_t)group->size, (uint32_t)(head.size + body.size)};
    plog_group_reserve(group, group->size + PLOG_ENTRY_HEADER_BYTES + entry.size);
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
    free(group->memory);
    *group = (struct plog_group){0};
}

static uint32_t header_crc(const uint8_t *header, uint64_t plog, uint64_t position)
{
    uint8_t place[16];
    store_u64(place, plog);
    store_u64(place + 8, position);
    return crc32c(crc32c(0, view_of(place, sizeof place)), view_of(header, HEADER_CRC_AT));
}

struct view plog_group_place(struct plog_group *group, uint64_t plog, uint64_t position)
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

bool entry_parse_header(struct view bytes, uint64_t plog, uint64_t position, struct plog_entry *out)
{
    struct cursor in = cursor_of(bytes);
    out->payload = (struct view){.size = cursor_u32(&in)};
    out->payload_crc = cursor_u32(&in);
    uint32_t flags = cursor_u32(&in);
    out->starts_group = flags & FLAG_STARTS_GROUP;
    out->ends_group = flags & FLAG_ENDS_GROUP;
    uint32_t crc = cursor_u32(&in);
    return !in.failed && crc == header_crc(bytes.data, plog, position);
}

bool entry_parse(struct view bytes, uint64_t plog, uint64_t position, struct plog_entry *out)
{
    if (!entry_parse_header(bytes, plog, position, out) ||
        out->payload.size > bytes.size - PLOG_ENTRY_HEADER_BYTES)
        return false;
    out->payload.data = bytes.data + PLOG_ENTRY_HEADER_BYTES;
    return out->payload_crc == crc32c(0, out->payload);
}

size_t entry_position_after(size_t position, const struct plog_entry *entry)
{
    position += PLOG_ENTRY_HEADER_BYTES + entry->payload.size;
    return entry->ends_group ? block_ceiling(position) : position;
}
