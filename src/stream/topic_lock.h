/* What the write-once lock forbids of a topic. Any thread may call these, except an event loop.
 * Each makes the batch depend on the lock, and a refusal is ERR_LOCKED. */
#pragma once

#include "object/record_lock.h"
#include "stream/dispatcher.h"
#include "stream/topic_settings.h"

/* Its own lock, together with its table's. */
MUST_USE enum status topic_get_lock(struct meta_batch *batch, const struct topic *topic,
                                    struct record_lock *out, struct error *err);
/* `consequence` ends the sentence "topic NAME is locked, so". */
MUST_USE enum status topic_require_unlocked(struct meta_batch *batch, const struct topic *topic,
                                            const char *consequence, struct error *err);
/* Whether the topic may go over to these options. */
MUST_USE enum status topic_lock_check_options(struct meta_batch *batch, struct topic *topic,
                                              const struct topic_options *options,
                                              struct error *err);
/* Whether the stream may start at `offset`, which is at most its end. */
MUST_USE enum status topic_lock_check_start(struct meta_batch *batch, struct stream *stream,
                                            int64_t offset, struct error *err);
/* The same for an early answer, with no commit. */
MUST_USE enum status topic_lock_ask_start(struct stream *stream, int64_t offset, struct error *err);
/* The setting by which newer records replace older ones, or NULL. No locked topic has one. */
const char *topic_replacing_setting(const struct topic_options *options);
/* 0 if it has had no record. */
int64_t topic_last_arrival_ms(struct topic *topic);
