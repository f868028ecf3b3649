/* JSON's tokens and trees, and timestamps: what is read must be written back the same. */
#include "convert/debezium.h"
#include "format/json_token.h"
#include "format/json_tree.h"
#include "format/text.h"
#include "format/timestamp.h"
#include "fuzz.h"

static void run_string(struct view input)
{
    const uint8_t *end = json_string_end(input.data, input.data + input.size);
    OWNED(buf_free) struct buf meaning = {0};
    OWNED(buf_free) struct buf spelled = {0};
    OWNED(buf_free) struct buf again = {0};
    OWNED(buf_free) struct buf usual = {0};
    unsigned style = 0;
    const uint8_t *usual_end = json_unescape_usual(input.data, input.data + input.size, &usual);
    ASSERT(usual_end ? usual_end == end : usual.size == 0);
    if (end == NULL || !utf8_is_valid(input) ||
        !json_unescape(view_of(input.data, (size_t)(end - input.data)), &meaning, &style))
        return;
    json_escape(buf_view(&meaning), style, &spelled);
    ASSERT(usual_end == NULL ||
           (view_equal(buf_view(&usual), buf_view(&meaning)) &&
            view_equal(buf_view(&spelled), view_of(input.data, (size_t)(end - input.data)))));
    ASSERT(json_unescape(buf_view(&spelled), &again, &style));
    ASSERT(view_equal(buf_view(&again), buf_view(&meaning)));
}

static void seed_strings(struct seeds *seeds)
{
    seed_texts(seeds, "plain text that is longer than a step\"", "a\\/b\\n\\t\\\"\\\\\"",
               "é\\u00e9\\u00C9\\u003c\"", "\\ud83d\\ude00\"", "\\udc00\"",
               "a \\\"quoted\\\" word, and then more than a step\\n\" and what follows");
}

static void run_number(struct view input)
{
    struct json_number number;
    const uint8_t *end = json_number_scan(input.data, input.data + input.size, &number);
    int64_t quick;
    const uint8_t *quick_end =
        input.size >= JSON_STEP_BYTES ? json_short_long_scan(input.data, &quick) : NULL;
    if (quick_end != NULL)
        ASSERT(end == quick_end && number.kind == NUMBER_LONG && number.integer == quick);
    if (end == NULL || number.unusual || number.kind == NUMBER_UNBOUNDED)
        return;
    OWNED(buf_free) struct buf text = {0};
    if (number.kind == NUMBER_DOUBLE) {
        json_double_print(number.real, number.zeros, &text);
    } else {
        uint8_t *start = buf_reserve(&text, 20);
        text.size = (size_t)(json_long_print(start, number.integer) - start);
    }
    ASSERT(view_equal(buf_view(&text), view_of(input.data, (size_t)(end - input.data))));
}

static void seed_numbers(struct seeds *seeds)
{
    seed_texts(seeds, "0", "-0", "123456789012,\"next\":1}", "-9223372036854775808", "1.50", "1E-7",
               "1e400", "5e-324", "0.1234567890123456789012");
}

static void run_tree(struct view input)
{
    OWNED(vec_free) struct json_tree tree = {0};
    struct error err;
    if (json_tree_parse(input, 1000, &tree, &err) != OK)
        return;
    ASSERT(json_opens_object(input) && tree.count > 0 && tree.items[0].nodes == tree.count);
    vec_each(node, &tree)
        ASSERT(node->text.data >= input.data &&
               node->text.data + node->text.size <= input.data + input.size);
}

static void seed_trees(struct seeds *seeds)
{
    seed_texts(seeds, "{}", "\xef\xbb\xbf { \"a\" : [1, -2.5e3, {\"b\": null}],\"a\":true}\r\n",
               "{\"\\u0061\":[[[\"text\"]],false]}");
}

static void run_timestamp(struct view input)
{
    int64_t micros;
    struct time_style style;
    bool usual;
    uint8_t text[TIMESTAMP_MAX_BYTES];
    if (!timestamp_parse(input, &micros, &style, &usual))
        return;
    ASSERT(micros >= TIMESTAMP_MIN_MICROS && micros <= TIMESTAMP_MAX_MICROS);
    size_t size = (size_t)(timestamp_print(text, micros, style) - text);
    ASSERT(!usual || view_equal(view_of(text, size), input));
}

static void seed_timestamps(struct seeds *seeds)
{
    seed_texts(seeds, "2026-03-31T03:17:37Z", "2024-02-29T03:17:37.260514+00:00",
               "0001-01-01T00:00:00.999999999-08:00", "9999-12-31 23:59:59.1234567890z");
}

static void run_change_event(struct view input)
{
    OWNED(debezium_reader_free) struct debezium_reader reader = {0};
    char op;
    struct view row = debezium_row(&reader, input, &op);
    ASSERT(json_opens_object(row) || (op == 0 && row.data == input.data));
}

static void seed_change_events(struct seeds *seeds)
{
    seed_texts(seeds, "{\"before\":{\"id\":1},\"after\":null,\"op\":\"d\"}",
               "{\"schema\":{},\"payload\":{\"after\":\"{\\\"id\\\":1}\",\"op\":\"c\"}}",
               "{\"schema\":null,\"payload\":null}");
}

const struct subject json_subjects[] = {
    {run_string, seed_strings},
    {run_number, seed_numbers},
    {run_tree, seed_trees},
    {run_timestamp, seed_timestamps},
    {run_change_event, seed_change_events},
    {0},
};
