/* The transaction coordinator. Any thread may call it, and only transaction_init may block.
 *
 * A call that takes a `write` uses it only if it returns OK, and the change holds once that write
 * has succeeded. Its refusals are:
 *
 *   ERR_NOT_FOUND  the id is unknown, or has another producer id
 *   ERR_FENCED     the epoch is not the current one
 *   ERR_EXISTS     another change is under way; try again
 *   ERR_CONFLICT   the transaction is not in a state for this
 *   ERR_TOO_LARGE  transactions take too much memory already
 */
#pragma once

#include "stream/group_offsets.h"

enum {
    TRANSACTIONAL_ID_MAX_BYTES = INT16_MAX
};

enum transaction_state {
    TRANSACTION_EMPTY,
    TRANSACTION_OPEN,
    TRANSACTION_COMMITTED,
    TRANSACTION_ABORTED,
};

struct producer_ref {
    int64_t id;
    int16_t epoch;
};

struct transaction_ref {
    struct view id;
    struct producer_ref producer;
};

struct stream_list {
    struct stream **items;
    size_t count;
    size_t capacity;
};

/* Aborts what the id has open, and fences its earlier producers. `who->producer` is what the caller
 * had, or NO_PRODUCER, and becomes what it has now. */
MUST_USE enum status transaction_init(struct streams *streams, struct transaction_ref *who,
                                      int32_t timeout_ms, struct log_write *write,
                                      struct error *err);
/* Opens a transaction if none is open. The list may be empty. */
MUST_USE enum status transaction_add_streams(struct streams *streams, struct transaction_ref who,
                                             const struct stream_list *added,
                                             struct log_write *write, struct error *err);
MUST_USE enum status transaction_add_offsets(struct streams *streams, struct transaction_ref who,
                                             struct view group,
                                             const struct group_offset_list *offsets,
                                             struct log_write *write, struct error *err);
MUST_USE enum status transaction_end(struct streams *streams, struct transaction_ref who,
                                     bool commit, struct log_write *write, struct error *err);
/* For an administrator: aborts the producer's open transaction, and fences the producer. */
MUST_USE enum status transaction_abort(struct streams *streams, struct producer_ref producer,
                                       struct log_write *write, struct error *err);

/* Adds, as keys, the addresses of the streams for which an open transaction may yet commit an
 * offset of the group. Offsets that are read afterwards, for other streams, are stable. */
void transactions_find_unsettled(struct streams *streams, struct view group, struct map *out);

struct transaction_status {
    struct producer_ref producer;
    enum transaction_state state;
    int32_t timeout_ms;
    int64_t started_ms; /* -1 if it has had no transaction since its producer began */
};

struct partition_name {
    struct view topic;
    int32_t partition;
};

struct partition_names {
    struct partition_name *items;
    size_t count;
};

/* Returns whether the id is known. The partitions are sorted, and lie in `arena`. */
bool transaction_describe(struct streams *streams, struct view id, struct arena *arena,
                          struct transaction_status *out, struct partition_names *partitions);

typedef void transaction_visit(void *context, struct view id,
                               const struct transaction_status *status, int64_t now_ms);

/* `visit` runs under the service's lock. */
void transactions_each(struct streams *streams, transaction_visit *visit, void *context);
