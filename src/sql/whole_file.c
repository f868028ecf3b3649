#include "sql/whole_file.h"

#include "format/text.h"
#include "sql/job.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status map(struct whole_file *whole, struct error *err)
{
    if (ferror(whole->file) || fflush(whole->file) != 0)
        return error_from_errno(err, errno, "cannot copy it to %s", scratch_folder());
    int fd = fileno(whole->file);
    snprintf(whole->path, sizeof whole->path, "'/dev/fd/%d'", fd);
    struct stat about;
    if (fstat(fd, &about) != 0)
        return error_from_errno(err, errno, "cannot read");
    size_t size = (size_t)about.st_size;
    const void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (data == MAP_FAILED)
        return error_from_errno(err, errno, "cannot read");
    whole->bytes = view_of(data, size);
    return OK;
}

enum status whole_file_open(struct whole_file *whole, struct input *input, struct error *err)
{
    int fd = input_plain_file(input);
    if (fd >= 0) {
        fd = dup(fd);
        whole->file = fd < 0 ? NULL : fdopen(fd, "r");
        return whole->file ? map(whole, err) : error_from_errno(err, errno, "cannot read");
    }
    TRY(scratch_open(&whole->file, err));
    OWNED(buf_free) struct buf block = {0};
    do {
        block.size = 0;
        TRY(input_read(input, &block, err));
    } while (fwrite(buf_view(&block).data, 1, block.size, whole->file) > 0 && !ferror(whole->file));
    return map(whole, err);
}

int64_t whole_file_line_of(const struct whole_file *whole, const uint8_t *at)
{
    int64_t line = 1;
    for (const uint8_t *byte = whole->bytes.data; byte < at; byte++)
        line += *byte == '\n' || (*byte == '\r' && byte[1] != '\n');
    return line;
}

static enum status check_utf8(const struct whole_file *whole, struct error *err)
{
    if (utf8_is_valid(whole->bytes) && memchr(whole->bytes.data, 0, whole->bytes.size) == NULL)
        return OK;
    struct view rest = whole->bytes;
    struct view line = view_split(&rest, '\n');
    while (rest.data != NULL && utf8_is_valid(line) && memchr(line.data, 0, line.size) == NULL)
        line = view_split(&rest, '\n');
    return error_set(err, ERR_INVALID,
                     "line %" PRId64
                     " is not UTF-8 text, or has a NUL: give --encoding, such as windows-1252 "
                     "or utf-16le",
                     whole_file_line_of(whole, line.data));
}

static bool has_mixed_line_ends(struct view text)
{
    bool seen[2] = {false, false};
    struct view line = view_split(&text, '\n');
    for (; text.data != NULL && !(seen[0] && seen[1]); line = view_split(&text, '\n'))
        seen[line.size > 0 && line.data[line.size - 1] == '\r'] = true;
    return seen[0] && seen[1];
}

enum status whole_file_make_text(struct whole_file *whole, struct error *err)
{
    TRY(check_utf8(whole, err));
    struct view rest = view_skip_bom(whole->bytes);
    bool is_mixed = has_mixed_line_ends(rest);
    if (!is_mixed && rest.size == whole->bytes.size)
        return OK;
    OWNED(whole_file_close) struct whole_file old = *whole;
    *whole = (struct whole_file){0};
    TRY(scratch_open(&whole->file, err));
    while (rest.data != NULL) {
        struct view line = view_split(&rest, '\n');
        line.size -= is_mixed && line.size > 0 && line.data[line.size - 1] == '\r';
        fwrite(line.data, 1, line.size, whole->file);
        fputs(rest.data ? "\n" : "", whole->file);
    }
    return map(whole, err);
}

void whole_file_close(struct whole_file *whole)
{
    if (whole->bytes.size > 0)
        munmap((void *)whole->bytes.data, whole->bytes.size);
    if (whole->file != NULL)
        fclose(whole->file);
    *whole = (struct whole_file){0};
}
