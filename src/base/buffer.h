/* A view borrows bytes and a buffer owns them. Fixed-width integers are big-endian. */
#pragma once

#include "base/error.h"

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A view whose `data` is NULL is null, which is not the same as empty. */
struct view {
    const uint8_t *data;
    size_t size;
};

struct buf {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* For printf's "%.*s". */
#define VIEW_ARGS(view) (int)(view).size, (view).data ? (const char *)(view).data : ""

enum {
    VARINT_MAX_BYTES = 10
};

static inline struct view view_of(const void *data, size_t size)
{
    struct view view = {(const uint8_t *)data, size};
    INVARIANT(data != NULL || size == 0);
    return view;
}

static inline struct view view_text(const char *text)
{
    return view_of(text, text ? strlen(text) : 0);
}

static inline bool view_equal(struct view a, struct view b)
{
    INVARIANT((a.data != NULL || a.size == 0) && (b.data != NULL || b.size == 0));
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool view_is(struct view view, const char *text)
{
    return view_equal(view, view_text(text));
}

static inline struct view view_from(struct view view, size_t start)
{
    return view_of(view.data + start, view.size - start);
}

int view_compare(struct view a, struct view b);
bool view_starts_with(struct view view, struct view prefix);
struct view view_trim(struct view view);
/* Without the byte order mark that some editors put first. */
struct view view_skip_bom(struct view text);
/* Takes what stands before the next `separator` off `rest`, which is null after the last part. */
struct view view_split(struct view *rest, char separator);
/* A copy for the caller to free, with a NUL after it. */
char *view_to_text(struct view view);
/* Reads the whole of `text` as a decimal integer. */
MUST_USE bool view_to_integer(struct view text, int64_t *out);

void buf_grow(struct buf *buf, size_t extra);
void buf_free(struct buf *buf);

/* Makes room for `extra` bytes after the contents, and returns where they start. */
static inline uint8_t *buf_reserve(struct buf *buf, size_t extra)
{
    if (buf->capacity - buf->size <= extra)
        buf_grow(buf, extra);
    INVARIANT(buf->data != NULL);
    return buf->data + buf->size;
}

static inline uint8_t *buf_extend(struct buf *buf, size_t extra)
{
    uint8_t *start = buf_reserve(buf, extra);
    buf->size += extra;
    return start;
}

static inline void buf_put(struct buf *buf, const void *data, size_t size)
{
    INVARIANT(data != NULL || size == 0);
    if (size > 0)
        memcpy(buf_extend(buf, size), data, size);
}

static inline void buf_put_view(struct buf *buf, struct view view)
{
    buf_put(buf, view.data, view.size);
}

static inline void buf_put_text(struct buf *buf, const char *text)
{
    buf_put(buf, text, strlen(text));
}

/* Never null. */
static inline struct view buf_view(const struct buf *buf)
{
    return buf->data ? view_of(buf->data, buf->size) : view_of("", 0);
}

static inline void store_u16(uint8_t *to, uint16_t value)
{
    value = htobe16(value);
    memcpy(to, &value, sizeof value);
}

static inline void store_u32(uint8_t *to, uint32_t value)
{
    value = htobe32(value);
    memcpy(to, &value, sizeof value);
}

static inline void store_u64(uint8_t *to, uint64_t value)
{
    value = htobe64(value);
    memcpy(to, &value, sizeof value);
}

static inline void buf_put_u8(struct buf *buf, uint8_t value)
{
    *buf_extend(buf, 1) = value;
}

static inline void buf_put_u16(struct buf *buf, uint16_t value)
{
    store_u16(buf_extend(buf, 2), value);
}

static inline void buf_put_u32(struct buf *buf, uint32_t value)
{
    store_u32(buf_extend(buf, 4), value);
}

static inline void buf_put_u64(struct buf *buf, uint64_t value)
{
    store_u64(buf_extend(buf, 8), value);
}

static inline uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline size_t uvarint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static inline void buf_put_uvarint(struct buf *buf, uint64_t value)
{
    uint8_t *to = buf_reserve(buf, VARINT_MAX_BYTES);
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    buf->size = (size_t)(to - buf->data);
}

static inline void buf_put_varint(struct buf *buf, int64_t value)
{
    buf_put_uvarint(buf, zigzag(value));
}

/* A zigzag length, -1 for null, then the bytes. Kafka's records and Avro both use this form. */
static inline void buf_put_sized(struct buf *buf, struct view view)
{
    buf_put_varint(buf, view.data ? (int64_t)view.size : -1);
    if (view.data != NULL)
        buf_put(buf, view.data, view.size);
}

/* How many bytes buf_put_sized writes. */
static inline size_t sized_bytes(struct view view)
{
    return uvarint_size(view.size * 2) + view.size;
}

/* Between two of `quote`, with each one inside doubled, as in SQL and CSV. */
void buf_put_quoted(struct buf *buf, struct view text, char quote);
PRINTF_LIKE(2) void buf_printf(struct buf *buf, const char *format, ...);
/* The contents as a C string, valid until the buffer changes. */
const char *buf_text(struct buf *buf);
