#include "mount/facts.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#define META "x-amz-meta-"

enum {
    NANOSECOND_DIGITS = 9,
    MODE_DIGITS_MAX = 7,
};

struct timespec time_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

struct etag etag_of(struct view text)
{
    struct etag etag = {0};
    if (text.size > 0 && text.size < sizeof etag.text)
        memcpy(etag.text, text.data, text.size);
    return etag;
}

struct facts facts_new(uint32_t mode)
{
    return (struct facts){.modified = time_now(), .mode = mode, .uid = NO_OWNER, .gid = NO_OWNER};
}

/* Seconds, and perhaps a fraction. As in a timespec, the fraction always counts forwards. */
static void parse_time(struct view fraction, struct timespec *out)
{
    int64_t seconds;
    if (!view_to_integer(view_split(&fraction, '.'), &seconds))
        return;
    long nanoseconds = 0;
    for (size_t i = 0; i < NANOSECOND_DIGITS; i++) {
        uint8_t digit = i < fraction.size ? fraction.data[i] : '0';
        if (!isdigit(digit))
            return;
        nanoseconds = nanoseconds * 10 + (digit - '0');
    }
    *out = (struct timespec){seconds, nanoseconds};
}

/* Only a mode that has a type counts, which tells octal from the decimal that some tools write. */
static void parse_mode(struct view text, uint32_t type, uint32_t *out)
{
    uint32_t mode = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '7' || i == MODE_DIGITS_MAX)
            return;
        mode = mode * 8 + (text.data[i] - '0');
    }
    uint32_t stated = mode & ~(uint32_t)ALLPERMS;
    if (stated == type || (stated == S_IFLNK && type == S_IFREG))
        *out = mode;
}

static void parse_owner(struct view text, uint32_t *out)
{
    int64_t id;
    if (view_to_integer(text, &id) && id >= 0 && id < NO_OWNER)
        *out = (uint32_t)id;
}

static bool is_named(struct view name, const char *wanted)
{
    return name.size == strlen(wanted) &&
           strncasecmp((const char *)name.data, wanted, name.size) == 0;
}

static bool is_kept(struct view name)
{
    static const char *const names[] = {"cache-control",    "content-disposition",
                                        "content-encoding", "content-language",
                                        "content-type",     "expires"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_named(name, names[i]))
            return true;
    /* rclone's MD5 would be wrong after a write. */
    return view_starts_with(name, view_text(META)) && !is_named(name, META "md5chksum");
}

static void parse_http_date(struct view text, struct timespec *out)
{
    OWNED(mem_release) char *date = view_to_text(text);
    struct tm parts = {0};
    if (strptime(date, "%a, %d %b %Y %H:%M:%S GMT", &parts) != NULL)
        *out = (struct timespec){timegm(&parts)};
}

struct facts facts_parse(struct view headers, uint32_t type)
{
    struct facts facts = facts_new(type | (type == S_IFDIR ? 0755 : 0644));
    struct view stated_time = view_text("");
    while (headers.data != NULL) {
        struct view value = view_split(&headers, '\n');
        struct view name = view_split(&value, ':');
        value = view_trim(value.data ? value : view_text(""));
        int64_t size;
        if (is_named(name, "etag"))
            facts.etag = etag_of(value);
        else if (is_named(name, "content-length") && view_to_integer(value, &size) && size >= 0)
            facts.size = (uint64_t)size;
        else if (is_named(name, "last-modified"))
            parse_http_date(value, &facts.modified);
        else if (is_named(name, META "mtime"))
            stated_time = value;
        else if (is_named(name, META "mode"))
            parse_mode(value, type, &facts.mode);
        else if (is_named(name, META "uid"))
            parse_owner(value, &facts.uid);
        else if (is_named(name, META "gid"))
            parse_owner(value, &facts.gid);
        else if (is_kept(name)) /* curl takes a semicolon for an empty value */
            buf_printf(&facts.others, "%.*s%s%.*s\n", VIEW_ARGS(name), value.size ? ": " : ";",
                       VIEW_ARGS(value));
    }
    parse_time(stated_time, &facts.modified);
    return facts;
}

void facts_put_headers(const struct facts *facts, struct arena *arena, struct header_lines *out)
{
    vec_push(out, arena_printf(arena, META "mtime: %" PRId64 ".%09ld",
                               (int64_t)facts->modified.tv_sec, facts->modified.tv_nsec));
    vec_push(out, arena_printf(arena, META "mode: %" PRIo32, facts->mode));
    if (facts->uid != NO_OWNER)
        vec_push(out, arena_printf(arena, META "uid: %" PRIu32, facts->uid));
    if (facts->gid != NO_OWNER)
        vec_push(out, arena_printf(arena, META "gid: %" PRIu32, facts->gid));
    for (struct view rest = buf_view(&facts->others); rest.size > 0;)
        vec_push(out, arena_text(arena, view_split(&rest, '\n')));
}

void facts_free(struct facts *facts)
{
    buf_free(&facts->others);
}
