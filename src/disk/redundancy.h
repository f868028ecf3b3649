/* How a pool protects its data: `replica:N` or `ec:K+M`. */
#pragma once

#include "base/buffer.h"

enum {
    DATA_SHARDS_MAX = 16,
    SPARE_PIECES_MAX = 8,
    PIECES_MAX = DATA_SHARDS_MAX + SPARE_PIECES_MAX,
};

/* Any `data` of `data + spare` pieces give everything back. With `data` at 1 they are replicas. */
struct redundancy {
    uint8_t data;
    uint8_t spare;
};

struct redundancy_text {
    char text[16];
};

static inline size_t redundancy_width(struct redundancy redundancy)
{
    return (size_t)redundancy.data + redundancy.spare;
}

static inline bool redundancy_is_valid(struct redundancy redundancy)
{
    return redundancy.data >= 1 && redundancy.data <= DATA_SHARDS_MAX &&
           redundancy.spare <= SPARE_PIECES_MAX;
}

MUST_USE enum status redundancy_parse(const char *text, struct redundancy *out, struct error *err);
struct redundancy_text redundancy_format(struct redundancy redundancy);
/* What a pool of so many disks has unless it is told otherwise. */
struct redundancy redundancy_default(size_t disks);
