/* Splitting records into columns, and reading the shapes, residues and block index of a file. */
#include "convert/block_index.h"
#include "convert/shredder.h"
#include "fuzz.h"

#define SAMPLE                                                                                  \
    "{\"n\":7,\"x\":1.50,\"ok\":true,\"at\":\"2026-03-31T03:17:37.5+02:00\",\"s\":\"\\u00e9\"," \
    "\"big\":1e400,\"in\":{\"list\":[1,null,2]}}"

struct block_of_rows {
    struct inference inference;
    struct shredder shredder;
};

static void block_free(struct block_of_rows *block)
{
    shredder_free(&block->shredder);
    inference_free(&block->inference);
}

static void block_start(struct block_of_rows *block, size_t columns_max)
{
    OWNED(schema_free) struct schema first = {0};
    layout_new_schema(&first);
    json_auto_t *schema = schema_to_json(&first, 0);
    struct error err;
    ASSERT(inference_init(&block->inference, schema, NULL, first.last_id, columns_max, &err) == OK);
    layout_add_hidden(&block->inference.schema);
    block->shredder.inference = &block->inference;
    shredder_start_block(&block->shredder);
}

/* The shredder itself rebuilds the record and compares it. */
static void block_add(struct block_of_rows *block, struct view value)
{
    OWNED(mem_release) uint8_t *copy = exact_copy(value);
    struct record record = {.value = view_of(copy, value.size), .headers = view_of("", 1)};
    enum shred_outcome outcome = shredder_add(&block->shredder, 0, &record, 1000);
    if (outcome == SHRED_SCHEMA_CHANGED)
        outcome = shredder_add(&block->shredder, 0, &record, 1000);
    ASSERT(outcome != SHRED_MISMATCH);
}

/* The first byte limits the columns, and each line is a value. */
static void run_records(struct view input)
{
    if (input.size == 0)
        return;
    OWNED(block_free) struct block_of_rows block = {0};
    block_start(&block, input.data[0]);
    for (struct view rest = view_from(input, 1); rest.data != NULL;)
        block_add(&block, view_split(&rest, '\n'));
}

static void seed_records(struct seeds *seeds)
{
    seed_texts(
        seeds, "z" SAMPLE "\n" SAMPLE, "\3" SAMPLE "\nplain text\n\xff\n",
        "z{\"a\":1}\n{\"a\":2.5}\n{\"a\":\"b\"}\n{\"a\":{\"A\":[]},\"a\":[{}]}\n{\"a\":null}",
        "z{\"a.b\":1,\"a\":{\"b\":[[2]]},\"_file\":\"\\udc00\"}",
        "z{\"labels\":{\"app/name\":\"a\",\"k8s.io/x\":\"b\"}}\n{\"labels\":{\"c\":1}}");
}

static struct column *own_column(struct block_of_rows *block, enum own_column column)
{
    return &block->shredder.columns.items[block->shredder.own[column]];
}

/* Rebuilds the sample as if its file held the input in one of the hidden columns. */
static void rebuild_with(enum own_column hidden, struct view input)
{
    OWNED(block_free) struct block_of_rows block = {0};
    block_start(&block, 100);
    block_add(&block, view_text(SAMPLE));
    struct column *column = own_column(&block, hidden);
    column->values.count = column->bytes.size = 0;
    column_put_bytes(column, input, false);

    OWNED(rebuilder_free) struct rebuilder rebuilder = {0};
    OWNED(buf_free) struct buf bytes = {0};
    struct row row;
    ASSERT(rebuilder_start(&rebuilder, &block.shredder.columns));
    if (rebuild_row(&rebuilder, &bytes, &row))
        ASSERT(row_record(&row, &bytes).value.size <= bytes.size);
}

static void seed_hidden(struct seeds *seeds, enum own_column hidden)
{
    OWNED(block_free) struct block_of_rows block = {0};
    block_start(&block, 100);
    block_add(&block, view_text(SAMPLE));
    ASSERT(own_column(&block, hidden)->values.count == 1);
    seed_bytes(seeds, column_bytes(own_column(&block, hidden), 0));
}

static void run_shape(struct view input)
{
    rebuild_with(COLUMN_SHAPE_TEXT, input);
}

static void seed_shape(struct seeds *seeds)
{
    seed_hidden(seeds, COLUMN_SHAPE_TEXT);
}

static void run_residue(struct view input)
{
    rebuild_with(COLUMN_RESIDUE, input);
}

static void seed_residue(struct seeds *seeds)
{
    seed_hidden(seeds, COLUMN_RESIDUE);
    seed_texts(seeds, "\7\3\11\20\1");
}

static void run_block_index(struct view input)
{
    OWNED(vec_free) struct block_index index = {0};
    struct error err;
    if (block_index_read(input, &index, &err) == OK)
        ASSERT(block_index_find(&index, 1, 5) <= index.count);
}

static void seed_block_index(struct seeds *seeds)
{
    struct block blocks[] = {{0, 8192, 100000, 0, 8191, 7}, {8192, 10, 500, 1, 9, UINT64_MAX}};
    OWNED(buf_free) struct buf text = {0};
    block_index_write(&(struct block_index){blocks, COUNT_OF(blocks)}, &text);
    seed_bytes(seeds, buf_view(&text));
}

const struct subject shapes_subjects[] = {
    {run_records, seed_records},
    {run_shape, seed_shape},
    {run_residue, seed_residue},
    {run_block_index, seed_block_index},
    {0},
};
