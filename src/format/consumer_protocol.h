/* What consumers put in a group's opaque bytes. Every version starts with the same fields, and only
 * those are read. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#define CONSUMER_PROTOCOL_TYPE "consumer"

typedef void assigned_visit(void *context, struct view topic, int32_t partition);

/* Adds the subscribed topics to `topics` as keys. Returns whether the bytes were sound. */
bool subscription_add_topics(struct view subscription, struct map *topics);
/* Stops where the bytes make no sense. */
void assignment_each_partition(struct view assignment, assigned_visit *visit, void *context);
