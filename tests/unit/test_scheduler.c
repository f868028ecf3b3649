/* The I/O scheduler's policy, in simulated time. */
#include "disk/scheduler.h"
#include "support.h"

enum {
    TRANSFER_US = 1000,
    RUN_US = 10000000,
};

/* The percentage of the time that a thread which always wants the device gets it. */
static int64_t share_of(enum io_class class, const struct io_load *load)
{
    int64_t used_us = 0;
    for (int64_t now_us = RUN_US, rested_us = 0; now_us < 2 * (int64_t)RUN_US;
         used_us += TRANSFER_US) {
        now_us = MAX(now_us, io_start_us(load, class, rested_us)) + TRANSFER_US;
        rested_us = now_us + io_rest_us(class, TRANSFER_US);
    }
    return used_us * 100 / RUN_US;
}

static void each_class_yields_to_the_more_urgent_and_none_starves(void **state)
{
    (void)state;
    for (enum io_class busy = 0; busy < IO_CLASSES; busy++) {
        struct io_load load = {0};
        load.in_flight[busy] = 8;
        int64_t share_above = 100;
        for (enum io_class class = 0; class < IO_CLASSES; class++) {
            int64_t share = share_of(class, &load);
            if (class <= busy)
                assert_int_equal(share, 100);
            else
                assert_uint_in_range(share, 5, share_above - 1);
            share_above = share;
        }
    }
}

static void repair_expects_more_appends_for_a_while(void **state)
{
    (void)state;
    struct io_load load = {.ended_us[IO_APPEND] = RUN_US};
    int64_t rested_us = RUN_US + io_rest_us(IO_REPAIR, TRANSFER_US);
    assert_int_equal(io_start_us(&load, IO_REPAIR, rested_us), rested_us);
    assert_int_equal(io_start_us(&load, IO_READ, rested_us), RUN_US);
    assert_int_equal(share_of(IO_REPAIR, &load), 99);
}

static void work_goes_on_beside_an_append_that_never_ends(void **state)
{
    (void)state;
    struct io_queue queue;
    io_queue_init(&queue);
    enum io_class outer = io_class_enter(IO_APPEND);
    struct io_turn stuck = io_begin(&queue);
    io_class_restore(&outer);
    for (int i = 0; i < 100; i++) {
        IO_CLASS(IO_REPAIR);
        struct io_turn turn = io_begin(&queue);
        assert_int_equal(queue.load.in_flight[IO_REPAIR], 1);
        io_end(&turn);
    }
    assert_int_equal(io_class_now(), IO_READ);
    io_end(&stuck);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_yields_to_the_more_urgent_and_none_starves),
        cmocka_unit_test(repair_expects_more_appends_for_a_while),
        cmocka_unit_test(work_goes_on_beside_an_append_that_never_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
