/* Any record survives being split into columns, written as Parquet, and rebuilt. */
#include "base/random.h"
#include "convert/file_builder.h"
#include "format/patch.h"
#include "samples.h"
#include "support.h"
#include "wire_samples.h"

#include <inttypes.h>

#define PICK(seed, items) (items)[seeded_below(seed, COUNT_OF(items))]

enum {
    RECORDS = 200
};

static const char *const keys[] = {
    "a",     "b",       "c",       "a",       "b",       "c",       "A",    "a.b",
    "",      "\\u0061", "é",       "\\ud800", "\\u0000", "a__long", "a__2", "_kafka_offset",
    "_file", "_extra",  "element",
};
static const char *const scalars[] = {
    "null",
    "true",
    "false",
    "0",
    "-0",
    "7",
    "-9223372036854775808",
    "9007199254740993",
    "123456789012345678901234567890",
    "1.5",
    "1.50",
    "2.0",
    "-0.0",
    "1e2",
    "1E-7",
    "1e400",
    "5e-324",
    "0.1234567890123456789012",
    "\"\"",
    "\"text\"",
    "\"7\"",
    "\"é\\u00e9\\u00C9\"",
    "\"a\\/b/c\"",
    "\"\\ud83d\\ude00\"",
    "\"\\udc00\"",
    "\"\\u0000\\n\\u000a\"",
    "\"\\u003c>\"",
    "\"2026-03-31T03:17:37Z\"",
    "\"2026-03-31T03:17:37.260514+00:00\"",
    "\"1969-12-31T23:59:59.999999999-08:00\"",
    "\"2026-03-31 03:17:37.1234567890z\"",
    "\"2026-02-30T00:00:00Z\"",
    "\"2026-03-31T03:17:37\\u005a\"",
};

/* One seed chooses a value's structure and another its scalars, so that structures recur. */
struct dice {
    uint64_t structure;
    uint64_t detail;
};

static void put_space(struct buf *out, struct dice *dice)
{
    static const char *const spaces[] = {"", "", "", "", "", " ", "\t", "\r\n  "};
    buf_put_text(out, PICK(&dice->structure, spaces));
}

static void put_json(struct buf *out, struct dice *dice, int depth)
{
    uint64_t kind = depth == 0 ? 0 : seeded_below(&dice->structure, 2 + 2 * (uint64_t)depth);
    put_space(out, dice);
    if (kind >= 2) {
        const char *usual = PICK(&dice->structure, scalars);
        buf_put_text(out, seeded_below(&dice->detail, 4) ? usual : PICK(&dice->detail, scalars));
    } else {
        buf_put_u8(out, kind ? '[' : '{');
        for (uint64_t left = seeded_below(&dice->structure, 5); left > 0; left--) {
            if (kind == 0) {
                buf_printf(out, "\"%s\"", PICK(&dice->structure, keys));
                put_space(out, dice);
                buf_put_u8(out, ':');
            }
            put_json(out, dice, depth + 1);
            buf_put_text(out, left > 1 ? "," : "");
        }
        buf_put_u8(out, kind ? ']' : '}');
    }
    put_space(out, dice);
}

static void put_nested(struct buf *out, uint64_t depth, bool lists)
{
    for (uint64_t i = 0; i < depth; i++)
        buf_put_text(out, i > 0 && lists ? "[" : "{\"deep\":");
    buf_put_u8(out, '1');
    while (depth-- > 0)
        buf_put_u8(out, depth > 0 && lists ? ']' : '}');
}

static struct view make_value(struct arena *arena, uint64_t *seed, uint64_t family)
{
    OWNED(buf_free) struct buf out = {0};
    uint64_t luck = seeded_below(seed, 60);
    if (luck == 0)
        return (struct view){0};
    if (luck == 1)
        buf_put_text(&out, "\xef\xbb\xbf");
    if (luck == 2)
        put_nested(&out, 1 + seeded_below(seed, JSON_DEPTH_MAX + 100), family % 2);
    else
        put_json(&out, &(struct dice){family * 100 + seeded_below(seed, 12), seeded_next(seed)}, 0);
    size_t at = seeded_below(seed, out.size);
    if (luck == 3 || luck == 4)
        out.size = luck == 3 ? 0 : at;
    if (luck >= 5 && luck < 10)
        out.data[at] = (uint8_t)seeded_next(seed);
    return arena_copy(arena, buf_view(&out));
}

