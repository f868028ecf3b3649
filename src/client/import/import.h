/* Copies topics from a running Kafka to a server, with their offsets, timestamps and commits.
 *
 * 1. It keeps no state of its own: each partition goes on from its end on the server.
 * 2. Before it goes on, the server's last record is compared with the source's at that offset.
 * 3. Commits are read before the records that they cover are copied, and written after.
 * 4. No commit on the server moves back, and a group that has members there is left alone.
 */
#pragma once

#include "client/api.h"
#include "client/librdkafka.h"

#include <stdatomic.h>

struct import_plan {
    const char *source;
    const struct client_option *source_options;
    struct api *api;
    const char *const *topics; /* with none, all but Kafka's own */
    size_t topic_count;
    enum codec codec;
    void (*warn)(const char *sentence);
    json_t *copied; /* how many records of each topic were stored, by all imports of this plan */
    _Atomic int64_t *records; /* counts of what was read */
    _Atomic int64_t *bytes;
};

struct import;

/* Close it even after a failure. */
MUST_USE enum status import_open(const struct import_plan *plan, struct import **out,
                                 struct error *err);
void import_close(struct import **import);
/* Copies all that the source had when it was called, and what comes until `least_ms` have passed.
 * After a failure the import must be closed; with ERR_UNAVAILABLE a new one may do better. */
MUST_USE enum status import_round(struct import *import, int64_t least_ms, struct error *err);
/* Appends an object for each topic to an array. */
MUST_USE enum status import_report(struct import *import, json_t *out, struct error *err);
