/* The state that the files of the stream service share.
 *
 * `admin_lock` orders changes to topics with maintenance, and is held across commits. `lock`
 * guards what is in memory, is taken second, and is never held across I/O.
 *
 * In a cluster admin_begin takes the cluster's lock too. What needs "both locks" below then also
 * changes as other nodes' changes are applied, but never between admin_begin and admin_end.
 */
#pragma once

#include "cluster/feed.h"
#include "stream/group_offsets.h"
#include "stream/hold.h"
#include "stream/isolation.h"
#include "stream/producers.h"
#include "stream/slice.h"
#include "stream/stream.h"
#include "stream/tail_cache.h"
#include "stream/topic_tables.h"
#include "stream/transaction_state.h"
#include "stream/workers.h"

#include <stdatomic.h>

enum {
    KEY_BOUNDS = '6',       /* stream */
    KEY_OWED_MARKERS = '7', /* (nothing) */
    KEY_ABORTED = 'a',      /* stream, marker's offset */
    KEY_ARCHIVED = 'W',     /* stream */
    KEY_CLEANING = 'c',     /* stream */
    KEY_FLOOR = 'f',        /* stream */
    KEY_TRANSACTION = 'r',  /* first producer id */

    CHANGES_PER_COMMIT = 100000,
};

enum feed_kind {
    FEED_GROUP = FEED_FIRST_FREE_KIND,
    FEED_CHANGES,
    FEED_CHECKPOINT,
    FEED_PAUSE,
    FEED_ERASURE,
};

struct open_transaction {
    int64_t producer_id;
    int64_t first_offset;
};

/* Tombstones before the offset have had their keys to themselves since that time. */
struct tombstone_mark {
    int64_t offset;
    int64_t cleaned_ms;
};

/* How far compaction has come. Only it changes this, and `cleaned_to` under `lock`. */
struct cleaning {
    int64_t cleaned_to; /* before it, no key is there twice and no batch is transactional */
    VEC(struct tombstone_mark) marks;
    int64_t next_look_ms;
};

/* What retention knows of a stream, under `admin_lock`. */
struct retained {
    int64_t floor;     /* records before it were deleted on request */
    int64_t log_floor; /* and those before this are not to be converted either */
    int64_t first_stored;
    int64_t announced; /* 1 + first_logged + first_stored, as the cluster last heard them */
    unsigned round;    /* of retention, that it last had its turn in */
    int64_t oversize_before;
    uint64_t recount_at_bytes; /* of `appended_bytes` */
    int64_t counted_for_bytes; /* the value of retention.bytes then */
};

struct stream {
    struct topic *topic;
    uint64_t id;
    int32_t partition;
    struct stream_bounds bounds;
    int64_t accepted_end; /* counts appends that are not durable yet */
    int64_t last_arrival_ms;
    int64_t cached_until_ms; /* its tail is worth caching while somebody reads it */
    struct frame_refs tail;  /* durable, but in no slice yet */
    struct map producers;
    struct stream_watch *watches;
    VEC(struct open_transaction) open; /* oldest first */
    struct aborted_list aborted;       /* since the last checkpoint */
    int64_t oldest_abort;              /* at most its marker in metadata; under `admin_lock` */
    int64_t first_logged;              /* where its first slice starts */
    uint64_t appended_bytes;           /* since the server started */
    struct retained retained;
    struct cleaning cleaning;
};

struct topic {
    struct streams *owner;
    atomic_uint references;
    char *name;
    struct uuid id;
    /* Partitions are added under admin_lock, and are looked up under no lock. So no stream moves,
     * and a table that was outgrown stays as long as the topic. */
    _Atomic int32_t partitions;
    struct stream **_Atomic table;
    size_t table_capacity;
    VEC(struct stream **) tables;
    /* These change under both locks. */
    json_t *settings;
    struct topic_options options;
    bool deleted;
    uint64_t settings_version;
    enum table_progress table_progress; /* under `lock` */
    unsigned pauses;                    /* under `lock`, like the next */
    int64_t paused_until_ms;            /* at any node's wish */
    uint64_t appended_records;          /* by this node; under `lock`, like the next */
    uint64_t appended_bytes;
    _Atomic uint64_t fetched_bytes;
};

struct log_position {
    uint64_t plog;
    uint64_t position;
};

struct log_group {
    struct plog_group entries;
    struct task_list writes;
};

