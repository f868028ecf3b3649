/* Keyed, numbered records, transactions that write them, and a consumer of what is committed. */
#pragma once

#include "rig.h"
#include "stream/transactions.h"

enum {
    TOMBSTONE = -1
};

struct entry {
    int64_t key;
    int64_t value;
    int64_t offset;
};

struct entries {
    struct entry *items;
    size_t count;
    size_t capacity;
};

/* A transactional producer, of up to four partitions of one topic. Start one with its first two. */
struct sender {
    struct rig *rig;
    struct transaction_ref who;
    int32_t sequences[4];
    /* In a cluster, the nodes for its batches and its offsets. Otherwise NULL. */
    struct rig *leader;
    struct rig *group_node;
};

/* As a new process would, with a time-out of a minute. */
MUST_USE enum status sender_init(struct sender *sender, struct error *err);
/* Adds the partition to the transaction, and appends one record. Sets its offset. */
MUST_USE enum status sender_send(struct sender *sender, const char *topic, int partition,
                                 struct entry *entry, struct error *err);
/* For partition 0. */
MUST_USE enum status sender_send_offset(struct sender *sender, const char *group, const char *topic,
                                        int64_t offset, struct error *err);
MUST_USE enum status sender_end(struct sender *sender, bool commit, struct error *err);

/* Appends one batch outside any transaction, and sets the offsets. */
MUST_USE enum status entries_append(struct stream *stream, struct entry *entries, size_t count,
                                    enum codec codec, struct error *err);
/* Replaces the contents of `out` with what Java's read_committed consumer would see, in fetches of
 * `max_bytes`. It checks that the consumer reaches the stable offset. */
void entries_read(struct stream *stream, size_t max_bytes, struct entries *out);
void assert_entries(struct stream *stream, const struct entry *expected, size_t count);
#define assert_reads(stream, ...)                               \
    assert_entries(stream, (const struct entry[]){__VA_ARGS__}, \
                   sizeof((const struct entry[]){__VA_ARGS__}) / sizeof(struct entry))
/* How many keys of this space metadata has. */
size_t count_keys(struct rig *rig, char space);
