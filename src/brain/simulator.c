#include "brain/simulator.h"

#include "base/random.h"
#include "brain/brain.h"

/* What one more file adds to a query, and what a rewrite takes. */
#define SCAN_FILE_MS 0.86F
#define REWRITE_MS 6.5F
#define REWRITE_FILE_MS 0.6F
#define REWRITE_MIB_MS 21.5F
/* A commit also writes about this much metadata. */
#define COMMIT_BYTES (32 * (int64_t)KIB)
/* This much time weighs as much as the whole range of block utilisation. */
#define REWARD_MS 20.0F
/* After its last round, a partition is scanned for this many more, as it is. */
#define AFTERLIFE_ROUNDS 256.0F

struct habits {
    size_t busy_rounds;
    float append_rate;
    float file_power; /* of two, in bytes */
    float pause_chance;
    float scan_rate;
    float cold_scan_rate;
    float edit_rate;
    struct usage others; /* the rest of the table's, in a round */
};

static float between(uint64_t *seed, float low, float high)
{
    return low + (high - low) * seeded_fraction(seed);
}

static float power_between(uint64_t *seed, float low, float high)
{
    return rough_exp2(between(seed, low, high));
}

static bool happens(uint64_t *seed, float chance)
{
    return seeded_fraction(seed) < chance;
}

static float count_at_rate(uint64_t *seed, float rate)
{
    return (float)(int32_t)(rate + seeded_fraction(seed));
}

/* Each draw is a statement of its own, as C leaves the order within an expression open. */
static struct habits draw_habits(uint64_t *seed)
{
    struct habits habits = {0};
    habits.busy_rounds = (size_t)power_between(seed, 4.5F, 8);
    habits.append_rate = power_between(seed, -4, 1.5F);
    habits.file_power = between(seed, 12, 22);
    habits.file_power += happens(seed, 0.1F) ? 3 : 0;
    habits.pause_chance = happens(seed, 0.25F) ? 1.0F / 32 : 0;
    habits.scan_rate = happens(seed, 0.85F) ? power_between(seed, -7, 4) : 0;
    habits.cold_scan_rate = habits.scan_rate * power_between(seed, -4, 0);
    habits.edit_rate = happens(seed, 0.3F) ? power_between(seed, -6, 0) : 0;
    if (happens(seed, 0.75F)) {
        habits.others.files = habits.append_rate * power_between(seed, 0, 4);
        habits.others.bytes = rough_exp2(habits.file_power + between(seed, -2, 2));
        habits.others.scans = happens(seed, 0.75F) ? power_between(seed, -7, 5) : 0;
    }
    return habits;
}

static struct usage draw_round(struct simulated_round *round, const struct habits *habits,
                               bool appending, uint64_t *seed)
{
    struct usage usage = {appending ? count_at_rate(seed, habits->append_rate) : 0};
    for (size_t i = 0; i < APPENDS_MAX; i++) {
        bool arrives = (float)i < usage.files;
        round->appended[i] =
            arrives ? (int64_t)rough_exp2(habits->file_power + between(seed, -1, 1)) : 0;
        usage.bytes += (float)round->appended[i];
    }
    usage.scans = count_at_rate(seed, round->scan_rate);
    usage.edits = count_at_rate(seed, round->edit_rate);
    return usage;
}

static void draw_rounds(struct life *life, const struct habits *habits, uint64_t *seed)
{
    struct activity partition = {0};
    struct activity table = {0};
    bool paused = false;
    life->round_count = habits->busy_rounds + COLD_ROUNDS;
    for (size_t i = 0; i < life->round_count; i++) {
        struct simulated_round *round = &life->rounds[i];
        bool busy = i < habits->busy_rounds;
        paused = paused ? !happens(seed, 0.125F) : happens(seed, habits->pause_chance);
        round->scan_rate = busy ? habits->scan_rate : habits->cold_scan_rate;
        round->edit_rate = busy ? habits->edit_rate : habits->edit_rate / 4;
        struct usage usage = draw_round(round, habits, busy && !paused, seed);
        activity_end_round(&partition, usage);
        float other_files = paused ? 0 : count_at_rate(seed, habits->others.files);
        usage.files += other_files;
        usage.bytes += other_files * habits->others.bytes;
        usage.scans += count_at_rate(seed, habits->others.scans);
        activity_end_round(&table, usage);
        round->partition = partition;
        round->table = table;
    }
}

static void add_file(const struct life *life, struct moment *moment, int64_t bytes)
{
    space_count(&moment->space, bytes, 1);
    if (!is_large(bytes, life->target_bytes))
        small_files_add(&moment->files, bytes);
}

static float rewrite_cost(const struct life *life, const struct offer *offer)
{
    float mib = (float)(offer->bytes + COMMIT_BYTES) / MIB;
    return mib * REWRITE_MIB_MS * (float)life->cost_percent / 100 / REWARD_MS;
}

