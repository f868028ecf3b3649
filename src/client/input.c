#include "client/input.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#define READ_BYTES MIB
#define GZIP_MAGIC "\x1f\x8b\x08"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define ZSTD_SKIPPABLE_MAGIC "\x50\x2a\x4d\x18" /* pzstd starts with it */

enum {
    ONLY_GZIP = 16,          /* added to zlib's window bits */
    ZSTD_WINDOW_LOG_MAX = 31 /* for files made with --long */
};

struct input {
    struct input_options options;
    int fd;
    bool is_named;
    struct buf raw;
    size_t raw_used;
    bool raw_ended;

    z_stream *gzip;
    ZSTD_DCtx *zstd;
    bool in_frame;

    struct buf plain; /* decompressed, and not yet given */
    bool converts;
    iconv_t converter;
};

static enum status read_raw(struct input *input, struct error *err)
{
    if (input->raw_used == input->raw.size)
        input->raw_used = input->raw.size = 0;
    ssize_t got =
        input->raw_ended ? 0 : read(input->fd, buf_reserve(&input->raw, READ_BYTES), READ_BYTES);
    if (got < 0)
        return error_from_errno(err, errno, "cannot read");
    input->raw_ended = got == 0;
    input->raw.size += (size_t)got;
    if (input->options.read_bytes != NULL)
        *input->options.read_bytes += got;
    return OK;
}

static enum status step_gzip(struct input *input, struct view in, struct error *err)
{
    z_stream *stream = input->gzip;
    stream->next_in = (uint8_t *)in.data;
    stream->avail_in = (uInt)in.size;
    stream->next_out = buf_reserve(&input->plain, READ_BYTES);
    stream->avail_out = READ_BYTES;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return error_set(err, ERR_CORRUPT, "the gzip data is damaged: %s",
                         stream->msg ? stream->msg : zError(result));
    input->raw_used += in.size - stream->avail_in;
    input->plain.size += READ_BYTES - stream->avail_out;
    input->in_frame = result != Z_STREAM_END;
    if (!input->in_frame)
        inflateReset(stream); /* another member may follow */
    return OK;
}

static enum status step_zstd(struct input *input, struct view in, struct error *err)
{
    ZSTD_inBuffer from = {in.data, in.size};
    ZSTD_outBuffer to = {buf_reserve(&input->plain, READ_BYTES), READ_BYTES};
    size_t result = ZSTD_decompressStream(input->zstd, &to, &from);
    if (ZSTD_isError(result))
        return error_set(err, ERR_CORRUPT, "the zstd data is damaged: %s",
                         ZSTD_getErrorName(result));
    input->raw_used += from.pos;
    input->plain.size += to.pos;
    input->in_frame = result != 0;
    return OK;
}

static enum status step(struct input *input, struct error *err)
{
    struct view in = view_from(buf_view(&input->raw), input->raw_used);
    if (in.size == 0 && !input->in_frame)
        return OK;
    if (input->gzip != NULL)
        return step_gzip(input, in, err);
    if (input->zstd != NULL)
        return step_zstd(input, in, err);
    buf_put_view(&input->plain, in);
    input->raw_used += in.size;
    return OK;
}

/* Adds to `plain`, unless the input has ended. */
static enum status read_plain(struct input *input, struct error *err)
{
    for (size_t before = input->plain.size;;) {
        TRY(step(input, err));
        if (input->plain.size > before)
            return OK;
        if (input->raw_used < input->raw.size)
            continue;
        if (input->raw_ended)
            return input->in_frame ? error_set(err, ERR_CORRUPT, "the compressed data is cut short")
                                   : OK;
        TRY(read_raw(input, err));
    }
}

/* A pipe is waited for only while its bytes could still be the start of `magic`. */
static enum status has_magic(struct input *input, const char *magic, bool *out, struct error *err)
{
    while (!input->raw_ended && input->raw.size < strlen(magic) &&
           view_starts_with(view_text(magic), buf_view(&input->raw)))
        TRY(read_raw(input, err));
    *out |= view_starts_with(buf_view(&input->raw), view_text(magic));
    return OK;
}

