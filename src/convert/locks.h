/* Sets write-once locks, and keeps a topic and its table under the same one. Any thread may call
 * these, except an event loop. */
#pragma once

#include "stream/streams.h"
#include "stream/topic_lock.h"
#include "table/table_lock.h"

struct locking {
    struct tables *tables;
    struct streams *streams;
    struct lock_change change;

    /* Of the result. */
    struct record_lock before;
    struct record_lock after;
};

MUST_USE enum status lock_topic(struct locking *locking, struct topic *topic, struct error *err);
MUST_USE enum status lock_table(struct locking *locking, struct uuid table, struct error *err);
/* For the edit that binds the topic: moves the topic's lock to the table. ERR_INVALID if the table
 * is locked and the topic would replace records. */
MUST_USE enum status locks_stage_binding(struct table_edit *edit, struct topic *topic,
                                         struct error *err);
