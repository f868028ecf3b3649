/* A truncated bound must still be true, or engines skip files that hold matching rows. */
#include "base/random.h"
#include "format/column.h"
#include "format/data_file.h"
#include "format/text.h"
#include "support.h"

#define FIFTEEN "0123456789abcde"
#define LAST "\xf4\x8f\xbf\xbf" /* U+10FFFF */
#define TIMES_16(text) \
    text text text text text text text text text text text text text text text text

static void bounds_are_cut_and_raised(void **state)
{
    (void)state;
    const struct {
        enum field_type type;
        const char *value;
        const char *lower;
        const char *upper;
    } cases[] = {
        {TYPE_STRING, "", "", ""},
        {TYPE_STRING, FIFTEEN "é", FIFTEEN "é", FIFTEEN "é"},
        {TYPE_STRING, FIFTEEN "éx", FIFTEEN "é", FIFTEEN "ê"},
        {TYPE_STRING, FIFTEEN "\x7fx", FIFTEEN "\x7f", FIFTEEN "\xc2\x80"},
        {TYPE_STRING, FIFTEEN "\xed\x9f\xbfx", FIFTEEN "\xed\x9f\xbf", FIFTEEN "\xee\x80\x80"},
        {TYPE_STRING, FIFTEEN LAST "x", FIFTEEN LAST, "0123456789abcdf"},
        {TYPE_STRING, TIMES_16(LAST) "x", TIMES_16(LAST), NULL},
        {TYPE_BINARY, FIFTEEN "\xffx", FIFTEEN "\xff", "0123456789abcdf"},
        {TYPE_BINARY, TIMES_16("\xff") "x", TIMES_16("\xff"), NULL},
    };
    OWNED(arena_free) struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct view value = view_text(cases[i].value);
        struct column_stats stats = {.lower = value, .upper = value};
        column_stats_truncate(&stats, cases[i].type, &arena);
        assert_view_is(stats.lower, cases[i].lower);
        assert_view_is(stats.upper, cases[i].upper);
    }
}

static void generated_bounds_stay_true(void **state)
{
    (void)state;
    const char *const pieces[] = {"a",  "\x7f", "\xdf\xbf", "\xed\x9f\xbf", "\xef\xbf\xbf",
                                  LAST, "\xff"};
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf value = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++, value.size = 0) {
        bool is_text = i % 2;
        for (uint64_t left = seeded_below(&seed, 24); left > 0; left--)
            buf_put_text(&value, pieces[seeded_below(&seed, COUNT_OF(pieces) - is_text)]);
        struct column_stats stats = {.lower = buf_view(&value), .upper = buf_view(&value)};
        column_stats_truncate(&stats, is_text ? TYPE_STRING : TYPE_BINARY, &arena);
        assert_true(view_starts_with(buf_view(&value), stats.lower));
        assert_true(view_compare(stats.upper, buf_view(&value)) >= 0);
        assert_true(is_text ? utf8_is_valid(stats.lower) && utf8_is_valid(stats.upper)
                            : stats.lower.size <= 16 && stats.upper.size <= 16);
    }
}

static void a_columns_bounds_are_its_least_and_greatest_value(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int round = 0; round < 5000; round++) {
        OWNED(columns_free) struct columns columns = {0};
        vec_push(&columns, (struct column){.holds_bytes = true});
        struct column *column = columns.items;
        /* Values that share a long start, and differ in zeros or only in length. */
        size_t shared = seeded_below(&random, 20);
        for (uint64_t left = 1 + seeded_below(&random, 6); left > 0; left--) {
            uint8_t bytes[24] = {0};
            for (size_t i = shared; i < sizeof bytes; i++)
                bytes[i] = (uint8_t)(seeded_below(&random, 3) * 127);
            column_put_bytes(column, view_of(bytes, seeded_below(&random, sizeof bytes)), false);
        }
        struct view least;
        struct view greatest;
        column_find_bounds(column, &least, &greatest);
        for (size_t i = 0; i < column->values.count; i++) {
            assert_true(view_compare(least, column_bytes(column, i)) <= 0);
            assert_true(view_compare(greatest, column_bytes(column, i)) >= 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_columns_bounds_are_its_least_and_greatest_value),
        cmocka_unit_test(bounds_are_cut_and_raised),
        cmocka_unit_test(generated_bounds_stay_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
