/* What a topic declares about its table, and records that meet declared columns. */
#include "convert/shredder.h"
#include "format/declared.h"
#include "fuzz.h"

static void run_partitioning(struct view input)
{
    OWNED(mem_release) char *text = view_to_text(input);
    OWNED(declared_free) struct declared first = {0};
    OWNED(declared_free) struct declared again = {0};
    OWNED(buf_free) struct buf usual = {0};
    struct error err;
    if (declared_read_partitioning(&first, text, &err) != OK)
        return;
    declared_put_partitioning(&first, &usual);
    ASSERT(declared_read_partitioning(&again, buf_text(&usual), &err) == OK);
    ASSERT(again.partitioning.count == first.partitioning.count);
}

static void seed_partitioning(struct seeds *seeds)
{
    seed_texts(seeds, "hour(ts), a.`b c`", "(bucket(4, @id), truncate[2](\"s\"))", "none");
}

static void add_columns(struct inference *inference, struct field *parent,
                        const struct field *model)
{
    for (size_t i = 0; i < model->children.count; i++) {
        const struct field *wanted = model->children.items[i];
        add_columns(inference,
                    model->type == TYPE_STRUCT
                        ? inference_add(inference, parent, wanted->name, wanted)
                        : parent->children.items[i],
                    wanted);
    }
}

/* The first line is a table.schema, and each further one a record. */
static void run_records(struct view input)
{
    OWNED(mem_release) char *text = view_to_text(view_split(&input, '\n'));
    OWNED(declared_free) struct declared declared = {0};
    OWNED(schema_free) struct schema own = {0};
    OWNED(inference_free) struct inference inference = {0};
    OWNED(shredder_free) struct shredder shredder = {&inference, TABLE_FORMAT_JSON};
    struct error err;
    if (declared_read_columns(&declared, text, &err) != OK ||
        declared_read_time(&declared, "ts", FORM_EPOCH_S, &err) != OK)
        return;
    layout_new_schema(&own);
    json_auto_t *schema = schema_to_json(&own, 0);
    ASSERT(inference_init(&inference, schema, NULL, own.last_id, 64, &err) == OK);
    add_columns(&inference, inference.schema.root, declared.columns.root);
    inference.first_new_id = inference.schema.last_id + 1;
    layout_add_hidden(&inference.schema);
    shredder_start_block(&shredder);
    while (input.data != NULL) {
        struct view line = view_split(&input, '\n');
        OWNED(mem_release) uint8_t *exact = exact_copy(line);
        struct record record = {.value = view_of(exact, line.size), .headers = view_of("", 1)};
        enum shred_outcome outcome;
        while ((outcome = shredder_add(&shredder, 0, &record, 0)) == SHRED_SCHEMA_CHANGED)
            continue;
        ASSERT(outcome == SHRED_DONE);
    }
}

static void seed_records(struct seeds *seeds)
{
    seed_texts(
        seeds,
        "a decimal(30,2), b uuid, c binary, d timestamp, e float\n"
        "{\"a\":-1.5e1,\"c\":\"AA==\",\"d\":\"2026-03-31 03:17:37.5\",\"e\":0.10,\"ts\":1.5}\n"
        "{\"b\":\"123e4567-e89b-12d3-a456-426614174000\",\"a\":\"7\"}",
        "m map<string,json>, o.l list<map<string,date>>\n"
        "{\"m\":{\"a\":[1],\"\\u003c\":null},\"labels\":{\"a\":\"b\"}}\n"
        "{\"m\":{},\"labels\":{\"a\":\"\\/\",\"a\":1},\"o\":{\"l\":[{\"k\":\"2024-01-02\"}]}}");
}

const struct subject columns_subjects[] = {
    {run_partitioning, seed_partitioning},
    {run_records, seed_records},
    {0},
};
