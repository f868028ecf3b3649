#include "cli/printer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistr.h>
#include <uniwidth.h>

enum {
    ROWS_BEFORE_SETTLING = 1000,
    PADDED_WIDTH_MAX = 100,
};

bool output_format_parse(const char *name, enum output_format *out)
{
    static const char *const names[] = {"table", "json", "csv"};
    for (*out = OUTPUT_TABLE; *out <= OUTPUT_CSV; ++*out)
        if (strcasecmp(name, names[*out]) == 0)
            return true;
    return false;
}

enum status output_flush(struct error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_from_errno(err, errno, "cannot write the output");
    return OK;
}

/* Control characters are spelled out, so that stored text cannot drive the terminal. */
static void put_visible(struct buf *out, struct view text)
{
    while (text.size > 0) {
        ucs4_t character;
        int size = u8_mbtoucr(&character, text.data, text.size);
        if (character == '\n' || character == '\r' || character == '\t')
            buf_printf(out, "\\%c", character == '\n' ? 'n' : "tr"[character == '\r']);
        else if (size < 0 || character < ' ' || (character >= 0x7f && character < 0xa0))
            buf_printf(out, "\\x%02x", size < 0 ? text.data[0] : character);
        else
            buf_put(out, text.data, (size_t)size);
        text = view_from(text, (size_t)MAX(size, 1));
    }
}

void print_problem(const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    OWNED(buf_free) struct buf line = {0};
    for (struct view rest = view_text(message); rest.data != NULL;) {
        buf_put_text(&line, line.size ? " " : "");
        put_visible(&line, view_split(&rest, '\n'));
    }
    fflush(stdout);
    fprintf(stderr, "streamlake: %s\n", buf_text(&line));
}

void print_lines(struct view text)
{
    OWNED(buf_free) struct buf line = {0};
    for (struct view rest = text; rest.size > 0; line.size = 0) {
        put_visible(&line, view_split(&rest, '\n'));
        puts(buf_text(&line));
    }
}

/* A spreadsheet would run such a cell. Numbers, and a sign on its own, are harmless. */
static bool looks_like_formula(struct view cell)
{
    if (cell.size < 2 || cell.data[0] == 0 || strchr("=+-@\t\r", cell.data[0]) == NULL)
        return false;
    OWNED(mem_release) char *text = view_to_text(cell);
    char *end;
    strtod(text, &end);
    return end != text + cell.size;
}

static void put_csv_cell(struct buf *out, struct view cell)
{
    OWNED(buf_free) struct buf guarded = {0};
    if (looks_like_formula(cell)) {
        buf_put_u8(&guarded, '\'');
        buf_put_view(&guarded, cell);
        cell = buf_view(&guarded);
    }
    bool plain = cell.size > 0 || cell.data == NULL;
    for (size_t i = 0; plain && i < cell.size; i++)
        plain = strchr("\",;\t\r\n", cell.data[i]) == NULL;
    if (plain)
        buf_put_view(out, cell);
    else
        buf_put_quoted(out, cell, '"');
}

static void end_line(struct printer *printer)
{
    buf_put_u8(&printer->line, '\n');
    fwrite(printer->line.data, 1, printer->line.size, stdout);
    printer->line.size = 0;
}

static size_t width_of(struct view text)
{
    return (size_t)u8_width(text.data, text.size, "UTF-8");
}

static void print_padded(struct printer *printer, const struct view *cells)
{
    for (size_t i = 0; i < printer->columns; i++) {
        buf_put_view(&printer->line, cells[i]);
        if (i + 1 < printer->columns)
            buf_printf(&printer->line, "%*s  ",
                       (int)(printer->widths[i] - MIN(printer->widths[i], width_of(cells[i]))), "");
    }
    end_line(printer);
}

static void print_held(struct printer *printer)
{
    for (size_t at = 0; at < printer->held.count; at += printer->columns)
        print_padded(printer, &printer->held.items[at]);
    printer->held.count = 0;
    printer->settled = true;
    arena_free(&printer->arena);
}