static struct view make_bytes(uint64_t *seed, bool nullable)
{
    static const char *const texts[] = {"", "key", "é", "\xff\xfe", "\xed\xa0\x80"};
    return view_text(nullable && seeded_below(seed, 3) == 0 ? NULL : PICK(seed, texts));
}

static struct record make_record(struct arena *arena, uint64_t *seed, uint64_t family)
{
    static const int64_t timestamps[] = {NO_TIMESTAMP,    0,  1700000000000, 253402300799999,
                                         253402300800000, -2, INT64_MIN,     INT64_MAX};
    OWNED(buf_free) struct buf headers = {0};
    int64_t count = (int64_t)seeded_below(seed, 4);
    buf_put_varint(&headers, count);
    if (seeded_below(seed, 20) == 0) { /* the count in more bytes than it needs */
        headers.data[0] |= 0x80;
        buf_put_u8(&headers, 0);
    }
    for (int64_t i = 0; i < 2 * count; i++)
        buf_put_sized(&headers, make_bytes(seed, i % 2));
    struct record record = {.headers = arena_copy(arena, buf_view(&headers))};
    record.timestamp = PICK(seed, timestamps);
    record.key = make_bytes(seed, true);
    record.value = make_value(arena, seed, family);
    return record;
}

struct trial {
    uint64_t seed;
    enum table_format format;
    size_t columns_max;
    bool verbatim;
    struct resolver *resolver; /* if set, most values are in the wire format */
    bool usual;                /* they are all Avro, as serializers write it */
    struct record records[RECORDS];
    struct inference inference;
    struct buf file;
    size_t rows_in_columns;
};

static void make_wire_value(struct trial *trial, uint64_t file, struct arena *arena, uint64_t *seed,
                            struct record *record)
{
    /* The first file has half of the schemas, whose columns the others then promote. */
    uint32_t id = trial->usual ? 1 + (uint32_t)seeded_below(seed, 1 + file)
                               : 1 + (uint32_t)seeded_below(seed, SAMPLE_SCHEMAS) * (file ? 1 : 2) %
                                         SAMPLE_SCHEMAS;
    uint64_t luck = trial->usual ? 9 : seeded_below(seed, 20);
    OWNED(buf_free) struct buf out = {0};
    put_wire_sample(trial->resolver, id, !trial->usual && luck % 2, seed, &out);
    size_t at = seeded_below(seed, out.size);
    if (luck < 2)
        out.data[at] = (uint8_t)seeded_next(seed);
    out.size = luck == 2 ? at : out.size;
    if (trial->usual)
        *record = (struct record){.headers = view_of("", 1)};
    if (luck != 3)
        record->value = arena_copy(arena, buf_view(&out));
}

static enum status write_file_bytes(void *file, struct view bytes, struct error *err)
{
    (void)err;
    buf_put_view(file, bytes);
    return OK;
}

static enum status read_file_bytes(void *file, uint64_t position, size_t size, uint8_t *to,
                                   struct error *err)
{
    (void)err;
    if (size > 0)
        memcpy(to, ((struct buf *)file)->data + position, size);
    return OK;
}

/* Returns false if the schema grew, when it must be tried again. */
static bool build_file(struct trial *trial)
{
    OWNED(file_builder_free) struct file_builder builder = {
        .sink = {write_file_bytes, &trial->file},
        .shredder = {&trial->inference, trial->format, trial->verbatim,
                     .resolver = trial->resolver},
    };
    trial->file.size = 0;
    for (size_t i = 0; i < RECORDS; i++) {
        assert_ok(file_builder_add(&builder, 3, &trial->records[i], 1000, &err));
        if (builder.mismatched)
            fail_msg("seed %" PRIu64 ": %.*s does not come back", trial->seed,
                     VIEW_ARGS(trial->records[i].value));
    }
    OWNED(arena_free) struct arena arena = {0};
    if (!builder.stale)
        assert_ok(file_builder_finish(&builder, &arena, &(struct data_file){0}, &err));
    return !builder.stale;
}

