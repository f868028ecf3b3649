/* The compaction agent apart from the engine: its reward, its shipped weights, and its limits. */
#include "base/clock.h"
#include "brain/budget.h"
#include "brain/orders.h"
#include "brain/simulator.h"
#include "support.h"

#define TARGET_BYTES (512 * (int64_t)MIB)
#define QUARTER (BLOCK_BYTES / 4)
#define UNSEEN_SEED 20240513

static void add_files(struct space *space, struct small_files *files, int count, int64_t bytes)
{
    for (int i = 0; i < count; i++) {
        space_count(space, bytes, 1);
        small_files_add(files, bytes);
    }
}

static void utilisation_goes_by_whole_blocks(void **state)
{
    (void)state;
    struct space space = {0};
    assert_true(space_utilisation(space) == 1);
    space_count(&space, BLOCK_BYTES, 1);
    assert_true(space_utilisation(space) == 1);
    space_count(&space, BLOCK_BYTES + QUARTER, 1);
    assert_true(space_utilisation(space) == 0.75F);
}

static void offers_end_where_sizes_jump_and_fit_the_target(void **state)
{
    (void)state;
    struct small_files files = {0};
    struct situation situation = {1000, .files = &files};
    add_files(&situation.space, &files, 1, 700);
    add_files(&situation.space, &files, 3, 10);
    add_files(&situation.space, &files, 1, 300);
    add_files(&situation.space, &files, 2, 12);
    struct offers offers = agent_offers(&situation);
    assert_int_equal(offers.count, 2);
    assert_true(offers.items[0].files == 6 && offers.items[0].bytes == 354);
    assert_true(offers.items[1].files == 5 && offers.items[1].bytes == 54);

    add_files(&situation.space, &files, 2 * SMALL_FILES_KEPT, 11);
    assert_true(files.count == SMALL_FILES_KEPT && files.items[2] == 10 && *vec_last(&files) == 11);
}

/* Of merging two files, which takes utilisation from a quarter to a half. */
static float reward_of(int64_t cost_percent, float edit_rate)
{
    OWNED(mem_release) struct life *life = mem_zeroed(sizeof *life);
    life->target_bytes = TARGET_BYTES;
    life->cost_percent = cost_percent;
    life->round_count = 1;
    life->rounds[0].edit_rate = edit_rate;
    struct moment moment = {0};
    add_files(&moment.space, &moment.files, 2, QUARTER);
    struct situation situation = life_situation(life, &moment);
    struct offer offer = agent_offer(&situation, 2);
    life_step(life, &moment, &offer);
    assert_int_equal(moment.space.files, edit_rate > 0 ? 2 : 1);
    return moment.reward;
}

static void the_reward_is_the_gain_less_conflicts_and_bytes(void **state)
{
    (void)state;
    assert_true(reward_of(0, 0) == 0.25F);
    assert_true(reward_of(0, 1e12F) == -0.75F);
    assert_true(reward_of(200, 0) < reward_of(100, 0) && reward_of(100, 0) < 0.25F);
    assert_true(reward_of(100, 1e12F) < -0.75F);
}

/* A network that gives every offer this score. */
static struct network constant(float score)
{
    struct network network = {0};
    network.weights[NETWORK_BIAS_ROW][0] = 1;
    network.weights[NETWORK_OUTPUT_ROW][0] = score;
    return network;
}

static float live(const struct life *life, struct moment moment, const struct network *network)
{
    while (!life_is_over(life, &moment)) {
        assert_uint_in_range(moment.files.count, 0, 2 * GUARD_FILES);
        life_follow(life, &moment, network, NULL);
    }
    return moment.reward;
}

static void the_shipped_agent_beats_always_and_never(void **state)
{
    (void)state;
    OWNED(mem_release) struct life *life = mem_zeroed(sizeof *life);
    const struct network rivals[] = {constant(1), constant(-1)};
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        uint64_t seed = UNSEEN_SEED;
        int wins = 0;
        int losses = 0;
        for (int lives = 0; lives < 200; lives++) {
            struct moment start = life_draw(life, &seed);
            float lead = live(life, start, &shipped_network) - live(life, start, &rivals[i]);
            wins += lead > 0;
            losses += lead < 0;
        }
        assert_true(wins > 100 && wins > 3 * losses);
    }
}

