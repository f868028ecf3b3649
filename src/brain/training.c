#include "brain/training.h"

#include "base/random.h"
#include "brain/simulator.h"

#define FORK_CHANCE 0.125F
#define EXPLORE_CHANCE 0.02F
#define ADVANTAGE_MAX 8.0F
#define FIRST_RATE 0.006F

enum {
    BUFFER_EXPERIENCES = 65536,
    GENERATION_EXPERIENCES = 3072,
    GENERATION_STEPS = 256,
    STEP_EXPERIENCES = 128,
};

struct experience {
    struct state state;
    float advantage; /* of compacting over declining, as a share of what is at stake */
};

struct training {
    uint64_t seed;
    struct learner learner;
    struct life life;
    struct experience buffer[BUFFER_EXPERIENCES];
    size_t experiences; /* so far; the buffer is a ring */
};

static bool have_same_files(const struct moment *a, const struct moment *b)
{
    return a->space.files == b->space.files && a->files.count == b->files.count &&
           memcmp(a->files.items, b->files.items, a->files.count * sizeof *a->files.items) == 0;
}

/* `rest` is what the agent would be offered next. Once the two sides have the same files again,
 * nothing more can differ. */
static float advantage_of(const struct training *training, const struct moment *moment,
                          const struct offer *offer, const struct offers *rest)
{
    const struct life *life = &training->life;
    const struct network *network = &training->learner.network;
    struct moment taken = *moment;
    taken.reward = 0;
    struct moment declined = taken;
    life_step(life, &taken, offer);
    life_follow(life, &declined, network, rest);
    while (!life_is_over(life, &taken) && !have_same_files(&taken, &declined)) {
        life_follow(life, &taken, network, NULL);
        life_follow(life, &declined, network, NULL);
    }
    float advantage = (taken.reward - declined.reward) / life_stakes(life, moment, offer);
    return MAX(MIN(advantage, ADVANTAGE_MAX), -ADVANTAGE_MAX);
}

static void explore_round(struct training *training, struct moment *moment)
{
    struct situation situation = life_situation(&training->life, moment);
    for (struct offers rest = agent_offers(&situation); rest.count > 0;) {
        struct offer offer = rest.items[0];
        vec_remove(&rest, 0, 1);
        struct state state = agent_state(&situation, &offer);
        float score = network_score(&training->learner.network, &state);
        /* Close calls teach the most. */
        if (seeded_fraction(&training->seed) * (1 + score * score) < FORK_CHANCE)
            training->buffer[training->experiences++ % BUFFER_EXPERIENCES] =
                (struct experience){state, advantage_of(training, moment, &offer, &rest)};
        if ((score > 0) != (seeded_fraction(&training->seed) < EXPLORE_CHANCE)) {
            life_step(&training->life, moment, &offer);
            return;
        }
    }
    life_step(&training->life, moment, NULL);
}

static void gather_experience(struct training *training)
{
    for (size_t goal = training->experiences + GENERATION_EXPERIENCES;
         training->experiences < goal;)
        for (struct moment moment = life_draw(&training->life, &training->seed);
             !life_is_over(&training->life, &moment);)
            explore_round(training, &moment);
}

static void learn(struct training *training, float rate)
{
    size_t held = MIN(training->experiences, BUFFER_EXPERIENCES);
    for (int step = 0; step < GENERATION_STEPS; step++) {
        for (int i = 0; i < STEP_EXPERIENCES; i++) {
            const struct experience *past = &training->buffer[seeded_below(&training->seed, held)];
            learner_show(&training->learner, &past->state, past->advantage);
        }
        learner_step(&training->learner, rate);
    }
}

struct network agent_train(uint64_t seed, int generations)
{
    OWNED(mem_release) struct training *training = mem_zeroed(sizeof *training);
    training->seed = seed;
    training->learner.network = network_random(&training->seed);
    for (int left = generations; left > 0; left--) {
        gather_experience(training);
        learn(training, FIRST_RATE * (float)left / (float)generations);
    }
    return training->learner.network;
}