struct commit_log {
    pthread_t thread;
    bool running;
    bool stopping;
    bool roll_wanted;
    pthread_cond_t has_work;
    pthread_cond_t has_room;
    struct log_group filling;
    struct log_position applied; /* every frame before it is reflected in memory */
    struct error last_failure;
    const struct log_group *writing;
    bool spoilt; /* that group and the one filling were accepted on terms that no longer hold */
    uint64_t groups_finished;
    _Atomic int64_t stored_by_ms; /* when a slow store would have the group; 0 between writes */
    int64_t next_write_ms;        /* the log's thread's own */
};

/* What only a cluster needs, or a machine whose metadata came from one. Under `lock`. */
struct shared_state {
    struct cluster *cluster;
    struct roster *roster;
    _Atomic uint64_t last_news; /* the last entry of the feed that a checkpoint has to cover */
    _Atomic uint64_t covered;   /* and the one that the last checkpoint did */
    VEC(uint64_t) uncovered;    /* the PLogs of the groups since then */
    struct map owing;           /* markers, by stream */
    _Atomic uint64_t debts_made;
    /* These are under `admin_lock`. */
    bool owes_news;   /* of a checkpoint */
    bool may_capture; /* an entry that asks for one has an unknown outcome */
    uint64_t trimmable;
    int64_t trim_due_ms;
    /* And these are reclaim's own. */
    uint64_t next_plog;
    uint64_t survey_from;
};

struct streams {
    struct streams_options options;
    struct meta *meta;
    struct tail_cache *cache;
    struct read_ahead *read_ahead;
    struct cleaner *cleaner;
    struct workers *workers;
    struct coordinator *coordinator;

    pthread_mutex_t producer_ids_lock;
    uint64_t next_producer_id;
    uint64_t producer_ids_left;

    pthread_mutex_t admin_lock;
    struct log_position checkpointed;
    struct checkpoint *captured; /* and not known to be stored */
    unsigned retention_round;
    struct map sparse_since; /* PLog id to when it was first seen mostly dead */

    pthread_mutex_t lock;
    struct map topics; /* by name; these four change under both locks */
    struct map topics_by_id;
    struct map topics_by_table;  /* those whose table is on, by the name that they ask for */
    struct map by_id;            /* of streams */
    struct topics sorted_topics; /* all of them, borrowed, or none */
    uint64_t topic_changes;
    struct map group_offsets;
    struct map deleted_offsets; /* by their key, until a checkpoint has removed it */
    size_t group_offsets_bytes;
    struct transactions transactions;
    struct commit_log log;
    struct shared_state shared;
    int32_t epoch;
};

static inline int64_t streams_now_ms(const struct streams *streams)
{
    return clock_now_ms(streams->options.clock);
}

/* For maps whose keys are MAP_KEY of a 64-bit number. */
static inline uint64_t map_key_u64(struct view key)
{
    uint64_t number;
    memcpy(&number, key.data, sizeof number);
    return number;
}

/* frame.c */
enum frame_type {
    FRAME_BATCH = 1,
    FRAME_GROUP_OFFSETS = 2,
    FRAME_TRANSACTION = 3,
    FRAME_SPARSE_BATCH = 4,        /* it may start after a gap */
    FRAME_DECISION = 5,            /* ends a transaction, and leaves its markers owed */
    FRAME_TRANSACTION_OFFSETS = 6, /* adds them, if the transaction is still the same */
};

struct frame {
    enum frame_type type;
    uint64_t stream;
    int32_t epoch;
    int64_t arrival_ms;
    struct view body;
};

struct extent frame_add(struct plog_group *group, const struct frame *frame);
MUST_USE enum status frame_parse(struct view payload, struct frame *out, struct error *err);

/* read_ahead.c */
struct read_ahead *read_ahead_new(void);
void read_ahead_drop_unclaimed(struct read_ahead *ahead);
/* Drops all that was read ahead, as records have been erased. */
void read_ahead_forget(struct read_ahead *ahead);
void read_ahead_free(struct read_ahead *ahead);

/* admin.c. Hold `*held` with OWNED(admin_end), even after a failure. */
MUST_USE enum status admin_begin(struct streams *streams, struct streams **held, struct error *err);
void admin_end(struct streams **held);
/* Commits, and brings the memory of every node in line. */
MUST_USE enum status admin_commit(struct streams *streams, struct meta_batch *batch,
                                  struct error *err);
