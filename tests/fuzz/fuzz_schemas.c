/* The registry's three languages, records in its wire format, and a file's recipes and patches. */
#include "format/patch.h"
#include "fuzz.h"
#include "schema/compatibility.h"
#include "wire_samples.h"

/* Its printed form is a schema too, and binding it a second time changes nothing. */
static void run_schema(enum wire_format format, struct view input)
{
    OWNED(mem_release) uint8_t *copy = exact_copy(input);
    struct wire_source source = {"", view_of(copy, input.size)};
    OWNED(wire_schema_free) struct wire_schema schema = {0};
    OWNED(wire_schema_free) struct wire_schema again = {0};
    struct error err;
    if (input.size == 0 || wire_schema_compile(format, &(struct wire_sources){&source, 1},
                                               input.size % 2, &schema, &err) != OK)
        return;
    source.text = format == WIRE_PROTOBUF ? schema.serialized : schema.text;
    ASSERT(wire_schema_compile(format, &(struct wire_sources){&source, 1}, false, &again, &err) ==
           OK);
    json_auto_t *faults = json_array();
    compatibility_check(&again, &schema, faults);

    const struct wire_type *type =
        schema.root->nested.count ? schema.root->nested.items[0] : schema.root;
    OWNED(inference_free) struct inference inference = {0};
    OWNED(arena_free) struct arena arena = {0};
    start_inference(&inference, 50);
    for (int round = 0; type->kind == WIRE_RECORD && round < 2; round++) {
        inference.changed = false;
        wire_plan_bind(&inference, format, type, &arena);
        ASSERT(round == 0 || !inference.changed);
    }
}

static void run_avro(struct view input)
{
    run_schema(WIRE_AVRO, input);
}

static void run_protobuf(struct view input)
{
    run_schema(WIRE_PROTOBUF, input);
}

static void run_json(struct view input)
{
    run_schema(WIRE_JSON, input);
}

static void seed_quoted(struct seeds *seeds, const char *sample)
{
    OWNED(mem_release) char *text = sample_text(sample);
    seed_bytes(seeds, view_text(text));
}

static void seed_avro(struct seeds *seeds)
{
    seed_quoted(seeds, sample_schemas[0]);
    seed_quoted(seeds, sample_schemas[1]);
}

static void seed_protobuf(struct seeds *seeds)
{
    seed_quoted(seeds, sample_schemas[2]);
    seed_quoted(seeds, sample_schemas[3]);
}

static void seed_json(struct seeds *seeds)
{
    seed_quoted(
        seeds,
        "{'properties':{'a':{'$ref':'#/$defs/a~1b'},'b':{'type':'array','items':{'$ref':'#'}},"
        "'c':{'oneOf':[{'type':'null'},{'type':'string','format':'date','enum':['x']}]}},"
        "'required':['a'],'not':{'multipleOf':2},'$defs':{'a/b':{'type':['object','null'],"
        "'additionalProperties':{'type':'number','maximum':1}}}}");
}

static struct resolver *samples(void)
{
    static struct resolver resolver;
    if (!resolver.is_listed)
        sample_resolver(&resolver);
    return &resolver;
}

struct rows {
    struct inference inference;
    struct shredder shredder;
};

static void rows_free(struct rows *rows)
{
    shredder_free(&rows->shredder);
    inference_free(&rows->inference);
}

/* The shredder itself rebuilds each row and compares it; the whole block must then do so too. */
static void shred_twice(struct rows *rows, size_t columns_max, struct view value)
{
    start_inference(&rows->inference, columns_max);
    rows->shredder = (struct shredder){&rows->inference, .resolver = samples()};
    shredder_start_block(&rows->shredder);
    struct record record = {.value = value, .headers = view_of("", 1)};
    while (rows->shredder.rows < 2)
        ASSERT(shredder_add(&rows->shredder, 0, &record, 1000) != SHRED_MISMATCH);
    OWNED(rebuilt_rows_free) struct rebuilt_rows rebuilt = {0};
    uint64_t checksum;
    ASSERT(rebuild_rows(&rows->shredder.columns, 2, &rebuilt, &checksum));
    ASSERT(checksum == rows->shredder.checksum);
}

static void run_record(struct view input)
{
    OWNED(mem_release) uint8_t *copy = exact_copy(input);
    OWNED(rows_free) struct rows rows = {0};
    shred_twice(&rows, input.size % 2 ? 200 : input.size % 31, view_of(copy, input.size));
}

static void seed_record(struct seeds *seeds)
{
    for (uint64_t i = 0, seed = 1; i < (uint64_t)4 * SAMPLE_SCHEMAS; i++) {
        OWNED(buf_free) struct buf value = {0};
        put_wire_sample(samples(), 1 + i % SAMPLE_SCHEMAS, i >= SAMPLE_SCHEMAS, &seed, &value);
        seed_bytes(seeds, buf_view(&value));
    }
}

static struct column *shred_sample(struct rows *rows, uint32_t id)
{
    OWNED(buf_free) struct buf value = {0};
    put_wire_sample(samples(), id, false, &(uint64_t){3}, &value);
    shred_twice(rows, 200, buf_view(&value));
    return &rows->shredder.columns.items[rows->shredder.own[COLUMN_SHAPE_TEXT]];
}

static void run_recipe(struct view input)
{
    OWNED(rows_free) struct rows rows = {0};
    struct column *texts = shred_sample(&rows, input.size > 1 && input.data[1] ? 3 : 1);
    texts->values.count = texts->bytes.size = 0;
    column_put_bytes(texts, input, false);
    OWNED(rebuilt_rows_free) struct rebuilt_rows rebuilt = {0};
    if (rebuild_rows(&rows.shredder.columns, 2, &rebuilt, &(uint64_t){0}))
        ASSERT(rebuilt.rows.count == 2);
}

static void seed_recipe(struct seeds *seeds)
{
    for (uint32_t id = 1; id <= SAMPLE_SCHEMAS; id += 2) {
        OWNED(rows_free) struct rows rows = {0};
        seed_bytes(seeds, column_bytes(shred_sample(&rows, id), 0));
    }
}

/* The halves of the input are a base and a target; the second is also tried as a patch. */
static void run_patch(struct view input)
{
    struct view base = view_of(input.data, input.size / 2);
    struct view rest = view_from(input, base.size);
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(buf_free) struct buf patch = {0};
    buf_put_view(&bytes, base);
    patch_make(base, rest, &patch);
    ASSERT(patch_apply(buf_view(&patch), &bytes, 0) && view_equal(buf_view(&bytes), rest));
    (void)!patch_apply(rest, &bytes, 0);
}

static void seed_patch(struct seeds *seeds)
{
    seed_texts(seeds, "the first of two parts, and more;and more, the first of two parts;");
}

const struct subject schemas_subjects[] = {
    {run_avro, seed_avro},
    {run_protobuf, seed_protobuf},
    {run_json, seed_json},
    {run_record, seed_record},
    {run_recipe, seed_recipe},
    {run_patch, seed_patch},
    {0},
};
