#include "sql/csv_types.h"

#include "base/map.h"
#include "format/text.h"
#include "sql/cell.h"
#include "sql/csv_values.h"

#include <inttypes.h>

/* The ways to read a value. Each pair is of rivals. */
enum way {
    AS_POINT_NUMBER, /* 1,234.5 */
    AS_COMMA_NUMBER, /* 1.234,5 */
    AS_DAY_FIRST,
    AS_MONTH_FIRST,
    AS_BOOLEAN,
    AS_TEXT,
};

#define BIT(way) (1U << (way))
#define DATE_WAYS (BIT(AS_DAY_FIRST) | BIT(AS_MONTH_FIRST))

enum {
    EXACT_DIGITS = 15, /* of an integer in a double */
    EXAMPLE_MAX_BYTES = 40,
};

struct csv_column {
    const char *name;
    struct view key; /* as JSON, with its colon */
    bool is_unnamed;
    int64_t values;
    int64_t numerals;     /* values of only digits and marks */
    const char *stray;    /* the first of the others */
    unsigned ways;        /* that read every value */
    bool has_fraction[2]; /* for the two ways to read a number */
    bool has_groups[2];
    bool is_time;        /* every value is one, with a zone */
    bool is_surely_date; /* a value is spelled as no version is */
    const char *version; /* the first value like 1.2.2024 */
    char delimiter;
    const char *example; /* of a value that rivals read differently */
    enum way way;
};

struct csv_columns {
    const struct csv_file *file;
    struct csv_column *items;
    size_t count;
};

