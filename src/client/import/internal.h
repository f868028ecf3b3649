/* The state that the files of an import share. All of it is used from one thread. */
#pragma once

#include "base/map.h"
#include "client/cluster.h"
#include "client/import/import.h"

enum {
    NO_OFFSET = -1
};

struct imported_partition {
    struct imported_topic *topic;
    int32_t index;
    int64_t stored_end; /* on the server */
    int64_t position;   /* the next offset to be read from the source */
    int64_t goal;       /* of this round */
    struct buf batches; /* what was read but is not stored yet */
    int64_t buffered_records;
    int64_t buffered_batches;
    struct batch_writer writer;
    /* The server's last record, until it has been compared. */
    int64_t last_offset;
    uint64_t last_digest;
};

struct imported_topic {
    char *name;
    bool compacted;
    json_t *groups; /* as keys: those with commits in it */
    VEC(struct imported_partition *) partitions;
};

struct import {
    const struct import_plan *plan;
    rd_kafka_t *source;
    rd_kafka_t *server;
    struct map topics; /* by name */
    places *all;       /* the partitions of these */
    size_t unfinished; /* how many are short of their goal */
    size_t buffered_bytes;
    struct buf headers;
    json_t *mirrored; /* by group, a digest of the commits that were last dealt with */
};

PRINTF_LIKE(2) void import_warn(const struct import *import, const char *format, ...);
/* NULL if it is not being imported. */
struct imported_partition *import_partition(const struct import *import, const char *topic,
                                            int32_t index);

/* topics.c: makes the source's new topics and partitions on the server, and starts reading them. */
MUST_USE enum status import_discover(struct import *import, struct error *err);
void imported_topic_free(void *topic);

/* records.c */
uint64_t record_digest(const struct record *record);
/* Waits a moment for a record or a partition's end. `*out` is NULL if there was none. */
MUST_USE enum status poll_message(rd_kafka_t *client, int wait_ms, rd_kafka_message_t **out,
                                  struct error *err);
void message_free(rd_kafka_message_t **message);
MUST_USE enum status refuse_divergence(const struct imported_partition *partition,
                                       struct error *err);
/* Stores what was read of it. Unless `start` is NO_OFFSET, the partition then starts there. */
MUST_USE enum status store_partition(struct import *import, struct imported_partition *partition,
                                     int64_t start, struct error *err);
MUST_USE enum status import_records(struct import *import, int64_t least_ms, struct error *err);

/* commits.c. The map has each group's places, by its name. */
MUST_USE enum status import_read_commits(struct import *import, struct map *out, struct error *err);
MUST_USE enum status import_write_commits(struct import *import, const struct map *commits,
                                          struct error *err);
void commits_free(struct map *commits);