/* In a cluster, only if `check` passes once all that came before has been applied. */
MUST_USE enum status admin_commit_if(struct streams *streams, struct meta_batch *batch,
                                     enum status (*check)(void *context, struct error *err),
                                     void *context, struct error *err);
/* Tells the other nodes of bounds that have moved, and of a checkpoint. */
MUST_USE enum status admin_announce(struct streams *streams, struct error *err);
MUST_USE enum status admin_apply(struct streams *streams, struct view changes, struct error *err);
MUST_USE bool admin_apply_to_stream(struct streams *streams, struct view key, struct view value);

/* follow.c */
MUST_USE enum status follow_start(struct streams *streams, struct error *err);
MUST_USE enum status follow_trim(struct streams *streams, struct error *err);
/* Reads how far every stream has been converted, by whichever node. */
MUST_USE enum status follow_conversions(struct streams *streams, struct error *err);
/* Empties the read caches, on every node. */
MUST_USE enum status follow_announce_erasure(struct streams *streams, struct error *err);
void follow_announce_pause(struct topic *topic, bool pauses);

/* shared_log.c. A group that is spoilt gives ERR_FENCED. */
MUST_USE enum status shared_log_write(struct streams *streams, struct log_group *group,
                                      struct error *err);
MUST_USE enum status shared_log_apply(struct streams *streams, struct view digest,
                                      struct error *err);

/* owners.c and markers.c. All but the last two need `lock`. */
bool stream_is_ours(const struct stream *stream);
bool name_is_ours(const struct streams *streams, struct view name);
void marker_append(struct stream *stream, const struct batch_marker *marker);
void markers_owe(struct stream *stream, const struct batch_marker *marker);
/* Adds to the log those that are owed and not yet there, if the stream is this node's. */
void markers_pay(struct stream *stream);
void markers_pay_all(struct streams *streams);
void markers_note_paid(struct stream *stream, int64_t producer_id);
void markers_forget_queued(struct stream *stream);
void markers_stage(struct streams *streams, struct meta_batch *batch);
MUST_USE enum status markers_load(struct streams *streams, struct error *err);
void markers_free(void *debts);

/* Streams with consecutive ids. A topic gains a run each time that partitions are added. */
struct stream_run {
    uint64_t first_stream;
    uint64_t count;
};

/* dispatcher.c. A new topic has no streams, and nobody can find it. */
struct topic *topic_new(struct streams *streams, struct view name, struct uuid id);
/* A null value removes the topic. */
MUST_USE enum status dispatcher_apply(struct streams *streams, struct view name, struct view value,
                                      struct error *err);
MUST_USE enum status dispatcher_load(struct streams *streams, struct error *err);
void dispatcher_free(struct streams *streams);

/* topic_lookup.c. For when a topic comes or goes. Needs `lock`. */
void topics_forget_order(struct streams *streams);

/* topic_tables.c. The first two need `lock`, and go around each change of a topic's options. */
void topic_tables_leave(struct topic *topic);
void topic_tables_enter(struct topic *topic);
MUST_USE enum status topic_tables_stage_unbinding(const struct topic *topic,
                                                  struct meta_batch *batch, struct error *err);
/* Gives the bindings of an earlier release their keys. */
MUST_USE enum status topic_tables_upgrade(struct streams *streams, struct error *err);

/* commit_log.c. Waiting and adding need `lock`. */
MUST_USE enum status commit_log_replay(struct streams *streams, struct error *err);
void commit_log_start(struct streams *streams);
void commit_log_stop(struct streams *streams);
void commit_log_await_room(struct streams *streams);
/* With no frame, the write just waits for those before it. */
void commit_log_add(struct streams *streams, struct log_write *write, const struct frame *frame);
/* Makes the writes under way fail: all, if there is no `topic` or one of them is to it. */
void commit_log_spoil(struct streams *streams, const struct topic *topic);
/* Needs `lock`. */
MUST_USE enum status commit_log_apply(void *streams, struct extent entry, struct view payload,
                                      struct error *err);
/* Caches the frames of a group that lies at `place`. */
void commit_log_cache(struct streams *streams, const struct log_group *group, struct extent place);
/* Has the open PLog sealed soon. */
void commit_log_roll(struct streams *streams);

/* measure.c. For a group that is durable. Needs `lock`. */
void measure_appended(const struct log_group *group);

/* stream.c. These need `lock`. */
MUST_USE enum status stream_apply(struct stream *stream, const struct frame *frame,
                                  struct extent entry, struct error *err);
