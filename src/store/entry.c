#include "store/entry.h"

#include "base/checksum.h"
#include "base/cursor.h"

_Static_assert(PLOG_GROUP_ALIGNMENT == DISK_BLOCK_BYTES, "groups start on blocks");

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
    entry_begin_header(header, entry.size, crc32c(crc32c(0, head), body));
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

struct view plog_group_place(struct plog_group *group, uint64_t plog, uint64_t position)
{
    for (size_t at = 0, next; at < group->size; at = next) {
        uint8_t *header = group->bytes + at;
        struct cursor in = cursor_of(view_of(header, 4));
        next = at + PLOG_ENTRY_HEADER_BYTES + cursor_u32(&in);
        entry_place_header(header, plog, position + at, at == 0, next == group->size);
    }
    memset(group->bytes + group->size, 0, block_ceiling(group->size) - group->size);
    return view_of(group->bytes, block_ceiling(group->size));
}
