#include "base/buffer.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int view_compare(struct view a, struct view b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool view_starts_with(struct view view, struct view prefix)
{
    return view.size >= prefix.size && view_equal(view_of(view.data, prefix.size), prefix);
}

struct view view_trim(struct view view)
{
    while (view.size > 0 && isspace(view.data[0]))
        view = view_from(view, 1);
    while (view.size > 0 && isspace(view.data[view.size - 1]))
        view.size--;
    return view;
}

struct view view_skip_bom(struct view text)
{
    struct view mark = view_text("\xef\xbb\xbf");
    return view_starts_with(text, mark) ? view_from(text, mark.size) : text;
}

struct view view_split(struct view *rest, char separator)
{
    struct view part = *rest;
    const uint8_t *found = part.size ? memchr(part.data, separator, part.size) : NULL;
    if (found == NULL) {
        *rest = (struct view){0};
        return part;
    }
    part.size = (size_t)(found - part.data);
    *rest = view_from(*rest, part.size + 1);
    return part;
}

char *view_to_text(struct view view)
{
    char *text = mem_zeroed(view.size + 1);
    if (view.size > 0)
        memcpy(text, view.data, view.size);
    return text;
}

bool view_to_integer(struct view text, int64_t *out)
{
    char digits[24] = {0};
    if (text.size == 0 || text.size >= sizeof digits)
        return false;
    memcpy(digits, text.data, text.size);
    char *end;
    errno = 0;
    *out = strtoll(digits, &end, 10);
    return errno == 0 && end == digits + text.size;
}

void buf_grow(struct buf *buf, size_t extra)
{
    buf->data = vec_grow(buf->data, &buf->capacity, MAX(buf->size + extra + 1, 64), 1);
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_put_quoted(struct buf *buf, struct view text, char quote)
{
    do {
        buf_put_u8(buf, (uint8_t)quote);
        buf_put_view(buf, view_split(&text, quote));
        buf_put_u8(buf, (uint8_t)quote);
    } while (text.data != NULL);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    ASSERT(size >= 0);
    va_start(args, format);
    vsnprintf((char *)buf_extend(buf, (size_t)size), (size_t)size + 1, format, args);
    va_end(args);
}

const char *buf_text(struct buf *buf)
{
    *buf_reserve(buf, 1) = 0;
    return (const char *)buf->data;
}
