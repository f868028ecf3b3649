#include "format/plog_entry.h"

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

static uint32_t header_crc(const uint8_t *header, uint64_t plog, uint64_t position)
{
    uint8_t place[16];
    store_u64(place, plog);
    store_u64(place + 8, position);
    return crc32c(crc32c(0, view_of(place, sizeof place)), view_of(header, HEADER_CRC_AT));
}

void entry_begin_header(uint8_t *header, uint32_t payload_size, uint32_t payload_crc)
{
    store_u32(header + SIZE_AT, payload_size);
    store_u32(header + PAYLOAD_CRC_AT, payload_crc);
}

void entry_place_header(uint8_t *header, uint64_t plog, uint64_t position, bool starts_group,
                        bool ends_group)
{
    store_u32(header + FLAGS_AT,
              (starts_group ? FLAG_STARTS_GROUP : 0) | (ends_group ? FLAG_ENDS_GROUP : 0));
    store_u32(header + HEADER_CRC_AT, header_crc(header, plog, position));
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
    size_t unit = entry->ends_group ? PLOG_GROUP_ALIGNMENT : 1;
    return (position + unit - 1) & ~(unit - 1);
}
