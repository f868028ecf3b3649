/* RFC 3339 times and Iceberg's transforms of them, against the C library's calendar. */
#include "base/random.h"
#include "format/partitioning.h"
#include "format/timestamp.h"
#include "support.h"

#include <time.h>

static void times_keep_their_value_and_spelling(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int64_t micros;
        bool usual;
    } cases[] = {
        {"1970-01-01T00:00:00Z", 0, true},
        {"1969-12-31T23:59:59.999999Z", -1, true},
        {"1970-01-01T00:00:00.000001999Z", 1, true},
        {"1970-01-01T05:30:00.50+05:30", 500000, true},
        {"1969-12-31T00:01:00-23:59", 0, true},
        {"2026-03-31T03:17:37.260514+00:00", 1774927057260514, true},
        {"2000-02-29T00:00:00Z", 951782400000000, true},
        {"0001-01-01T00:00:00Z", TIMESTAMP_MIN_MICROS, true},
        {"9999-12-31T23:59:59.999999Z", TIMESTAMP_MAX_MICROS, true},
        {"1970-01-01 00:00:00Z", 0, false},
        {"1970-01-01t00:00:00z", 0, false},
        {"1970-01-01T00:00:00-00:00", 0, false},
        {"1970-01-01T00:00:00.1000000001Z", 100000, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t micros;
        struct time_style style;
        bool usual;
        assert_true(timestamp_parse(view_text(cases[i].text), &micros, &style, &usual));
        assert_int_equal(micros, cases[i].micros);
        assert_int_equal(usual, cases[i].usual);
        uint8_t text[TIMESTAMP_MAX_BYTES];
        size_t size = (size_t)(timestamp_print(text, micros, style) - text);
        assert_int_equal(view_is(view_of(text, size), cases[i].text), usual);
    }
}

static void what_is_no_time_is_refused(void **state)
{
    (void)state;
    const char *const texts[] = {
        "",
        "2026-03-31",
        "2026-03-31T03:17:37",
        "2026-03-31T03:17:37.Z",
        "2026-03-31T03:17:37.5",
        "2026-03-31T03:17:37Z ",
        "2026-03-31T03:17:37+0100",
        "2026-03-31T03:17:37+24:00",
        "2026-03-31T24:00:00Z",
        "2016-12-31T23:59:60Z",
        "2026-13-01T00:00:00Z",
        "2026-04-31T00:00:00Z",
        "1900-02-29T00:00:00Z",
        "0000-01-01T00:00:00Z",
        "2o26-03-31T03:17:37Z",
        "20o6-03-31T03:17:37Z",
        "2026-03-31T23:59:x7Z",
        "0001-01-01T00:00:00+00:01",
        "9999-12-31T23:59:59-00:01",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (timestamp_parse(view_text(texts[i]), &(int64_t){0}, &(struct time_style){0},
                            &(bool){0}))
            fail_msg("%s was taken for a time", texts[i]);
}

static void check_against_libc(int64_t seconds)
{
    struct tm parts;
    gmtime_r(&(time_t){seconds}, &parts);
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, "%04d-%02d-%02dT%02d:%02d:%02dZ", parts.tm_year + 1900, parts.tm_mon + 1,
               parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
    int64_t micros;
    assert_true(timestamp_parse(buf_view(&text), &micros, &(struct time_style){0}, &(bool){0}));
    assert_int_equal(micros, seconds * SECOND_MICROS);

    const size_t path_sizes[] = {4, 7, 10, 13};
    text.data[10] = '-';
    for (enum transform transform = TRANSFORM_YEAR; transform <= TRANSFORM_HOUR; transform++) {
        OWNED(buf_free) struct buf path = {0};
        transform_print(transform, transform_apply(transform, micros), &path);
        assert_views_equal(buf_view(&path), view_of(text.data, path_sizes[transform]));
    }
}

static void the_calendar_agrees_with_libc(void **state)
{
    (void)state;
    uint64_t seed = 1;
    uint64_t span = (TIMESTAMP_MAX_MICROS - TIMESTAMP_MIN_MICROS) / SECOND_MICROS;
    for (int i = 0; i < 20000; i++)
        check_against_libc(TIMESTAMP_MIN_MICROS / SECOND_MICROS +
                           (int64_t)seeded_below(&seed, span));
}

static void transforms_round_down(void **state)
{
    (void)state;
    const int32_t of_2017_11_16_22h[] = {47, 574, 17486, 419686};
    for (enum transform transform = TRANSFORM_YEAR; transform <= TRANSFORM_HOUR; transform++) {
        assert_int_equal(transform_apply(transform, 0), 0);
        assert_int_equal(transform_apply(transform, -1), -1);
        assert_int_equal(transform_apply(transform, 1510871468000000),
                         of_2017_11_16_22h[transform]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_keep_their_value_and_spelling),
        cmocka_unit_test(what_is_no_time_is_refused),
        cmocka_unit_test(the_calendar_agrees_with_libc),
        cmocka_unit_test(transforms_round_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