static enum status choose_codec(struct input *input, struct error *err)
{
    bool is_gzip = false;
    bool is_zstd = false;
    TRY(has_magic(input, GZIP_MAGIC, &is_gzip, err));
    TRY(has_magic(input, ZSTD_MAGIC, &is_zstd, err));
    TRY(has_magic(input, ZSTD_SKIPPABLE_MAGIC, &is_zstd, err));
    if (is_gzip) {
        input->gzip = mem_zeroed(sizeof *input->gzip);
        ASSERT(inflateInit2(input->gzip, MAX_WBITS + ONLY_GZIP) == Z_OK);
    } else if (is_zstd) {
        input->zstd = ZSTD_createDCtx();
        ASSERT(input->zstd != NULL);
        ZSTD_DCtx_setParameter(input->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    }
    return OK;
}

bool starts_as_utf16(struct view start)
{
    return view_starts_with(start, view_text("\xff\xfe")) ||
           view_starts_with(start, view_text("\xfe\xff"));
}

static enum status choose_encoding(struct input *input, struct error *err)
{
    const char **encoding = &input->options.encoding;
    if (*encoding == NULL && input->options.follows_utf16_mark) {
        TRY(read_plain(input, err));
        *encoding = starts_as_utf16(buf_view(&input->plain)) ? "UTF-16" : NULL;
    }
    if (*encoding == NULL)
        return OK;
    input->converter = iconv_open("UTF-8", *encoding);
    input->converts = (intptr_t)input->converter != -1;
    return input->converts ? OK
                           : error_set(err, ERR_INVALID,
                                       "there is no encoding %s; 'iconv -l' lists them", *encoding);
}

enum status input_open(const char *path, const struct input_options *options, struct input **out,
                       struct error *err)
{
    struct input *input = *out = mem_zeroed(sizeof *input);
    input->options = *options;
    input->is_named = strcmp(path, "-") != 0;
    input->fd = input->is_named ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (input->fd < 0)
        return error_from_errno(err, errno, "cannot read");
    if (options->decompresses)
        TRY(choose_codec(input, err));
    return choose_encoding(input, err);
}

/* What is left in `plain` is part of a character, or wrong. */
static void convert(struct input *input, struct buf *out)
{
    char *from = (char *)input->plain.data;
    size_t room = 4 * input->plain.size;
    char *to = (char *)buf_reserve(out, room);
    iconv(input->converter, &from, &input->plain.size, &to, &room);
    out->size = (size_t)(to - (char *)out->data);
    memmove(input->plain.data, from, input->plain.size);
}

static enum status read_converted(struct input *input, struct buf *out, struct error *err)
{
    for (size_t before = out->size;;) {
        errno = 0;
        if (input->plain.size > 0)
            convert(input, out);
        if (out->size > before)
            return OK;
        size_t left = input->plain.size;
        if (errno != EILSEQ)
            TRY(read_plain(input, err));
        if (input->plain.size == left)
            return left == 0
                       ? OK
                       : error_set(err, ERR_INVALID, "the text is not %s", input->options.encoding);
    }
}

enum status input_read(struct input *input, struct buf *out, struct error *err)
{
    if (input->converts)
        return read_converted(input, out, err);
    if (input->plain.size == 0)
        TRY(read_plain(input, err));
    buf_put_view(out, buf_view(&input->plain));
    input->plain.size = 0;
    return OK;
}

int input_plain_file(const struct input *input)
{
    struct stat about;
    bool is_plain = input->is_named && !input->gzip && !input->zstd && !input->converts &&
                    fstat(input->fd, &about) == 0 && S_ISREG(about.st_mode);
    return is_plain ? input->fd : -1;
}

void input_close(struct input **input)
{
    struct input *ended = *input;
    if (ended == NULL)
        return;
    if (ended->is_named && ended->fd >= 0)
        close(ended->fd);
    if (ended->gzip != NULL)
        inflateEnd(ended->gzip);
    if (ended->converts)
        iconv_close(ended->converter);
    free(ended->gzip);
    ZSTD_freeDCtx(ended->zstd);
    buf_free(&ended->raw);
    buf_free(&ended->plain);
    free(ended);
    *input = NULL;
}