static bool is_word(struct view text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool is_null(const struct csv_types *types, struct view cell)
{
    return cell.size == 0 || (types->null_text != NULL && view_is(cell, types->null_text));
}

static bool is_string_in_table(const struct csv_types *types, const char *name)
{
    size_t i;
    json_t *field;
    json_array_foreach(types->table_fields, i, field)
        if (json_text_is(field, "name", name))
            return json_text_is(field, "type", "string");
    return false;
}

static struct csv_column new_column(struct csv_types *types, const char *name)
{
    OWNED(buf_free) struct buf key = {0};
    put_json_string(view_text(name), &key);
    buf_put_u8(&key, ':');
    return (struct csv_column){name, arena_copy(&types->arena, buf_view(&key)),
                               .ways =
                                   is_string_in_table(types, name) ? DATE_WAYS : BIT(AS_TEXT) - 1};
}

void csv_types_begin(struct csv_types *types, const struct csv_file *file)
{
    for (types->current = 0; types->current < types->files.count; types->current++)
        if (types->files.items[types->current].file == file)
            return;
    OWNED(map_free) struct map taken = {0};
    struct csv_columns columns = {file};
    arena_array(&types->arena, &columns, file->names.count);
    for (size_t i = 0; i < columns.count; i++) {
        const char *given = file->names.items[i];
        const char *base = *given ? given : arena_printf(&types->arena, "column%zu", i + 1);
        const char *name = base;
        for (size_t n = 2; map_put(&taken, view_text(name), types) != NULL; n++)
            name = arena_printf(&types->arena, "%s__%zu", base, n);
        columns.items[i] = new_column(types, name);
        columns.items[i].is_time = true;
        columns.items[i].is_unnamed = !*given;
        columns.items[i].delimiter = file->delimiter[0];
    }
    vec_push(&types->files, columns);
}

static bool reads_as(struct csv_column *column, enum way way, struct view value, struct buf *out)
{
    if (way == AS_BOOLEAN)
        return is_word(value, "true") || is_word(value, "false");
    if (way >= AS_DAY_FIRST)
        return csv_read_date(value, way == AS_DAY_FIRST, out);
    struct csv_number number;
    bool reads = csv_read_number(value, way == AS_POINT_NUMBER, &number, out);
    column->has_fraction[way] |= number.has_fraction;
    column->has_groups[way] |= number.has_groups;
    return reads;
}

static const char *cite(struct csv_types *types, struct view value, const struct csv_row *row)
{
    size_t size = MIN(value.size, EXAMPLE_MAX_BYTES);
    while (!utf8_is_valid(view_of(value.data, size)))
        size--;
    return arena_printf(&types->arena, "'%.*s' in line %" PRId64, (int)size, value.data,
                        csv_row_line(row));
}

static void count_value(struct csv_types *types, struct csv_column *column, struct view value,
                        const struct csv_row *row)
{
    bool is_numeral = csv_is_numeral(value);
    column->values++;
    column->numerals += is_numeral;
    if (!is_numeral && column->stray == NULL)
        column->stray = cite(types, value, row);
}

static void note_spelling(struct csv_types *types, struct csv_column *column, struct view date,
                          const struct csv_row *row)
{
    enum csv_spelling spelling = csv_spelling_of(date);
    column->is_surely_date |= spelling == SPELT_AS_DATE;
    if (spelling == SPELT_AS_VERSION && column->version == NULL)
        column->version = cite(types, date, row);
}

void csv_types_survey(struct csv_types *types, const struct csv_row *row)
{
    const struct csv_columns *columns = &types->files.items[types->current];
    for (size_t i = 0; i < columns->count; i++) {
        struct csv_column *column = &columns->items[i];
        struct view value = view_trim(row->cells[i]);
        if (is_null(types, value))
            continue;
        count_value(types, column, value, row);
        types->readings[0].size = 0;
        column->is_time = column->is_time && csv_read_time(value, &types->readings[0]);
        for (enum way way = 0; way < AS_TEXT && column->ways != 0; way++) {
            struct buf *read = &types->readings[way % 2];
            read->size = 0;
            if ((column->ways & BIT(way)) && !reads_as(column, way, value, read))
                column->ways &= ~BIT(way);
            unsigned pair = way % 2 == 1 ? column->ways >> (way - 1) & 3 : 0;
            if (pair != 0 && column->example == NULL &&
                (pair != 3 || !view_equal(buf_view(&types->readings[0]), buf_view(read))))
                column->example = cite(types, value, row);
        }
        if ((column->ways & DATE_WAYS) && !column->is_surely_date)
            note_spelling(types, column, value, row);
    }
}

/* Whether a column can be read in only this way of its pair, and shows it. "1,5" in a file of
 * commas is as likely to be a list. */
static bool proves(const struct csv_column *column, enum way way)
{
    return column->values > 0 && (column->ways & (BIT(way) | BIT(way ^ 1))) == BIT(way) &&
           (way >= AS_DAY_FIRST || column->has_fraction[way]) &&
           !(way == AS_COMMA_NUMBER && column->delimiter == ',');
}

/* The way of a pair that was asked for, or that the file's columns which prove one agree on. */
static enum way settle_pair(const struct csv_columns *columns, enum way first, enum way given)
{
    bool proved[2] = {false, false};
    vec_each(column, columns)
        for (enum way way = first; way <= first + 1; way++)
            proved[way - first] |= proves(column, way);
    return given != AS_TEXT ? given : proved[0] == proved[1] ? AS_TEXT : first + proved[1];
}

/* AS_TEXT if the column does not say, and nor does `usual`. */
static enum way choose(const struct csv_column *column, enum way first, enum way usual)
{
    unsigned ways = column->ways >> first & 3;
    if (usual != AS_TEXT && (column->ways & BIT(usual)))
        return usual;
    for (enum way way = first; way <= first + 1; way++)
        if (proves(column, way))
            return way;
    /* 1.234 is a thousand only where semicolons are needed because commas are decimal. */
    bool is_plain = first == AS_POINT_NUMBER && !column->has_groups[AS_POINT_NUMBER] &&
                    column->delimiter != ';';
    return ways == 3 && (column->example == NULL || is_plain) ? first : AS_TEXT;
}

static void keep_versions(const struct csv_columns *columns, json_t *warnings)
{
    vec_each(column, columns) {
        if (!(column->ways & DATE_WAYS) || column->is_surely_date || column->version == NULL)
            continue;
        column->ways = 0;
        json_array_append_new(warnings,
                              json_sprintf("the column %s stays text, as %s may be a version; "
                                           "--date-order dmy or mdy reads it as a date",
                                           column->name, column->version));
    }
}

static void settle_file(const struct csv_types *types, const struct csv_columns *columns,
                        json_t *warnings)
{
    if (types->date_order == NULL)
        keep_versions(columns, warnings);
    enum way numbers = settle_pair(columns, AS_POINT_NUMBER,
                                   !types->decimal_mark         ? AS_TEXT
                                   : types->decimal_mark == '.' ? AS_POINT_NUMBER
                                                                : AS_COMMA_NUMBER);
    enum way dates = settle_pair(columns, AS_DAY_FIRST,
                                 !types->date_order            ? AS_TEXT
                                 : types->date_order[0] == 'd' ? AS_DAY_FIRST
                                                               : AS_MONTH_FIRST);
    vec_each(column, columns) {
        bool is_date = column->ways & DATE_WAYS;
        column->way = column->ways & BIT(AS_BOOLEAN) ? AS_BOOLEAN
                      : is_date                      ? choose(column, AS_DAY_FIRST, dates)
                                                     : choose(column, AS_POINT_NUMBER, numbers);
        if (column->way == AS_TEXT && column->ways != 0 && column->example != NULL)
            json_array_append_new(
                warnings, json_sprintf("the column %s stays text, as %s is ambiguous; %s reads it",
                                       column->name, column->example,
                                       is_date ? "--date-order dmy or mdy" : "--decimal . or ,"));
        else if (column->way == AS_TEXT && column->stray != NULL &&
                 2 * column->numerals > column->values && !is_string_in_table(types, column->name))
            json_array_append_new(
                warnings, json_sprintf("the column %s stays text, as %s is no number; if that "
                                       "stands for no value, give it as --null",
                                       column->name, column->stray));
    }
}

/* What the files that have values in a column make of it. */
struct agreement {
    enum way way;
    bool has_fraction;
};

static void agree(struct agreement *agreed, const struct csv_column *column)
{
    if (agreed->way / 2 != column->way / 2 || column->way == AS_TEXT)
        agreed->way = AS_TEXT;
    agreed->has_fraction |= column->way <= AS_COMMA_NUMBER && column->has_fraction[column->way];
}

void csv_types_settle(struct csv_types *types, json_t *warnings)
{
    OWNED(map_free) struct map by_name = {0};
    vec_each(columns, &types->files) {
        settle_file(types, columns, warnings);
        vec_each(column, columns) {
            struct agreement *agreed = map_get(&by_name, view_text(column->name));
            if (column->values == 0)
                continue;
            if (agreed == NULL) {
                agreed = arena_alloc(&types->arena, sizeof *agreed);
                agreed->way = column->way;
                map_put(&by_name, view_text(column->name), agreed);
            }
            agree(agreed, column);
        }
    }
    vec_each(columns, &types->files) {
        vec_each(column, columns) {
            const struct agreement *agreed = map_get(&by_name, view_text(column->name));
            column->way = agreed && agreed->way != AS_TEXT ? column->way : AS_TEXT;
            column->has_fraction[column->way % 2] = agreed && agreed->has_fraction;
        }
    }
}

/* Among fractions an integer gets one too, or a table could make the column a long. */
static bool put_number(const struct csv_column *column, struct view value, struct buf *out)
{
    size_t start = out->size;
    struct csv_number number;
    if (!csv_read_number(value, column->way == AS_POINT_NUMBER, &number, out))
        return false;
    if (column->has_fraction[column->way] && !number.has_fraction &&
        out->size - start <= EXACT_DIGITS)
        buf_put_text(out, ".0");
    return true;
}

static bool put_typed(const struct csv_column *column, struct view value, struct buf *out)
{
    if (column->way <= AS_COMMA_NUMBER)
        return put_number(column, value, out);
    if (column->way == AS_BOOLEAN) {
        buf_put_text(out, is_word(value, "true") ? "true" : "false");
        return is_word(value, "true") || is_word(value, "false");
    }
    OWNED(buf_free) struct buf date = {0};
    if (column->is_time ? !csv_read_time(value, &date)
                        : !csv_read_date(value, column->way == AS_DAY_FIRST, &date))
        return false;
    put_json_string(buf_view(&date), out);
    return true;
}

void csv_types_put(const struct csv_types *types, const struct csv_row *row, struct buf *out)
{
    buf_put_u8(out, '{');
    const struct csv_columns *columns = &types->files.items[types->current];
    for (size_t i = 0, written = 0; i < columns->count; i++) {
        const struct csv_column *column = &columns->items[i];
        if (column->is_unnamed && column->values == 0)
            continue;
        buf_put_text(out, written++ ? "," : "");
        buf_put_view(out, column->key);
        bool is_text = column->way == AS_TEXT && !column->is_time;
        struct view value = is_text ? row->cells[i] : view_trim(row->cells[i]);
        size_t start = out->size;
        if (is_null(types, value)) {
            buf_put_text(out, "null");
        } else if (is_text || !put_typed(column, value, out)) {
            out->size = start; /* the file may have changed since the survey */
            put_json_string(value, out);
        }
    }
    buf_put_u8(out, '}');
}

void csv_types_free(struct csv_types *types)
{
    arena_free(&types->arena);
    vec_free(&types->files);
    buf_free(&types->readings[0]);
    buf_free(&types->readings[1]);
}
