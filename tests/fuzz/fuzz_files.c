/* The part of `produce` that reads a file's bytes itself: the values of CSV cells. */
#include "format/json_tree.h"
#include "format/text.h"
#include "fuzz.h"
#include "sql/csv_types.h"

/* Each line is a row of one cell. Whatever is made of the column, every record is JSON. */
static void run_cells(struct view input)
{
    if (!utf8_is_valid(input) || memchr(input.data, '\r', input.size) != NULL)
        return;
    const char *name = "v";
    struct csv_file file = {.delimiter = input.size % 2 ? ";" : ",", .names = {&name, 1}};
    struct whole_file whole = {.bytes = input};
    struct view cell;
    struct csv_row row = {&cell, &whole, 1};
    OWNED(csv_types_free) struct csv_types types = {0};
    csv_types_begin(&types, &file);
    for (struct view rest = input; rest.data != NULL;) {
        cell = view_split(&rest, '\n');
        csv_types_survey(&types, &row);
    }
    json_auto_t *warnings = json_array();
    csv_types_settle(&types, warnings);
    OWNED(buf_free) struct buf record = {0};
    OWNED(vec_free) struct json_tree tree = {0};
    for (struct view rest = input; rest.data != NULL; record.size = 0) {
        cell = view_split(&rest, '\n');
        csv_types_put(&types, &row, &record);
        ASSERT(json_tree_parse(buf_view(&record), 10, &tree, &(struct error){0}) == OK);
    }
}

static void seed_cells(struct seeds *seeds)
{
    seed_texts(seeds, "1\n-2.5e-3\n1,234.5\n\n.5", "1.234,5\n\u22121\u00a0000", "007\nn/a\n1\n2",
               "25/03/2024 9:30\n1.2.2024", "03/04/2024", "TRUE\n false ", "1,234",
               "2026-03-31 10:00:00+02", "-\n\"\\");
}

const struct subject files_subjects[] = {
    {run_cells, seed_cells},
    {0},
};
