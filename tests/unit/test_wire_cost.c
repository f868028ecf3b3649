/* A few bytes of Avro can stand for much memory or work, and conversion is charged for it. */
#include "rig.h"
#include "schema/registry.h"
#include "wire_samples.h"

enum {
    ITEMS = 1000,
    SYMBOL_BYTES = 500,
    NULLS = 100000,
};

static void register_schema(struct meta *meta, const char *sample)
{
    OWNED(mem_release) char *text = sample_text(sample);
    json_auto_t *body = json_pack("{ss}", "schema", text);
    struct error why;
    OWNED(registry_call_free) struct registry_call call = {
        .batch.meta = meta, .err = &why, .subject = "s", .body = body};
    if (registry_run(&call, registry_register) != OK)
        fail_msg("%s", why.message);
}

/* Of a record that comes after its plan was made. `filled` is a column that it must land in. */
static size_t cost_of(struct rig *rig, const char *schema, size_t columns_max, struct view body,
                      enum own_column filled)
{
    register_schema(rig->lake.meta, schema);
    OWNED(resolver_free) struct resolver resolver = {.meta = rig->lake.meta};
    OWNED(inference_free) struct inference inference = {0};
    start_inference(&inference, columns_max);
    OWNED(shredder_free) struct shredder shredder = {&inference, .resolver = &resolver};
    shredder_start_block(&shredder);

    OWNED(buf_free) struct buf value = {0};
    buf_put_u8(&value, 0);
    buf_put_u32(&value, 1);
    buf_put_view(&value, body);
    struct record record = {.value = buf_view(&value), .headers = view_of("", 1)};
    size_t before = 0;
    while (shredder.rows < 2) {
        before = shredder.cost_bytes;
        assert_int_not_equal(shredder_add(&shredder, 0, &record, 1000), SHRED_MISMATCH);
    }
    assert_int_equal(shredder.columns.items[shredder.own[filled]].values.count, 2);
    return shredder.cost_bytes - before;
}

static void extra_is_charged_by_its_size(void **state)
{
    OWNED(buf_free) struct buf schema = {0};
    OWNED(buf_free) struct buf body = {0};
    buf_printf(&schema, "{'type':'array','items':{'type':'enum','name':'E','symbols':['S%0*d']}}",
               SYMBOL_BYTES, 0);
    buf_put_varint(&body, ITEMS);
    memset(buf_extend(&body, ITEMS + 1), 0, ITEMS + 1);
    size_t cost = cost_of(*state, buf_text(&schema), 0, buf_view(&body), COLUMN_EXTRA);
    assert_true(cost > (size_t)ITEMS * SYMBOL_BYTES);
}

static void a_record_that_fails_late_is_charged_for_its_work(void **state)
{
    OWNED(buf_free) struct buf body = {0};
    buf_put_varint(&body, NULLS);
    buf_put_u8(&body, 0);
    buf_put_text(&body, "surplus");
    size_t cost =
        cost_of(*state, "{'type':'array','items':'null'}", 10, buf_view(&body), COLUMN_RAW);
    assert_true(cost > NULLS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(extra_is_charged_by_its_size),
        RIG_TEST(a_record_that_fails_late_is_charged_for_its_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
