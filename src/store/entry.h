/* The bytes of a PLog: checksummed entries, in groups. No I/O.
 *
 * 1. A group starts on a block boundary, so writing one never touches a block of another.
 * 2. An entry's checksum covers its PLog and position, so stale or misplaced bytes never pass.
 */
#pragma once

#include "disk/disk.h"

enum {
    PLOG_ENTRY_HEADER_BYTES = 16,
    PLOG_FIRST_POSITION = DISK_BLOCK_BYTES, /* the block before it describes the file */
};

/* Where one entry is. `size` is that of its payload. */
struct extent {
    uint64_t plog;
    uint32_t position;
    uint32_t size;
};

/* Entries to be written together, or any other bytes in aligned memory. A zeroed one is empty. */
struct plog_group {
    uint8_t *memory;
    uint8_t *bytes; /* aligned, within `memory` */
    size_t size;
    size_t capacity;
};

struct plog_entry {
    bool starts_group;
    bool ends_group;
    uint32_t payload_crc;
    struct view payload; /* only its size, until the whole entry has been checked */
};

/* Makes room for `total` bytes in all, rounded up to whole blocks. */
void plog_group_reserve(struct plog_group *group, size_t total);
/* Adds an entry of `head` and then `body`. Its position counts from the start of the group. */
struct extent plog_group_add(struct plog_group *group, struct view head, struct view body);
struct view plog_group_payload(const struct plog_group *group, struct extent entry);
/* Completes the headers, now that the group's place is known, and pads it to whole blocks. */
struct view plog_group_place(struct plog_group *group, uint64_t plog, uint64_t position);
void plog_group_free(struct plog_group *group);

/* These check the header, or all of the entry, that `bytes` starts with. */
bool entry_parse_header(struct view bytes, uint64_t plog, uint64_t position,
                        struct plog_entry *out);
bool entry_parse(struct view bytes, uint64_t plog, uint64_t position, struct plog_entry *out);
size_t entry_position_after(size_t position, const struct plog_entry *entry);
