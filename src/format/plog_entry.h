/* The header of an entry in a PLog, which both the store and a backup's client read. */
#pragma once

#include "base/buffer.h"

enum {
    PLOG_ENTRY_HEADER_BYTES = 16,
    PLOG_GROUP_ALIGNMENT = 4096,
};

struct plog_entry {
    bool starts_group;
    bool ends_group;
    uint32_t payload_crc;
    struct view payload; /* only its size, until the whole entry has been checked */
};

/* A header is written in two steps, as its place is known only later. */
void entry_begin_header(uint8_t *header, uint32_t payload_size, uint32_t payload_crc);
void entry_place_header(uint8_t *header, uint64_t plog, uint64_t position, bool starts_group,
                        bool ends_group);

/* These check the header, or all of the entry, that `bytes` starts with. */
bool entry_parse_header(struct view bytes, uint64_t plog, uint64_t position,
                        struct plog_entry *out);
bool entry_parse(struct view bytes, uint64_t plog, uint64_t position, struct plog_entry *out);
size_t entry_position_after(size_t position, const struct plog_entry *entry);