struct scene {
    float scans;
    int64_t file_bytes;
    double history_load;
    int64_t engine_wait_rounds;
};

/* Of a partition with six files, which gets one in every other round. */
static bool is_compacted(struct scene scene)
{
    struct activity activity = {{0.5F, 0.5F * (float)scene.file_bytes, scene.scans}, 100};
    struct watched_partition partition = {.activity = activity};
    add_files(&partition.files.space, &partition.files.mergeable, 6, scene.file_bytes);
    partition.files.small = partition.files.space;
    struct survey survey = {{true, false, TARGET_BYTES, GUARD_FILES, GUARD_GROWTH, 100},
                            partition.files.space,
                            activity,
                            .engine_wait_rounds = scene.engine_wait_rounds,
                            .history_load = scene.history_load};
    map_put(&survey.partitions, view_text("p"), &partition);
    OWNED(orders_free) struct orders orders = {0};
    orders_make(&survey, &orders);
    map_free(&survey.partitions);
    return orders.list.count > 0;
}

static void it_weighs_scans_against_bytes(void **state)
{
    (void)state;
    assert_true(is_compacted((struct scene){4, QUARTER}));
    assert_false(is_compacted((struct scene){0, 8 * BLOCK_BYTES}));
    assert_false(is_compacted((struct scene){0.05F, 8 * BLOCK_BYTES}));
}

static void it_spares_a_long_history_and_other_writers(void **state)
{
    (void)state;
    assert_true(is_compacted((struct scene){16, 4096, .history_load = 1.9}));
    assert_false(is_compacted((struct scene){16, 4096, .history_load = 2}));
    assert_false(is_compacted((struct scene){16, 4096, .engine_wait_rounds = 1}));
}

static void the_budget_saves_a_minute_at_most(void **state)
{
    (void)state;
    struct budget budget = budget_of(10, 1000, 0);
    budget_accrue(&budget, DAY_MS);
    assert_int_equal(budget_bytes_left(&budget), 60000);
    budget_spend(&budget, 3500, 0);
    assert_false(budget_is_ample(&budget) || budget_is_spent(&budget));
    budget_spend(&budget, 3500, 0);
    budget_accrue(&budget, 0); /* the clock is set back */
    budget_accrue(&budget, 9 * SECOND_MS);
    assert_true(budget_is_spent(&budget));
    budget_accrue(&budget, 11 * SECOND_MS);
    assert_false(budget_is_spent(&budget));
}

static void work_that_can_wait_leaves_the_guard_its_half(void **state)
{
    (void)state;
    struct budget budget = budget_of(10, 1000, 0);
    budget_spend_spare(&budget, 51000, 0);
    assert_false(budget_is_ample(&budget) || budget_is_spent(&budget));
    budget_spend(&budget, 2900, 0);
    assert_false(budget_is_spent(&budget));
    /* All that was spent past the upper half is still paid for, at 100 ms a second. */
    budget_accrue(&budget, 508 * SECOND_MS);
    assert_false(budget_is_ample(&budget));
    budget_accrue(&budget, 510 * SECOND_MS);
    assert_true(budget_is_ample(&budget));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utilisation_goes_by_whole_blocks),
        cmocka_unit_test(offers_end_where_sizes_jump_and_fit_the_target),
        cmocka_unit_test(the_reward_is_the_gain_less_conflicts_and_bytes),
        cmocka_unit_test(the_shipped_agent_beats_always_and_never),
        cmocka_unit_test(it_weighs_scans_against_bytes),
        cmocka_unit_test(it_spares_a_long_history_and_other_writers),
        cmocka_unit_test(the_budget_saves_a_minute_at_most),
        cmocka_unit_test(work_that_can_wait_leaves_the_guard_its_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
