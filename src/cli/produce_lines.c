#include "cli/produce_lines.h"

enum status check_is_text(struct view start, struct error *err)
{
    static const char *const others[][2] = {
        {"PAR1\x15", "Parquet; give --input parquet"},
        {"PK\x03\x04", "a ZIP archive or a workbook; unpack it, or save it as CSV"},
        {"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"},
        {"\xfd"
         "7zXZ",
         "compressed with xz; pipe it through xzcat"},
        {"BZh91AY&SY", "compressed with bzip2; pipe it through bzcat"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (view_starts_with(start, view_text(others[i][0])))
            return error_set(err, ERR_INVALID, "this is %s", others[i][1]);
    /* PowerShell redirects into it. Cut at each newline byte, it would be a table of noise. */
    if (starts_as_utf16(start))
        return error_set(err, ERR_INVALID,
                         "this is UTF-16; give --encoding utf-16, or --input lines to send its "
                         "bytes unchanged");
    return OK;
}

void stray_lines_free(struct stray_lines *strays)
{
    vec_free(&strays->tree);
}

static void note_if_stray(struct stray_lines *strays, struct view line, int64_t number)
{
    struct error ignored;
    if (json_tree_parse(line, SIZE_MAX, &strays->tree, &ignored) == ERR_INVALID &&
        strays->count++ == 0)
        strays->first = number;
}

static enum status send_line(struct view line, int64_t number, struct line_rules rules,
                             const struct record_sink *sink, struct error *err)
{
    struct view text = view_skip_bom(line);
    if (rules.skips_blank && view_trim(text).size == 0)
        return OK;
    if (rules.strips)
        line = view_of(text.data, text.size - (text.size > 0 && text.data[text.size - 1] == '\r'));
    if (line.size > sink->max_bytes)
        return record_too_long("line", number, sink->max_bytes, err);
    if (rules.strays != NULL)
        note_if_stray(rules.strays, line, number);
    return sink->take(sink->context, line, err);
}

enum status send_lines(struct input *input, struct line_rules rules, const struct record_sink *sink,
                       struct error *err)
{
    OWNED(buf_free) struct buf pending = {0};
    int64_t number = 1;
    for (;;) {
        size_t before = pending.size;
        if (input_read(input, &pending, err) != OK)
            return error_prefix(err, "line %lld", (long long)number);
        if (pending.size == before)
            return before > 0 ? send_line(buf_view(&pending), number, rules, sink, err) : OK;
        struct view rest = buf_view(&pending);
        if (number == 1 && !rules.trusts_bytes)
            TRY(check_is_text(rest, err));
        struct view line = view_split(&rest, '\n');
        for (; rest.data != NULL; line = view_split(&rest, '\n'))
            TRY(send_line(line, number++, rules, sink, err));
        if (line.size > sink->max_bytes)
            return record_too_long("line", number, sink->max_bytes, err);
        memmove(pending.data, line.data, pending.size = line.size);
        TRY(sink->take(sink->context, (struct view){0}, err));
    }
}
