#include "base/random.h"

#include "base/error.h"

#include <stdio.h>
#include <sys/random.h>

static void fill(void *to, size_t size)
{
    ssize_t filled = getrandom(to, size, 0);
    ASSERT(filled == (ssize_t)size);
}

uint64_t random_u64(void)
{
    uint64_t value;
    fill(&value, sizeof value);
    return value;
}

struct uuid uuid_random(void)
{
    struct uuid uuid;
    fill(&uuid, sizeof uuid);
    uuid.bytes[6] = (uuid.bytes[6] & 0x0f) | 0x40;
    uuid.bytes[8] = (uuid.bytes[8] & 0x3f) | 0x80;
    return uuid;
}

struct uuid_text uuid_format(struct uuid uuid)
{
    struct uuid_text out;
    char *to = out.text;
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *to++ = '-';
        to += snprintf(to, 3, "%02x", uuid.bytes[i]);
    }
    return out;
}