void stream_forget_accepted(struct stream *stream, int64_t producer_id);
void stream_notify(struct stream *stream);
/* Waits for room in the log, and checks that the topic takes appends. */
MUST_USE enum status stream_await_append(struct stream *stream, struct error *err);
/* Adds a stamped batch of `write->stream` to the log. The stream will then end at `end`. */
void stream_add_batch(struct log_write *write, enum frame_type type, struct view batch,
                      int64_t end);
/* This one needs no lock. */
void stream_free(struct stream *stream);

/* isolation.c. The first two need `lock`, and the second and the last `admin_lock`. */
void isolation_apply(struct stream *stream, const struct batch_header *header, struct view batch);
/* The open transactions go at the end of the stream's own value. */
void isolation_stage(struct stream *stream, struct buf *stream_value, struct meta_batch *batch);
void isolation_load(struct stream *stream, struct cursor *stream_value);
MUST_USE enum status isolation_purge(struct stream *stream, struct meta_batch *batch,
                                     struct error *err);

/* transactions.c and transaction_state.c. The first four need `lock`, and the last `admin_lock`. */
MUST_USE enum status transactions_admit(struct stream *stream, const struct batch_header *header,
                                        struct error *err);
MUST_USE enum status transactions_apply(struct streams *streams, const struct frame *frame,
                                        struct error *err);
void transactions_stage(struct streams *streams, struct meta_batch *batch);
void transactions_checkpointed(struct streams *streams);
void transactions_abort_overdue(struct streams *streams);
/* Forgets those whose keys, which `keys` has, were deleted. */
void transactions_forget(struct streams *streams, const struct map *keys);
MUST_USE enum status transactions_load(struct streams *streams, struct error *err);
MUST_USE enum status transactions_forget_idle(struct streams *streams, struct error *err);

/* cleaner.c */
struct cleaner *cleaner_new(struct streams *streams);
/* Starts a round of compaction in the background, and gives the outcome of the last one. */
MUST_USE enum status cleaner_wake(struct streams *streams, struct error *err);
void cleaner_free(struct cleaner *cleaner);
void cleaning_load(struct cleaning *cleaning, struct cursor *in);

/* group_offsets.c. The first five need `lock`. */
/* Makes the body of a frame: the group, then a stream id and a sized value for each offset. */
MUST_USE enum status group_offsets_encode(struct streams *streams, struct view group,
                                          const struct group_offset_list *offsets, struct buf *body,
                                          struct error *err);
MUST_USE enum status group_offsets_apply(struct streams *streams, const struct frame *frame,
                                         struct error *err);
void group_offsets_stage(struct streams *streams, struct meta_batch *batch);
void group_offsets_checkpointed(struct streams *streams);
void group_offsets_forget_deleted(struct streams *streams);
MUST_USE enum status group_offsets_load(struct streams *streams, struct error *err);
void group_offsets_free(void *group);

/* checkpoint.c, retention.c, retention_size.c and reclaim.c. These need `admin_lock`. */
MUST_USE enum status checkpoint_load(struct streams *streams, struct error *err);
MUST_USE enum status checkpoint_write(struct streams *streams, struct error *err);
/* Finds out what became of a checkpoint that was captured, on any node. */
MUST_USE enum status checkpoint_settle(struct streams *streams, struct error *err);
void checkpoint_capture(struct streams *streams, uint64_t entry);
void checkpoint_conclude(struct streams *streams, uint64_t stored_entry);
void checkpoint_drop(struct streams *streams);
/* Whether no frame can still come to a PLog, or be replayed from it. Needs `lock`, like the next.
 */
bool checkpoint_covers(const struct streams *streams, const struct plog_info *info);
void retention_apply_floors(struct stream *stream);
/* For a node that leaves the metadata to another. */
void retention_forget_producers(struct streams *streams);
MUST_USE enum status retention_load_bounds(struct stream *stream, struct error *err);
/* Moves `oversize_before`, if the stream may have outgrown retention.bytes. */
MUST_USE enum status retention_weigh(struct stream *stream, struct error *err);
MUST_USE enum status retention_apply(struct streams *streams, struct error *err);
/* The same, but in a cluster only for the streams whose turn it is. */
MUST_USE enum status retention_advance(struct streams *streams, struct error *err);
MUST_USE enum status reclaim_log(struct streams *streams, struct error *err);
