#include "sql/csv_rows.h"

#include "sql/csv.h"

#include <ctype.h>
#include <inttypes.h>

#define QUOTED "quote = '\"', escape = '\"'"

enum {
    SAMPLE_ROWS = 1000,
    FIELDS_MAX = 10000,
    SPARE_FIELDS = 4,
    LINE_MAX_BYTES = 16 << 20,
};

static bool is_break(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

/* DuckDB gives no row for an empty line, so rows are placed by the lines that have something.
 * Returns where line `wanted` of those starts, or the end; `*count` is how many come before. */
static const uint8_t *find_filled_line(struct view text, int64_t wanted, int64_t *count)
{
    *count = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (is_break(text.data[i]) || (i > 0 && !is_break(text.data[i - 1])))
            continue;
        if (*count + 1 == wanted)
            return text.data + i;
        ++*count;
    }
    return text.data + text.size;
}

int64_t csv_row_line(const struct csv_row *row)
{
    return whole_file_line_of(row->whole,
                              find_filled_line(row->whole->bytes, row->filled_line, &(int64_t){0}));
}

/* A row as it was split, with what tells a title from a header. */
struct split {
    struct csv_row row;
    size_t fields;
    size_t extent; /* up to the last field that is not blank */
    size_t filled;
};

struct splitter {
    const struct whole_file *whole;
    enum status (*visit)(void *context, const struct split *split, struct error *err);
    void *context;
    int64_t lines; /* that were not empty */
    int64_t last_row_line;
};

static enum status take_cells(void *context, const struct view *cells, size_t count,
                              struct error *err)
{
    struct splitter *splitter = context;
    struct split split = {{cells, splitter->whole, ++splitter->lines}};
    splitter->last_row_line = splitter->lines;
    for (; split.fields < count && cells[split.fields].data != NULL; split.fields++) {
        struct view cell = cells[split.fields];
        for (size_t i = 0; i < cell.size; i++)
            splitter->lines +=
                is_break(cell.data[i]) && (i + 1 == cell.size || !is_break(cell.data[i + 1]));
        if (view_trim(cell).size > 0) {
            split.extent = split.fields + 1;
            split.filled++;
        }
    }
    return split.filled > 0 ? splitter->visit(splitter->context, &split, err) : OK;
}

/* The advice is about options of read_csv, which `produce` does not have. */
static void cut_advice(struct error *err)
{
    for (const char *const *start = PHRASES("(look for", "\nPossible"); *start != NULL; start++) {
        char *found = strstr(err->message, *start);
        if (found != NULL)
            *found = '\0';
    }
}

/* No text is taken for NULL, which then marks the fields that a line lacks. */
static enum status split_rows(struct job *job, const struct csv_file *file, const char *limit,
                              struct splitter *splitter, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql,
               "FROM read_csv(%s, auto_detect = false, header = false, parallel = false, "
               "null_padding = true, nullstr = chr(1) || chr(2), max_line_size = %d, "
               "buffer_size = %d, delim = %s, %s, columns = {",
               splitter->whole->path, LINE_MAX_BYTES, 2 * LINE_MAX_BYTES,
               job_string(job, file->delimiter), file->quoting);
    for (size_t i = 0; i < file->fields_max; i++)
        buf_printf(&sql, "c%zu: 'VARCHAR', ", i);
    buf_printf(&sql, "}) %s", limit);
    enum status status = duckdb_run(job->session->db, buf_text(&sql),
                                    &(struct result_sink){NULL, take_cells, splitter}, err);
    if (status != OK)
        cut_advice(err);
    return status;
}

struct sample {
    struct arena arena;
    VEC(struct split) rows;
};

static void sample_free(struct sample *sample)
{
    arena_free(&sample->arena);
    vec_free(&sample->rows);
}

static enum status keep_split(void *context, const struct split *split, struct error *err)
{
    (void)err;
    struct sample *sample = context;
    struct view *cells = arena_alloc(&sample->arena, split->fields * sizeof *cells);
    for (size_t i = 0; i < split->fields; i++)
        cells[i] = arena_copy(&sample->arena, split->row.cells[i]);
    vec_push(&sample->rows, *split);
    vec_last(&sample->rows)->row.cells = cells;
    return OK;
}

static size_t most_fields(struct view text, const char *delimiter)
{
    size_t most = 0;
    size_t in_line = 1;
    for (size_t i = 0, lines = 0; i < text.size && lines < SAMPLE_ROWS; i++) {
        lines += is_break(text.data[i]);
        in_line = is_break(text.data[i]) ? 1 : in_line + (text.data[i] == (uint8_t)delimiter[0]);
        most = MAX(most, in_line);
    }
    return MIN(most, FIELDS_MAX);
}

