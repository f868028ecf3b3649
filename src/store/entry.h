/* The bytes of a PLog: checksummed entries, in groups. No I/O.
 *
 * 1. A group starts on a block boundary, so writing one never touches a block of another.
 * 2. An entry's checksum covers its PLog and position, so stale or misplaced bytes never pass.
 */
#pragma once

#include "disk/disk.h"
#include "format/plog_entry.h"

enum {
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

/* Makes room for `total` bytes in all, rounded up to whole blocks. */
void plog_group_reserve(struct plog_group *group, size_t total);
/* Adds an entry of `head` and then `body`. Its position counts from the start of the group. */
struct extent plog_group_add(struct plog_group *group, struct view head, struct view body);
struct view plog_group_payload(const struct plog_group *group, struct extent entry);
/* Completes the headers, now that the group's place is known, and pads it to whole blocks. */
struct view plog_group_place(struct plog_group *group, uint64_t plog, uint64_t position);
void plog_group_free(struct plog_group *group);
