/* Topics: kept in metadata, each a row of streams that are dealt round-robin to the workers.
 * Looking one up touches only memory. Changing one commits, so no event loop does that. */
#pragma once

#include "stream/streams.h"
#include "stream/topic_settings.h"

enum {
    TOPIC_NAME_MAX_BYTES = 249,
    TOPIC_PARTITIONS_MAX = 100000,
    STREAMS_MAX = 1000000,
};

struct topic;
struct stream;

struct topics {
    struct topic **items;
    size_t count;
    size_t capacity;
};

struct topic_plan {
    struct view name;
    int64_t partitions;
    const json_t *settings; /* checked with settings_set; may be NULL */
    bool check_only;
};

MUST_USE enum status topic_check_name(struct view name, struct error *err);
/* `*out` is a new reference, or NULL when only checking. */
MUST_USE enum status topic_create(struct streams *streams, const struct topic_plan *plan,
                                  struct topic **out, struct error *err);
/* Applies `changes`, in which null removes a setting. With `replace`, all others are removed. */
MUST_USE enum status topic_alter(struct topic *topic, const json_t *changes, bool replace,
                                 bool check_only, struct error *err);
/* Adds empty partitions, to make `partitions` in all. No record moves. */
MUST_USE enum status topic_grow(struct topic *topic, int64_t partitions, bool check_only,
                                struct error *err);
/* Refuses appends, with a retriable error, and waits for those under way. Each needs a resume. */
void topic_pause_appends(struct topic *topic);
void topic_resume_appends(struct topic *topic);
MUST_USE enum status topic_delete(struct topic *topic, struct error *err);

/* These give new references, or NULL. A reference keeps the topic's streams usable too. */
struct topic *topic_find(struct streams *streams, struct view name);
struct topic *topic_find_by_id(struct streams *streams, struct uuid id);
struct topic *topic_retain(struct topic *topic);
void topic_release(struct topic **topic);
/* Sorted by name. */
void topics_list(struct streams *streams, struct topics *out);
void topics_release(struct topics *topics);

const char *topic_name(const struct topic *topic);
struct uuid topic_id(const struct topic *topic);
/* It may grow between two calls. */
int32_t topic_partitions(const struct topic *topic);
/* NULL if `topic` is NULL or has no such partition. */
struct stream *topic_stream(struct topic *topic, int32_t partition);
struct topic_options topic_options(struct topic *topic);
/* A copy of the settings that were given. */
json_t *topic_given_settings(struct topic *topic);
/* What new topics are given, from the server's settings. It may be NULL. */
const json_t *topic_defaults(const struct streams *streams);
/* Makes `batch` depend on the topic being alive and unchanged. */
MUST_USE enum status topic_require(struct topic *topic, struct meta_batch *batch,
                                   struct error *err);