static enum status take_sample(struct job *job, const struct whole_file *whole,
                               struct csv_file *file, struct sample *out, struct error *err)
{
    file->fields_max = most_fields(whole->bytes, file->delimiter) + SPARE_FIELDS;
    return split_rows(job, file, arena_printf(&job->arena, "LIMIT %d", SAMPLE_ROWS),
                      &(struct splitter){whole, keep_split, out}, err);
}

struct mode {
    size_t value;
    size_t rows;
};

/* The commonest number of fields, or extent, among rows with several; of equals, the greatest. */
static struct mode commonest(const struct sample *sample, bool of_extent)
{
    OWNED(mem_release) size_t *counts = mem_zeroed((FIELDS_MAX + SPARE_FIELDS + 1) * sizeof *counts);
    struct mode mode = {1, 0};
    vec_each(split, &sample->rows) {
        size_t value = of_extent ? split->extent : split->fields;
        if (value > 1 && ++counts[value] + (value > mode.value) > mode.rows)
            mode = (struct mode){value, counts[value]};
    }
    return mode.rows * 3 > sample->rows.count || of_extent ? mode : (struct mode){1, 0};
}

/* DuckDB's choice is sure only if every line agrees with it. Otherwise it may have taken the header
 * for a title, so each delimiter is tried. */
static void choose_dialect(struct job *job, const struct whole_file *whole, const char *given,
                           struct csv_file *file)
{
    struct error ignored;
    json_t *about = NULL;
    const char *arguments =
        arena_printf(&job->arena, "%s, all_varchar = true, comment = '', sample_size = 2048%s%s",
                     whole->path, given ? ", delim = " : "", given ? job_string(job, given) : "");
    bool is_sure = csv_sniff(job, arguments, &about, &ignored) == OK &&
                   json_get_integer(about, "SkipRows") == 0 &&
                   json_array_size(json_object_get(about, "Columns")) > 1;
    file->delimiter = given ? given : is_sure ? json_get_text(about, "Delimiter") : ",";
    file->quoting = json_text_is(about, "Escape", "\\") ? "quote = '\"', escape = '\\'" : QUOTED;
    struct mode best = {1, 0};
    for (const char *const *each = PHRASES(",", ";", "\t", "|"); !given && !is_sure && *each;
         each++) {
        struct csv_file tried = {
            *each, arena_printf(&job->arena, "%s, strict_mode = false", file->quoting)};
        OWNED(sample_free) struct sample sample = {0};
        if (take_sample(job, whole, &tried, &sample, &ignored) != OK)
            continue;
        struct mode mode = commonest(&sample, false);
        if (mode.rows + (mode.value > best.value) > best.rows) {
            best = mode;
            file->delimiter = *each;
        }
    }
}

/* Years are common as names. */
static bool looks_like_data(const struct split *split)
{
    for (size_t i = 0; i < split->extent; i++) {
        struct view cell = view_trim(split->row.cells[i]);
        size_t digits = 0;
        size_t letters = 0;
        for (size_t k = 0; k < cell.size; k++) {
            digits += isdigit(cell.data[k]) != 0;
            letters += cell.data[k] >= 'A' && cell.data[k] != 'T' && cell.data[k] != 'Z';
        }
        bool is_year =
            digits == 4 && cell.size == 4 &&
            (view_starts_with(cell, view_text("19")) || view_starts_with(cell, view_text("20")));
        if (digits > letters && letters == 0 && !is_year)
            return true;
    }
    return false;
}

/* Whether most of the rows under `header` show that it is not one of them. */
static bool stands_out(const struct split *header, const struct split *end)
{
    ptrdiff_t unlike = 0;
    for (const struct split *row = header + 1; row < end; row++)
        unlike += looks_like_data(row);
    return 2 * unlike > end - header - 1;
}

static bool may_be_header_of(const struct split *above, const struct split *below)
{
    return above->filled > 1 && !looks_like_data(above) &&
           csv_row_line(&below->row) <= csv_row_line(&above->row) + 1;
}

/* Over rows of only text, a narrower line may be a title, or a header that lacks its last names. */
static enum status weigh_lines_above(const struct split *first, const struct split **header,
                                     struct error *err)
{
    size_t width = (*header)->extent;
    for (; *header > first && may_be_header_of(*header - 1, *header); --*header) {
        const struct split *above = *header - 1;
        if (above->fields < width || 2 * above->filled <= width)
            return error_set(err, ERR_INVALID,
                             "line %" PRId64 " may be a title or the header: give --skip with the "
                             "number of lines above the header",
                             csv_row_line(&above->row));
    }
    return OK;
}

