/* Reads a folder's entries, a page at a time. It is for one thread at a time. */
#pragma once

#include "mount/tree.h"

struct folder_entry {
    const char *name;
    bool is_folder; /* if not, it may still be one */
};

struct folder_entries {
    struct folder_entry *items;
    size_t count;
    size_t capacity;
};

struct folder_reader;

struct folder_reader *folder_reader_new(struct tree *tree, struct inode *folder);
void folder_reader_free(struct folder_reader *reader);
/* Lends some entries from the one with that number on, or none at the end. Number 0 starts anew. */
MUST_USE int folder_reader_get(struct folder_reader *reader, uint64_t number,
                               struct folder_entries *out);
