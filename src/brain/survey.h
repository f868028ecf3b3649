/* Follows one table from round to round: its partitions' files, and how they are used. All of it is
 * a hint, in memory. The file index is scanned only in a round that finds the table changed. One
 * thread at a time uses a survey. */
#pragma once

#include "brain/activity.h"
#include "table/catalog.h"
#include "table/tables.h"

/* Its table properties. */
struct brain_properties {
    bool enable;
    bool has_rule; /* the user has chosen a threshold, which takes the agent's place */
    int64_t target_bytes;
    int64_t min_files; /* of that rule, or of the guard; like the next */
    int64_t growth;
    int64_t cost_percent;
};

enum decider {
    BY_GUARD,
    BY_THRESHOLD,
    BY_AGENT,
    BY_NOBODY,
};

struct partition_files {
    struct space space;
    struct space small;
    struct small_files mergeable; /* the small ones that have no deletes */
    int64_t deletes;              /* pairs of a file and a delete file that applies to it */
};

struct watched_partition {
    int32_t spec_id;
    struct buf value;
    struct buf label; /* for people */
    struct partition_files files;
    struct activity activity;

    int64_t files_expected; /* at the next scan, if nobody else adds or removes any */
    int64_t scans_seen;
    int64_t scanned_revision;
    struct usage round;
    bool is_settled[BY_NOBODY]; /* its last order came to nothing, and no file has changed since */
    int64_t conflicts;          /* of its last orders, in a row */
    int64_t rest_rounds;        /* until it may have the next */
};

/* Start one zeroed. */
struct survey {
    struct brain_properties properties;
    struct space space;
    struct activity activity;
    struct map partitions;      /* that may need compaction, by their prefix in the file index */
    int64_t engine_wait_rounds; /* above 0 while another engine counts as writing to the table */
    /* The bytes that only older snapshots have, as a share of what they may be at no extra cost. */
    double history_load;

    int64_t revision;
    int64_t version;
    int64_t scans_seen;
};

MUST_USE enum status survey_round(struct survey *survey, struct tables *tables,
                                  const struct table *table, struct error *err);
/* Each conflict in a row doubles the wait for the partition's next order. */
void partition_note_outcome(struct watched_partition *partition, bool has_conflicted);
void survey_free(struct survey *survey);
/* Whether the threshold rule, or the guard, may find a bin among them. */
bool survey_passes_threshold(const struct survey *survey, const struct partition_files *files);
