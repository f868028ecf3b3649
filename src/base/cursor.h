/* Reads outside bytes within bounds. Failure is sticky and later reads give zeros, so a decoder
 * reads straight through and checks `failed` once. */
#pragma once

#include "base/buffer.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_of(struct view view)
{
    if (view.data == NULL)
        view = view_of("", 0);
    return (struct cursor){.at = view.data, .end = view.data + view.size};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline void cursor_fail(struct cursor *in)
{
    in->failed = true;
    in->at = in->end;
}

/* Whether everything was read, and nothing more. */
static inline bool cursor_done(const struct cursor *in)
{
    return !in->failed && in->at == in->end;
}

static inline struct view cursor_bytes(struct cursor *in, size_t size)
{
    if (size > cursor_left(in)) {
        cursor_fail(in);
        size = 0;
    }
    in->at += size;
    return view_of(in->at - size, size);
}

static inline struct view cursor_rest(struct cursor *in)
{
    return cursor_bytes(in, cursor_left(in));
}

static inline void cursor_copy(struct cursor *in, void *to, size_t size)
{
    if (cursor_bytes(in, size).size == size)
        memcpy(to, in->at - size, size);
    else
        memset(to, 0, size);
}

static inline uint8_t cursor_u8(struct cursor *in)
{
    uint8_t value;
    cursor_copy(in, &value, sizeof value);
    return value;
}

static inline uint16_t cursor_u16(struct cursor *in)
{
    uint16_t value;
    cursor_copy(in, &value, sizeof value);
    return be16toh(value);
}

static inline uint32_t cursor_u32(struct cursor *in)
{
    uint32_t value;
    cursor_copy(in, &value, sizeof value);
    return be32toh(value);
}

static inline uint64_t cursor_u64(struct cursor *in)
{
    uint64_t value;
    cursor_copy(in, &value, sizeof value);
    return be64toh(value);
}

static inline uint64_t cursor_uvarint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(in);
    return 0;
}

static inline int64_t cursor_varint(struct cursor *in)
{
    uint64_t value = cursor_uvarint(in);
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Reads what buf_put_sized wrote. */
static inline struct view cursor_sized(struct cursor *in)
{
    int64_t size = cursor_varint(in);
    return size == -1 ? (struct view){0} : cursor_bytes(in, (size_t)size);
}

/* A count of items that each take a byte or more, so that it is safe to allocate for. */
static inline size_t cursor_count(struct cursor *in)
{
    uint64_t count = cursor_uvarint(in);
    if (count <= cursor_left(in))
        return count;
    cursor_fail(in);
    return 0;
}
