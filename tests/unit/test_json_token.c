/* JSON numbers and strings, with the details of their spelling. */
#include "base/random.h"
#include "format/json_token.h"
#include "support.h"

static bool scan(const char *text, struct json_number *out)
{
    struct view view = view_text(text);
    return json_number_scan(view.data, view.data + view.size, out) == view.data + view.size;
}

/* It has the value that libc reads, and is printed as it was unless it says that it is unusual. */
static struct json_number check_number(const char *text)
{
    struct json_number number;
    assert_true(scan(text, &number));
    OWNED(buf_free) struct buf printed = {0};
    if (number.kind == NUMBER_UNBOUNDED)
        return number;
    if (number.kind == NUMBER_LONG) {
        assert_int_equal(number.integer, strtoll(text, NULL, 10));
        uint8_t digits[20];
        buf_put(&printed, digits, (size_t)(json_long_print(digits, number.integer) - digits));
    } else {
        assert_true(number.real == strtod(text, NULL));
        json_double_print(number.real, number.zeros, &printed);
    }
    if (!number.unusual)
        assert_view_is(buf_view(&printed), text);
    return number;
}

static void numbers_are_classified(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int kind;
        bool unusual;
    } cases[] = {
        {"0", NUMBER_LONG},
        {"-0", NUMBER_LONG, true},
        {"9223372036854775807", NUMBER_LONG},
        {"-9223372036854775808", NUMBER_LONG},
        {"9223372036854775808", NUMBER_UNBOUNDED},
        {"-9223372036854775809", NUMBER_UNBOUNDED},
        {"18446744073709551617", NUMBER_UNBOUNDED},
        {"1.50", NUMBER_DOUBLE},
        {"100.0", NUMBER_DOUBLE},
        {"-0.000", NUMBER_DOUBLE},
        {"0.30000000000000004", NUMBER_DOUBLE},
        {"0.30000000000000005", NUMBER_DOUBLE, true},
        {"1E+2", NUMBER_DOUBLE, true},
        {"1e400", NUMBER_UNBOUNDED},
        {"1e-400", NUMBER_UNBOUNDED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_number number = check_number(cases[i].text);
        assert_int_equal(number.kind, cases[i].kind);
        assert_int_equal(number.unusual, cases[i].unusual);
    }
    const char *const malformed[] = {"", "-", "+1", "01", "-01", "1.", ".5", "1e", "1e+", "1.e1"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(scan(malformed[i], &(struct json_number){0}));
}

static void put_digits(struct buf *text, uint64_t count, uint64_t *seed)
{
    for (; count > 0; count--)
        buf_put_u8(text, (uint8_t)"0001234567899"[seeded_below(seed, 13)]);
}

static void generated_numbers_agree_with_libc(void **state)
{
    (void)state;
    uint64_t seed = 1;
    OWNED(buf_free) struct buf text = {0};
    for (int i = 0; i < 50000; i++, text.size = 0) {
        int first = (int)seeded_below(&seed, 10);
        buf_printf(&text, "%s%d", i % 2 ? "-" : "", first);
        put_digits(&text, first ? seeded_below(&seed, 20) : 0, &seed);
        if (i % 3) {
            buf_put_u8(&text, '.');
            put_digits(&text, 1 + seeded_below(&seed, 18), &seed);
        }
        if (i % 11 == 0)
            buf_printf(&text, "e%d", (int)seeded_below(&seed, 700) - 350);
        check_number(buf_text(&text));
    }
}

static void escapes_are_read_and_written_in_their_style(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"plain / é < and longer than one vector", "plain / é < and longer than one vector"},
        {"\\\"\\\\\\b\\f\\n\\r\\t\\u0001", "\"\\\b\f\n\r\t\x01"},
        {"a\\/b", "a/b"},
        {"\\u00e9", "é"},
        {"\\u00E9", "é"},
        {"\\ud83d\\ude00", "\xf0\x9f\x98\x80"},
        {"\\u003ca\\u003e\\u0026", "<a>&"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(buf_free) struct buf meaning = {0};
        OWNED(buf_free) struct buf again = {0};
        unsigned style;
        assert_true(json_unescape(view_text(cases[i][0]), &meaning, &style));
        assert_view_is(buf_view(&meaning), cases[i][1]);
        json_escape(buf_view(&meaning), style, &again);
        assert_view_is(buf_view(&again), cases[i][0]);
    }
    const char *const lone[] = {"\\ud83d", "\\ude00\\ud83d", "\\ud83d\\u0041", "\\ud83dx"};
    for (size_t i = 0; i < COUNT_OF(lone); i++) {
        OWNED(buf_free) struct buf meaning = {0};
        assert_false(json_unescape(view_text(lone[i]), &meaning, &(unsigned){0}));
    }
}

static void a_string_ends_at_its_first_bare_quote(void **state)
{
    (void)state;
    struct view sound = view_text("0123456789abcde\\\"\\\\\" rest\"");
    assert_ptr_equal(json_string_end(sound.data, sound.data + sound.size), sound.data + 19);
    const char *const malformed[] = {"open", "\\\"", "\\x\"", "\\u12\"", "\\u12g4\"", "\n\"", "\\"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        struct view text = view_text(malformed[i]);
        assert_null(json_string_end(text.data, text.data + text.size));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_classified),
        cmocka_unit_test(generated_numbers_agree_with_libc),
        cmocka_unit_test(escapes_are_read_and_written_in_their_style),
        cmocka_unit_test(a_string_ends_at_its_first_bare_quote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
