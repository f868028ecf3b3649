#pragma once

#include "base/buffer.h"

#include <isa-l/crc.h>
#include <limits.h>

/* CRC-32C of `bytes`, continuing from `crc`, which is 0 at the start. */
static inline uint32_t crc32c(uint32_t crc, struct view bytes)
{
    ASSERT(bytes.size <= INT_MAX);
    return ~crc32_iscsi((unsigned char *)bytes.data, (int)bytes.size, ~crc);
}
