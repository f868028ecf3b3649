/* Finds topics by their tables, with no look at the other topics. Any thread may call these.
 *
 * 1. Each binding has a key under its table's id, which is written and deleted in the same commit.
 */
#pragma once

#include "stream/dispatcher.h"

enum {
    KEY_BOUND_TOPIC = '=' /* table, topic id */
};

/* How far this node's converter has come with a topic, since its settings last changed. */
enum table_progress {
    TABLE_UNSEEN,
    TABLE_SETTINGS_SEEN,
    TABLE_BOUND,
};

struct key bound_topic_key(struct uuid table, struct uuid topic);
/* Adds those that are bound to the table, be their conversion on or off. */
MUST_USE enum status topics_bound_to(struct streams *streams, struct uuid table, struct topics *out,
                                     struct error *err);
/* The one whose table is on and has this name in its settings: a new reference, or NULL. */
struct topic *topic_asking_for(struct streams *streams, const struct table_name *name);

/* Lists, in no order, those whose table is on, and that are short of the stage or have records
 * waiting. */
void topics_with_table_work(struct streams *streams, enum table_progress stage, struct topics *out);
/* It moves whenever the settings do. */
uint64_t topic_settings_version(struct topic *topic);
/* Does nothing if the settings have changed since that version. */
void topic_reach_stage(struct topic *topic, enum table_progress stage, uint64_t version);