/* A title is narrower than the rows. */
static enum status find_header(const struct sample *sample, int64_t skip, const struct split **out,
                               struct error *err)
{
    size_t width = commonest(sample, false).value > 1 ? commonest(sample, true).value : 1;
    const struct split *first = sample->rows.items;
    const struct split *end = first + sample->rows.count;
    for (*out = first; *out < end; ++*out)
        if (skip >= 0 ? csv_row_line(&(*out)->row) > skip : (*out)->extent >= width)
            break;
    if (*out == end)
        return error_set(err, ERR_INVALID, "there is no header within %d rows that --skip leaves",
                         SAMPLE_ROWS);
    if (skip >= 0)
        return OK;
    if (!looks_like_data(*out))
        return stands_out(*out, end) ? OK : weigh_lines_above(first, out, err);
    while (*out > first && (*out)[-1].filled > 1 && looks_like_data(*out))
        --*out;
    if (!looks_like_data(*out))
        return OK; /* and the rows that are wider than it are refused */
    return error_set(err, ERR_INVALID,
                     "line %" PRId64 " looks like data, but must name the columns: add a header, "
                     "or give --skip with the number of lines above it",
                     csv_row_line(&(*out)->row));
}

static void take_names(struct job *job, const struct split *header, struct csv_file *file)
{
    file->names.count = header->fields;
    file->names.items = (const char **)arena_alloc(&job->arena, header->fields * sizeof(char *));
    file->is_spaced = header->extent > 1;
    for (size_t i = 0; i < header->fields; i++) {
        struct view name = view_trim(header->row.cells[i]);
        file->names.items[i] = arena_text(&job->arena, name);
        file->is_spaced &= i == 0 || i >= header->extent || name.data != header->row.cells[i].data;
    }
    file->header_line = header->row.filled_line;
}

enum status csv_inspect(struct job *job, const struct whole_file *whole,
                        const struct csv_options *options, struct csv_file *out, struct error *err)
{
    *out = (struct csv_file){.pads = options->pads};
    if (view_trim(whole->bytes).size == 0)
        return OK;
    choose_dialect(job, whole, options->delimiter, out);
    OWNED(sample_free) struct sample sample = {0};
    enum status status = take_sample(job, whole, out, &sample, err);
    if (status != OK && strcmp(out->delimiter, "\t") == 0) { /* TSV proper has no quoting */
        out->quoting = "quote = '', escape = ''";
        sample.rows.count = 0;
        status = take_sample(job, whole, out, &sample, err);
    }
    if (status != OK || sample.rows.count == 0)
        return status;
    const struct split *header;
    TRY(find_header(&sample, options->skip, &header, err));
    out->title_rows = header - sample.rows.items;
    take_names(job, header, out);
    return OK;
}

struct reading {
    const struct csv_file *file;
    csv_row_visit *visit;
    void *context;
    struct view *cells;
    size_t named; /* up to the last column with a name */
};

static bool is_header_again(const struct csv_file *file, const struct view *cells)
{
    for (size_t i = 0; i < file->names.count; i++)
        if (!view_is(view_trim(view_skip_bom(cells[i])), file->names.items[i]))
            return false;
    return file->names.count > 1;
}

static enum status take_row(void *context, const struct split *split, struct error *err)
{
    struct reading *reading = context;
    const struct csv_file *file = reading->file;
    if (split->row.filled_line <= file->header_line)
        return OK;
    bool is_long = split->extent > file->names.count;
    if (is_long || (split->fields < reading->named && !file->pads))
        return error_set(err, ERR_INVALID,
                         "line %" PRId64 " has %zu field%s, but the header has %zu: look for %s",
                         csv_row_line(&split->row), split->fields, split->fields == 1 ? "" : "s",
                         file->names.count,
                         is_long ? "a delimiter that is not in quotes, or give --skip with the "
                                   "number of lines above the header"
                                 : "a footer or a quote that is not closed, or give --pad to take "
                                   "the others as empty");
    for (size_t i = 0; i < file->names.count; i++) {
        struct view cell = i < split->fields ? split->row.cells[i] : view_text("");
        reading->cells[i] = file->is_spaced ? view_trim(cell) : cell;
    }
    struct csv_row row = {reading->cells, split->row.whole, split->row.filled_line};
    return is_header_again(file, row.cells) ? OK : reading->visit(reading->context, &row, err);
}

enum status csv_read(struct job *job, const struct whole_file *whole, const struct csv_file *file,
                     csv_row_visit *visit, void *context, struct error *err)
{
    if (file->names.count == 0)
        return OK;
    struct reading reading = {file, visit, context,
                              arena_alloc(&job->arena, file->names.count * sizeof(struct view))};
    for (size_t i = 0; i < file->names.count; i++)
        reading.named = *file->names.items[i] ? i + 1 : reading.named;
    struct splitter splitter = {whole, take_row, &reading};
    TRY(split_rows(job, file, "", &splitter, err));
    /* DuckDB drops all that follows a quote which is never closed. */
    int64_t lines;
    find_filled_line(whole->bytes, INT64_MAX, &lines);
    if (splitter.lines >= lines)
        return OK;
    return error_set(err, ERR_INVALID,
                     "line %" PRId64 " or the next opens a quote that is not closed",
                     csv_row_line(&(struct csv_row){NULL, whole, splitter.last_row_line}));
}
