/* A lake on a simulated disk and a clock that only the test moves, with blocking calls to it. */
#pragma once

#include "disk/sim.h"
#include "samples.h"
#include "server/lake.h"
#include "stream/group_offsets.h"
#include "support.h"
#include "table/catalog.h"

#include <semaphore.h>

#define RIG_START_MS (20000 * DAY_MS + 12 * HOUR_MS)
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

struct rig {
    struct scratch scratch;
    struct clock clock;
    _Atomic int64_t now_ms;
    struct disk *disk;
    struct lake_options options;
    struct lake lake;
};

/* The lake is not open yet. */
struct rig *rig_new(uint64_t seed);
void rig_free(struct rig **rig);
/* The state is a rig with an open lake. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* Closes the lake first, if it is open. */
MUST_USE enum status rig_open(struct rig *rig, struct error *err);
/* Leaves the lake closed and the disk working. */
void rig_cut_power(struct rig *rig);
/* A power cut and a recovery, which must succeed. */
void rig_restart(struct rig *rig);
/* Moves the clock, then runs maintenance until it has freed what it can. */
MUST_USE enum status rig_maintain(struct rig *rig, int64_t after_ms, struct error *err);
size_t rig_count_plogs(struct rig *rig, enum plog_kind kind);
/* The files of a kind, such as "journal". */
size_t rig_count_files(struct rig *rig, const char *kind);
struct disk_name rig_newest_file(struct rig *rig, const char *kind);

/* `settings` is like "table.enable=true,retention.ms=1000", or NULL. */
MUST_USE enum status rig_create_topic(struct rig *rig, const char *name, int partitions,
                                      const char *settings, struct error *err);
MUST_USE enum status rig_alter_topic(struct rig *rig, const char *name, const char *settings,
                                     struct error *err);
/* These last until the topic is deleted or the lake closed. NULL if there is none. */
struct topic *rig_topic(struct rig *rig, const char *name);
struct stream *rig_stream(struct rig *rig, const char *name, int partition);

/* A write to the log that is under way. */
struct pending {
    struct append append;
    struct buf batch;
    sem_t done;
};

void pending_start(struct pending *pending, struct stream *stream, struct series series,
                   int64_t first, int count, struct producer_mark mark);
/* Waits for it. `first_offset` may be NULL. */
MUST_USE enum status pending_finish(struct pending *pending, int64_t *first_offset,
                                    struct error *err);
/* Appends the series' next records, with no producer. */
MUST_USE enum status append_samples(struct stream *stream, struct series series, int count,
                                    struct error *err);
/* Reads from the stream's start to its end, and compares every byte. */
MUST_USE enum status check_samples(struct stream *stream, struct series series, struct error *err);

MUST_USE enum status rig_commit_offset(struct rig *rig, const char *group, const char *topic,
                                       int64_t offset, struct error *err);
/* Of partition 0, like the above; -1 if there is none. */
int64_t rig_committed_offset(struct rig *rig, const char *group, const char *topic);

/* Converts all that is waiting. */
MUST_USE enum status rig_convert(struct rig *rig, const char *topic, struct error *err);

struct table_row {
    int64_t partition;
    int64_t offset;
    int64_t ingested_micros;
    int32_t file_partition;
};

struct table_rows {
    struct table_row *items;
    size_t count;
    size_t capacity;
};

/* Reads the Parquet files of a topic's table, by their names, and sorts the rows by place. */
MUST_USE enum status rig_read_table(struct rig *rig, const char *topic, struct table *table,
                                    struct table_rows *rows, struct error *err);
