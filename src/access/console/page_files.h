/* The files in page/, which embed.cmake compiles in. */
#pragma once

#include "base/buffer.h"

struct page_file {
    const char *name;
    struct view bytes;
};

extern const struct page_file page_files[]; /* ended by one with no name */
