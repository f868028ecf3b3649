#include "format/consumer_protocol.h"

#include "base/cursor.h"

enum {
    SUBSCRIBED_TOPICS_MAX = 250000
};

/* Skips the version, and gives the number of topics. */
static uint32_t read_start(struct cursor *in)
{
    cursor_u16(in);
    return cursor_u32(in);
}

static struct view read_name(struct cursor *in)
{
    return cursor_bytes(in, cursor_u16(in));
}

bool subscription_add_topics(struct view subscription, struct map *topics)
{
    struct cursor in = cursor_of(subscription);
    for (uint32_t left = read_start(&in); left > 0 && !in.failed; left--) {
        struct view name = read_name(&in);
        if (topics->count >= SUBSCRIBED_TOPICS_MAX)
            return false;
        if (!in.failed)
            map_put(topics, name, topics);
    }
    return !in.failed;
}

void assignment_each_partition(struct view assignment, assigned_visit *visit, void *context)
{
    struct cursor in = cursor_of(assignment);
    for (uint32_t topics = read_start(&in); topics > 0 && !in.failed; topics--) {
        struct view name = read_name(&in);
        for (uint32_t left = cursor_u32(&in); left > 0 && !in.failed; left--) {
            int32_t partition = (int32_t)cursor_u32(&in);
            if (!in.failed)
                visit(context, name, partition);
        }
    }
}