static void check_file(struct trial *trial)
{
    OWNED(parquet_reader_free) struct parquet_reader *reader = NULL;
    OWNED(columns_free) struct columns columns = {0};
    OWNED(rebuilder_free) struct rebuilder rebuilder = {0};
    OWNED(buf_free) struct buf bytes = {0};
    struct parquet_source source = {read_file_bytes, &trial->file, trial->file.size};
    assert_ok(parquet_reader_open(source, &reader, &err));
    assert_ok(parquet_read(reader, 0, RECORDS, &columns, &err));
    assert_true(rebuilder_start(&rebuilder, &columns));
    for (size_t i = 0; i < RECORDS; i++) {
        struct row row;
        assert_true(rebuild_row(&rebuilder, &bytes, &row));
        struct record back = row_record(&row, &bytes);
        if (!records_identical(&back, &trial->records[i]))
            fail_msg("seed %" PRIu64 ": record %zu differs after Parquet", trial->seed, i);
        int64_t shape = columns.items[rebuilder.own[COLUMN_SHAPE]].values.items[i];
        trial->rows_in_columns += shape >= (trial->verbatim ? VALUE_IS_RESIDUE : VALUE_FIRST_SHAPE);
        assert_true(trial->verbatim ? shape <= VALUE_IS_RESIDUE : shape != VALUE_IS_RESIDUE);
    }
    if (trial->usual)
        assert_int_equal(columns.items[rebuilder.own[COLUMN_RESIDUE]].values.count, 0);
    struct view errors = buf_view(&columns.items[rebuilder.own[COLUMN_ERROR]].bytes);
    if (memmem(errors.data, errors.size, "could not be split", 18) != NULL)
        fail_msg("seed %" PRIu64 ": a value did not match the shape learned from it", trial->seed);
}

/* Two files, so that the second meets columns that can no longer change. */
static void run_trial(struct trial *trial)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(schema_free) struct schema first = {0};
    layout_new_schema(&first);
    json_auto_t *schema = schema_to_json(&first, 0);
    json_auto_t *sources = NULL;
    int32_t last_id = first.last_id;
    uint64_t seed = trial->seed;
    for (uint64_t file = 0; file < 2; file++) {
        for (size_t i = 0; i < RECORDS; i++) {
            trial->records[i] = make_record(&arena, &seed, 2 * trial->seed + file);
            if (trial->resolver != NULL)
                make_wire_value(trial, file, &arena, &seed, &trial->records[i]);
            trial->records[i].offset = INT32_MAX + (int64_t)i;
        }
        trial->inference = (struct inference){0};
        assert_ok(
            inference_init(&trial->inference, schema, sources, last_id, trial->columns_max, &err));
        layout_add_hidden(&trial->inference.schema);
        for (int attempts = 0; !build_file(trial); attempts++)
            assert_true(attempts < 10);
        check_file(trial);

        struct field visible = *trial->inference.schema.root;
        visible.children.count -= OWN_COLUMNS - COLUMN_SHAPE;
        last_id = trial->inference.schema.last_id;
        json_decref(schema);
        json_decref(sources);
        schema = schema_to_json(&(struct schema){&visible, last_id}, 0);
        sources = json_deep_copy(trial->inference.sources);
        inference_free(&trial->inference);
    }
    buf_free(&trial->file);
}

/* Returns the part of the rows, in percent, whose values were split into columns. */
static size_t run_trials(struct trial trial, size_t count)
{
    for (size_t i = 0; i < count; i++, trial.seed++)
        run_trial(&trial);
    return 100 * trial.rows_in_columns / (count * 2 * RECORDS);
}

static void odd_records_come_back(void **state)
{
    (void)state;
    assert_true(run_trials((struct trial){0, TABLE_FORMAT_AUTO, 1000}, 30) > 70);
    assert_true(run_trials((struct trial){100, TABLE_FORMAT_JSON, 1000}, 10) > 70);
}

static void they_come_back_when_columns_run_out(void **state)
{
    (void)state;
    for (size_t columns = 0; columns < 20; columns++)
        assert_true(run_trials((struct trial){200 + columns, TABLE_FORMAT_AUTO, columns}, 1) > 70);
}

static void they_come_back_as_text_and_raw(void **state)
{
    (void)state;
    assert_int_equal(run_trials((struct trial){300, TABLE_FORMAT_TEXT, 1000}, 2), 0);
    assert_int_equal(run_trials((struct trial){400, TABLE_FORMAT_RAW, 1000}, 2), 0);
}

static void they_come_back_verbatim(void **state)
{
    (void)state;
    assert_true(run_trials((struct trial){500, TABLE_FORMAT_AUTO, 1000, .verbatim = true}, 4) > 70);
}