static float scan_cost(const struct life *life, const struct moment *moment, float file_rounds)
{
    return life->rounds[moment->round].scan_rate * file_rounds * SCAN_FILE_MS / REWARD_MS;
}

/* It conflicts if an edit commits while it is being written. */
static void compact(const struct life *life, struct moment *moment, const struct offer *offer)
{
    float ms = REWRITE_MS + (float)offer->files * REWRITE_FILE_MS +
               (float)offer->bytes / MIB * REWRITE_MIB_MS;
    float edits = life->rounds[moment->round].edit_rate * ms / BRAIN_ROUND_MS;
    uint64_t luck = life->luck + moment->round;
    moment->reward -= rewrite_cost(life, offer);
    if (happens(&luck, edits / (1 + edits))) {
        moment->reward -= 1 - offer->gain;
        return;
    }
    moment->reward += offer->gain;
    for (size_t i = 0; i < offer->files; i++)
        space_count(&moment->space, moment->files.items[i], -1);
    vec_remove(&moment->files, 0, offer->files);
    add_file(life, moment, offer->bytes);
}

static void guard(const struct life *life, struct moment *moment)
{
    if (moment->files.count < GUARD_GROWTH)
        return;
    size_t files = moment->files.count;
    int64_t bytes = 0;
    vec_each(size, &moment->files)
        bytes += *size;
    while (files > 0 && moment->files.items[files - 1] > bytes / GUARD_GROWTH)
        bytes -= moment->files.items[--files];
    if (files < GUARD_FILES && !is_large(bytes, life->target_bytes))
        return;
    struct situation situation = life_situation(life, moment);
    struct offer offer = agent_offer(&situation, files);
    compact(life, moment, &offer);
}

static void begin_round(const struct life *life, struct moment *moment)
{
    const int64_t *appended = life->rounds[moment->round].appended;
    for (size_t i = 0; i < APPENDS_MAX && appended[i] > 0; i++)
        add_file(life, moment, appended[i]);
    guard(life, moment);
}

struct moment life_draw(struct life *life, uint64_t *seed)
{
    struct habits habits = draw_habits(seed);
    life->target_bytes =
        (int64_t)(happens(seed, 0.5F) ? rough_exp2(29)
                                      : power_between(seed, MAX(habits.file_power + 3, 23), 30));
    life->cost_percent =
        (int64_t)power_between(seed, rough_log2(COST_PERCENT_MIN), rough_log2(COST_PERCENT_MAX));
    life->luck = seeded_next(seed);
    life->other_partitions = (struct space){0};
    for (uint64_t left = habits.others.files > 0 ? seeded_below(seed, 32) : 0; left > 0; left--)
        space_count(&life->other_partitions,
                    (int64_t)rough_exp2(habits.file_power + between(seed, 0, 6)), 1);
    draw_rounds(life, &habits, seed);

    /* Half are well into their life, and have files from earlier compactions. */
    struct moment moment = {0};
    float power = habits.file_power;
    for (bool more = happens(seed, 0.5F); more && power < 26; more = happens(seed, 0.5F)) {
        power += between(seed, 2, 6);
        add_file(life, &moment, (int64_t)rough_exp2(power));
    }
    begin_round(life, &moment);
    return moment;
}

struct situation life_situation(const struct life *life, const struct moment *moment)
{
    const struct simulated_round *round = &life->rounds[moment->round];
    struct space table = life->other_partitions;
    table.bytes += moment->space.bytes;
    table.blocks += moment->space.blocks;
    return (struct situation){life->target_bytes, life->cost_percent, table,         &round->table,
                              moment->space,      &round->partition,  &moment->files};
}

void life_step(const struct life *life, struct moment *moment, const struct offer *offer)
{
    if (offer != NULL)
        compact(life, moment, offer);
    bool is_last = moment->round + 1 == life->round_count;
    moment->reward -=
        scan_cost(life, moment, (float)moment->space.files * (is_last ? AFTERLIFE_ROUNDS : 1));
    moment->round++;
    if (!is_last)
        begin_round(life, moment);
}

void life_follow(const struct life *life, struct moment *moment, const struct network *network,
                 const struct offers *offers)
{
    struct situation situation = life_situation(life, moment);
    struct offers all;
    if (offers == NULL)
        all = agent_offers(&situation);
    struct offer offer = agent_choose(network, &situation, offers ? offers : &all);
    life_step(life, moment, offer.score > 0 ? &offer : NULL);
}

float life_stakes(const struct life *life, const struct moment *moment, const struct offer *offer)
{
    return rewrite_cost(life, offer) + offer->gain / 4 +
           scan_cost(life, moment, (float)offer->files * 4);
}