static void hold_row(struct printer *printer, const struct view *cells)
{
    for (size_t i = 0; i < printer->columns; i++) {
        put_visible(&printer->line, cells[i].data ? cells[i] : view_text("NULL"));
        struct view shown = arena_copy(&printer->arena, buf_view(&printer->line));
        printer->line.size = 0;
        vec_push(&printer->held, shown);
        if (!printer->settled)
            printer->widths[i] = MAX(printer->widths[i], MIN(width_of(shown), PADDED_WIDTH_MAX));
    }
    if (printer->settled || printer->held.count > ROWS_BEFORE_SETTLING * printer->columns)
        print_held(printer);
}

void printer_header(struct printer *printer, const struct view *names, size_t count)
{
    printer->columns = count;
    printer->widths = mem_zeroed(count * sizeof *printer->widths);
    if (printer->format != OUTPUT_JSON)
        printer_row(printer, names);
}

void printer_row(struct printer *printer, const struct view *cells)
{
    if (printer->format == OUTPUT_TABLE) {
        hold_row(printer, cells);
        return;
    }
    if (printer->format == OUTPUT_JSON)
        buf_put_view(&printer->line, cells[0]);
    for (size_t i = 0; printer->format == OUTPUT_CSV && i < printer->columns; i++) {
        buf_put_text(&printer->line, i > 0 ? "," : "");
        put_csv_cell(&printer->line, cells[i]);
    }
    end_line(printer);
}

void printer_finish(struct printer *printer)
{
    print_held(printer);
    free(printer->widths);
    vec_free(&printer->held);
    buf_free(&printer->line);
}

/* A table leaves a null blank. */
static struct view cell_of(const json_t *value, enum output_format format, struct arena *arena)
{
    if (value == NULL || json_is_null(value))
        return view_text(format == OUTPUT_TABLE ? "" : NULL);
    if (json_is_string(value))
        return json_view(value);
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(value, &text);
    return arena_copy(arena, buf_view(&text));
}

void printer_object_header(struct printer *printer, const char *const *columns)
{
    OWNED(vec_free) VEC(struct view) names = {0};
    for (; *columns != NULL; columns++)
        vec_push(&names, view_text(*columns));
    printer_header(printer, names.items, names.count);
}

void printer_object(struct printer *printer, const json_t *object, const char *const *columns)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view *cells = arena_alloc(&arena, printer->columns * sizeof *cells);
    if (printer->format == OUTPUT_JSON)
        cells[0] = cell_of(object, printer->format, &arena);
    for (size_t i = 0; printer->format != OUTPUT_JSON && i < printer->columns; i++)
        cells[i] = cell_of(json_object_get(object, columns[i]), printer->format, &arena);
    printer_row(printer, cells);
}

void print_objects(enum output_format format, const json_t *objects, const char *const *columns)
{
    OWNED(printer_finish) struct printer printer = {.format = format};
    printer_object_header(&printer, columns);
    size_t i;
    json_t *object;
    json_array_foreach(objects, i, object)
        printer_object(&printer, object, columns);
}

void print_members(enum output_format format, const json_t *object, const char *const *members)
{
    if (format != OUTPUT_TABLE) {
        json_auto_t *one = json_pack("[O]", object);
        print_objects(format, one, members);
        return;
    }
    OWNED(printer_finish) struct printer printer = {.format = format, .columns = 2};
    OWNED(arena_free) struct arena arena = {0};
    printer.widths = mem_zeroed(printer.columns * sizeof *printer.widths);
    for (; *members != NULL; members++) {
        struct view cells[] = {view_text(*members),
                               cell_of(json_object_get(object, *members), format, &arena)};
        if (cells[1].size > 0 && !view_is(cells[1], "{}") && !view_is(cells[1], "[]"))
            printer_row(&printer, cells);
    }
}
