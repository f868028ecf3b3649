#include "brain/agent.h"

enum {
    QUIET_ROUNDS_MAX = 32
};

const struct network shipped_network = {{
#include "brain/weights.def"
}};

struct offer agent_offer(const struct situation *situation, size_t files)
{
    struct offer offer = {files};
    struct space after = situation->space;
    for (size_t i = 0; i < files; i++) {
        offer.bytes += situation->files->items[i];
        space_count(&after, situation->files->items[i], -1);
    }
    space_count(&after, offer.bytes, 1);
    offer.gain = space_utilisation(after) - space_utilisation(situation->space);
    return offer;
}

/* Files of about one size go or stay together, and an offer makes one file. */
struct offers agent_offers(const struct situation *situation)
{
    const int64_t *sizes = situation->files->items;
    size_t most = 0;
    for (int64_t room = situation->target_bytes;
         most < situation->files->count && sizes[most] <= room;)
        room -= sizes[most++];
    struct offers offers;
    offers.count = 0;
    for (size_t files = most; files >= 2 && offers.count < OFFERS_MAX; files--)
        if (files == most || sizes[files] > sizes[files - 1] + sizes[files - 1] / 2)
            offers.items[offers.count++] = agent_offer(situation, files);
    return offers;
}

/* About -1 to 1 for values from 2^low to 2^high. Those beyond count as those bounds, so the network
 * is never asked about much that it was not trained on. */
static float scaled(float value, float low, float high)
{
    float power = rough_log2(value);
    power = power < low ? low : power;
    power = power > high ? high : power;
    return (power - (low + high) / 2) * 0.25F;
}

static float quietness(const struct activity *activity)
{
    return scaled((float)MIN(activity->quiet_rounds + 1, QUIET_ROUNDS_MAX), 0, 5);
}

struct state agent_state(const struct situation *situation, const struct offer *offer)
{
    const struct usage *table = &situation->table->average;
    const struct usage *partition = &situation->partition->average;
    int64_t largest = situation->files->items[offer->files - 1];
    return (struct state){{
        scaled((float)situation->target_bytes, 23, 30),
        scaled(table->bytes, 8, 28),
        quietness(situation->table),
        scaled(table->scans, -8, 6),
        space_utilisation(situation->table_space) - 0.5F,
        scaled((float)situation->cost_percent, 1, 11),

        scaled(partition->scans, -8, 5),
        scaled((float)situation->files->count, 1, 6),
        space_utilisation(situation->space) - 0.5F,
        scaled(partition->files, -6, 2),
        scaled(partition->bytes, 8, 27),
        quietness(situation->partition),
        scaled(partition->edits, -7, 0),

        scaled((float)(offer->files - 1), 0, 6),
        scaled((float)offer->bytes, 13, 30),
        scaled((float)(offer->bytes - largest), 12, 30),
        scaled(offer->gain, -10, 0),
        offer->files == situation->files->count ? 0.5F : -0.5F,
    }};
}

struct offer agent_choose(const struct network *network, const struct situation *situation,
                          const struct offers *offers)
{
    struct offer best = {0};
    for (size_t i = 0; i < offers->count && best.score <= 0; i++) {
        struct state state = agent_state(situation, &offers->items[i]);
        float score = network_score(network, &state);
        if (i == 0 || score > best.score) {
            best = offers->items[i];
            best.score = score;
        }
    }
    return best;
}
