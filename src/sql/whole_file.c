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

/* Whether a cell's edge comes next from `at`, in the direction of `step`, but for spaces. */
static bool is_at_edge(struct view text, size_t at, int step, const char *delimiters)
{
    while (at < text.size && text.data[at] == ' ' && *delimiters != ' ')
        at += (size_t)step;
    return at >= text.size || text.data[at] == '\n' || text.data[at] == '\r' ||
           strchr(delimiters, text.data[at]) != NULL;
}

static size_t find_closing_quote(struct view text, size_t opening, uint8_t escape)
{
    for (size_t at = opening + 1; at < text.size; at++) {
        if (text.data[at] == escape && at + 1 < text.size &&
            (text.data[at + 1] == '"' || text.data[at + 1] == escape))
            at++;
        else if (text.data[at] == '"')
            return at;
    }
    return text.size;
}

/* The dialect is not known yet, so a backslash escapes if only that makes the cell end well. */
static size_t find_cell_end(struct view text, size_t opening, const char *delimiters)
{
    size_t usual = find_closing_quote(text, opening, '"');
    if (usual < text.size && is_at_edge(text, usual + 1, 1, delimiters))
        return usual;
    size_t other = find_closing_quote(text, opening, '\\');
    return other < text.size && is_at_edge(text, other + 1, 1, delimiters) ? other : usual;
}

/* Like view_split at LF, but not within a quoted cell. */
static struct view split_row(struct view *rest, const char *delimiters)
{
    struct view text = *rest;
    size_t at = 0;
    for (; at < text.size && text.data[at] != '\n'; at++)
        if (text.data[at] == '"' && is_at_edge(text, at - 1, -1, delimiters))
            at = find_cell_end(text, at, delimiters);
    *rest = at < text.size ? view_from(text, at + 1) : (struct view){0};
    return view_of(text.data, MIN(at, text.size));
}

static bool ends_in_cr(struct view line)
{
    return line.size > 0 && line.data[line.size - 1] == '\r';
}

static bool has_other_row_end(struct view text, bool is_crlf, const char *delimiters)
{
    struct view row = split_row(&text, delimiters);
    while (text.data != NULL && ends_in_cr(row) == is_crlf)
        row = split_row(&text, delimiters);
    return text.data != NULL;
}

enum status whole_file_make_text(struct whole_file *whole, const char *delimiter, struct error *err)
{
    TRY(check_utf8(whole, err));
    const char *delimiters = delimiter ? delimiter : ",;\t|";
    struct view rest = view_skip_bom(whole->bytes);
    /* DuckDB expects every row to end as the first line does, even if that is within quotes. */
    bool is_crlf = ends_in_cr(view_split(&(struct view){rest.data, rest.size}, '\n'));
    if (rest.size == whole->bytes.size && !has_other_row_end(rest, is_crlf, delimiters))
        return OK;
    OWNED(whole_file_close) struct whole_file old = *whole;
    *whole = (struct whole_file){0};
    TRY(scratch_open(&whole->file, err));
    while (rest.data != NULL) {
        struct view row = split_row(&rest, delimiters);
        fwrite(row.data, 1, row.size - (rest.data && ends_in_cr(row)), whole->file);
        fputs(!rest.data ? "" : is_crlf ? "\r\n" : "\n", whole->file);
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
