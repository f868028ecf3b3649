#include "brain/orders.h"

#include "brain/agent.h"

#include <inttypes.h>

#define ROUNDS_PER_MINUTE 12.0
#define HISTORY_LOAD_MAX 2.0

enum {
    OUTLOOK_PARTITIONS_MAX = 20
};

static const char *const deciders[] = {"guard", "threshold", "agent"};

/* Why the agent has no say, or NULL. */
static const char *agent_is_excluded(const struct survey *survey)
{
    if (survey->properties.has_rule)
        return "there are fewer small files than compaction.min-input-files";
    if (survey->activity.rounds <= AVERAGE_ROUNDS)
        return "the agent first watches a table for two minutes";
    /* PyIceberg's commits fail after one of ours. */
    if (survey->engine_wait_rounds > 0)
        return "another engine has written within the hour, so only the guard acts";
    if (survey->history_load >= HISTORY_LOAD_MAX)
        return "older snapshots keep too much, so only the guard acts until they expire";
    return NULL;
}

/* What is rewritten stays for time travel, so bytes get dearer as that history grows. */
static int64_t cost_percent_of(const struct survey *survey)
{
    double load = MIN(MAX(survey->history_load, 1), HISTORY_LOAD_MAX);
    double percent = (double)survey->properties.cost_percent * load * load * load * load;
    return MIN((int64_t)percent, COST_PERCENT_MAX);
}

static struct offer ask_agent(const struct survey *survey,
                              const struct watched_partition *partition)
{
    struct situation situation = {
        survey->properties.target_bytes,
        cost_percent_of(survey),
        survey->space,
        &survey->activity,
        partition->files.space,
        &partition->activity,
        &partition->files.mergeable,
    };
    struct offers offers = agent_offers(&situation);
    return agent_choose(&shipped_network, &situation, &offers);
}

static const char *explain_offer(const struct watched_partition *partition,
                                 const struct offer *offer, struct arena *arena)
{
    const struct usage *usage = &partition->activity.average;
    double utilisation = space_utilisation(partition->files.space);
    return arena_printf(arena,
                        "merging %zu of %" PRId64 " files (%" PRId64
                        " KiB) scores %.1f: utilisation from %.2f to %.2f, "
                        "with %.1f scans, %.1f new files and %.1f edits a minute",
                        offer->files, partition->files.space.files, offer->bytes / (int64_t)KIB,
                        (double)offer->score, utilisation, utilisation + offer->gain,
                        usage->scans * ROUNDS_PER_MINUTE, usage->files * ROUNDS_PER_MINUTE,
                        usage->edits * ROUNDS_PER_MINUTE);
}

/* These two fill in the order and return true, or else leave it as it is. */

static bool threshold_orders(const struct survey *survey, struct order *order, struct arena *arena)
{
    const struct brain_properties *properties = &survey->properties;
    const struct watched_partition *partition = order->partition;
    enum decider by = properties->has_rule ? BY_THRESHOLD : BY_GUARD;
    if (partition->is_settled[by] || !survey_passes_threshold(survey, &partition->files))
        return false;
    order->by = by;
    order->packing =
        (struct packing){.largest_bytes = INT64_MAX, properties->growth, properties->min_files};
    order->reason = partition->files.small.files >= properties->min_files
                        ? arena_printf(arena, "%" PRId64 " small files, and the limit is %" PRId64,
                                       partition->files.small.files, properties->min_files)
                        : arena_printf(arena, "%" PRId64 " small files are enough to fill one",
                                       partition->files.small.files);
    return true;
}

static bool agent_orders(const struct survey *survey, struct order *order, struct arena *arena)
{
    const struct watched_partition *partition = order->partition;
    if (agent_is_excluded(survey) || partition->is_settled[BY_AGENT])
        return false;
    struct offer offer = ask_agent(survey, partition);
    if (offer.score <= 0)
        return false;
    order->by = BY_AGENT;
    order->packing =
        (struct packing){.largest_bytes = partition->files.mergeable.items[offer.files - 1], 1, 2};
    order->reason = explain_offer(partition, &offer, arena);
    return true;
}

static bool decide(const struct survey *survey, struct order *order, struct arena *arena)
{
    return order->partition->rest_rounds == 0 &&
           (threshold_orders(survey, order, arena) || agent_orders(survey, order, arena));
}

static int most_pressing_first(const void *first, const void *second)
{
    const struct order *a = first;
    const struct order *b = second;
    int64_t more = b->partition->files.small.files - a->partition->files.small.files;
    if (a->by != b->by)
        return a->by < b->by ? -1 : 1;
    return more != 0 ? (more > 0) - (more < 0)
                     : view_compare(a->packing.partition, b->packing.partition);
}

static void gather(const struct survey *survey, bool waiting_too, struct orders *out)
{
    for (struct map_walk walk = {0}; map_next(&survey->partitions, &walk);) {
        struct order order = {walk.value, BY_NOBODY};
        if (order.partition->files.small.files >= 2 &&
            (decide(survey, &order, &out->arena) || waiting_too)) {
            order.packing.partition = walk.key;
            vec_push(&out->list, order);
        }
    }
    if (out->list.count > 0)
        qsort(out->list.items, out->list.count, sizeof *out->list.items, most_pressing_first);
}

void orders_make(const struct survey *survey, struct orders *out)
{
    gather(survey, false, out);
}

void orders_free(struct orders *orders)
{
    vec_free(&orders->list);
    arena_free(&orders->arena);
}

void order_describe(const struct order *order, json_t *out)
{
    json_object_set_new(out, "partition", json_lossy_string(buf_view(&order->partition->label)));
    if (order->by != BY_NOBODY)
        json_set_text(out, "by", deciders[order->by]);
    json_set_text(out, "reason", order->reason);
}

static const char *explain_waiting(const struct survey *survey,
                                   const struct watched_partition *partition, struct arena *arena)
{
    if (partition->rest_rounds > 0)
        return "its last compaction conflicted with another writer";
    struct offer offer = ask_agent(survey, partition);
    bool was_tried = partition->is_settled[survey->properties.has_rule ? BY_THRESHOLD : BY_AGENT];
    if (!was_tried && agent_is_excluded(survey))
        return agent_is_excluded(survey);
    return was_tried || offer.files == 0 ? "bin-pack finds nothing to merge"
                                         : explain_offer(partition, &offer, arena);
}

json_t *orders_outlook(const struct survey *survey)
{
    OWNED(orders_free) struct orders orders = {0};
    gather(survey, true, &orders);
    json_t *outlook = json_array();
    for (size_t i = 0; i < MIN(orders.list.count, OUTLOOK_PARTITIONS_MAX); i++) {
        struct order *order = &orders.list.items[i];
        if (order->by == BY_NOBODY)
            order->reason = explain_waiting(survey, order->partition, &orders.arena);
        json_t *row = json_pack("{ss}", "action", order->by == BY_NOBODY ? "wait" : "compact");
        json_set_integer(row, "small_files", order->partition->files.small.files);
        order_describe(order, row);
        json_array_append_new(outlook, row);
    }
    return outlook;
}