static void avro_and_protobuf_come_back(void **state)
{
    (void)state;
    OWNED(resolver_free) struct resolver resolver = {0};
    sample_resolver(&resolver);
    struct trial trial = {600, TABLE_FORMAT_AUTO, 1000, .resolver = &resolver};
    assert_true(run_trials(trial, 4) > 75);
    for (trial.columns_max = 0; trial.columns_max < 40; trial.columns_max += 5, trial.seed++)
        assert_true(run_trials(trial, 1) > 75);
    trial.verbatim = true;
    assert_true(run_trials(trial, 1) > 75);
}

static void usual_avro_needs_no_residue(void **state)
{
    (void)state;
    OWNED(resolver_free) struct resolver resolver = {0};
    sample_resolver(&resolver);
    struct trial trial = {700, TABLE_FORMAT_AVRO, 1000, .resolver = &resolver, .usual = true};
    assert_int_equal(run_trials(trial, 2), 100);
}

static enum status get_nothing(struct meta *meta, struct view key, struct buf *value,
                               struct error *err)
{
    (void)meta, (void)key, (void)value;
    return error_set(err, ERR_UNAVAILABLE, "the store is away");
}

static void a_registry_that_is_away_makes_no_record_raw(void **state)
{
    (void)state;
    OWNED(resolver_free) struct resolver resolver = {&(struct meta){&(struct meta_ops){.get = get_nothing}}};
    OWNED(inference_free) struct inference inference = {0};
    start_inference(&inference, 10);
    OWNED(file_builder_free) struct file_builder builder = {.shredder = {&inference, .resolver = &resolver}};
    struct record record = {.value = view_of("\0\0\0\0\1\2", 6), .headers = view_of("", 1)};
    assert_status(file_builder_add(&builder, 0, &record, 1000, &err), ERR_UNAVAILABLE);
}

static enum status write_until_full(void *context, struct view bytes, struct error *err)
{
    (void)context;
    return bytes.size < KIB ? OK : error_set(err, ERR_FULL, "the disk is full");
}

/* A full row group goes to the sink from the thread that encodes. */
static void a_failure_behind_the_builder_reaches_its_caller(void **state)
{
    (void)state;
    OWNED(inference_free) struct inference inference = {0};
    start_inference(&inference, 10);
    OWNED(file_builder_free) struct file_builder builder = {{write_until_full}, {&inference, TABLE_FORMAT_RAW}};
    OWNED(buf_free) struct buf noise = {0};
    put_noise(&noise, 2 * MIB, 1);
    struct error failure = {0};
    enum status status = OK;
    for (int64_t i = 0; i < 128 && status == OK; i++) {
        struct record record = {
            .offset = i, .value = view_of(noise.data + i, MIB), .headers = view_of("", 1)};
        status = file_builder_add(&builder, 0, &record, 1000, &failure);
    }
    assert_int_equal(status, ERR_FULL);
    assert_string_equal(failure.message, "the disk is full");
}

static void a_patch_is_about_as_large_as_the_edits(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial;
        OWNED(buf_free) struct buf base = {0};
        OWNED(buf_free) struct buf target = {0};
        OWNED(buf_free) struct buf patch = {0};
        put_noise(&base, 1 + seeded_below(&seed, 5000), trial);
        uint64_t pieces = seeded_below(&seed, 6);
        for (uint64_t i = 0; i < pieces; i++) {
            size_t from = seeded_below(&seed, base.size);
            put_noise(&target, seeded_below(&seed, 4), seeded_next(&seed));
            buf_put(&target, base.data + from, seeded_below(&seed, base.size - from + 1));
        }
        patch_make(buf_view(&base), buf_view(&target), &patch);
        assert_true(patch.size <= 20 + 30 * pieces);
        assert_true(patch_apply(buf_view(&patch), &base, 0));
        assert_views_equal(buf_view(&base), buf_view(&target));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_records_come_back),
        cmocka_unit_test(they_come_back_when_columns_run_out),
        cmocka_unit_test(they_come_back_as_text_and_raw),
        cmocka_unit_test(they_come_back_verbatim),
        cmocka_unit_test(avro_and_protobuf_come_back),
        cmocka_unit_test(usual_avro_needs_no_residue),
        cmocka_unit_test(a_registry_that_is_away_makes_no_record_raw),
        cmocka_unit_test(a_failure_behind_the_builder_reaches_its_caller),
        cmocka_unit_test(a_patch_is_about_as_large_as_the_edits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
