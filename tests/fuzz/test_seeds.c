/* Runs every target on its seeds and on damaged copies, so that the targets are kept working
 * between runs of the fuzzer. */
#include "base/random.h"
#include "fuzz.h"

#include <cmocka.h>

enum {
    DAMAGED_COPIES = 8
};

static void run_seeds(void **state)
{
    const struct target *target = *state;
    OWNED(seeds_free) struct seeds seeds = {0};
    target_seed(target, &seeds);
    assert_true(seeds.inputs.count > 0);
    uint64_t chance = 1;
    vec_each(input, &seeds.inputs) {
        for (int i = 0; i <= DAMAGED_COPIES; i++) {
            size_t size = i % 4 == 3 ? 1 + seeded_below(&chance, input->size) : input->size;
            OWNED(mem_release) uint8_t *copy = exact_copy(view_of(input->data, size));
            if (i > 0)
                copy[seeded_below(&chance, size)] = (uint8_t)seeded_next(&chance);
            target_run(target, view_of(copy, size));
        }
    }
}

int main(void)
{
    int failures = 0;
    for (const struct target *target = targets; target->name != NULL; target++) {
        const struct CMUnitTest tests[] = {
            {.name = target->name, .test_func = run_seeds, .initial_state = (void *)target},
        };
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
