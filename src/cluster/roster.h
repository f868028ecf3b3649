/* The nodes of a cluster at one moment, and how work is dealt among them. A roster never changes.
 *
 * Who owns what follows from the roster alone, so moving work changes nothing else.
 */
#pragma once

#include "base/address.h"
#include "base/memory.h"
#include "format/table_name.h"

#include <stdatomic.h>

enum {
    NODES_MAX = 256,
    NODE_LISTENERS_MAX = 16,
};

struct node {
    uint64_t life; /* tells one start of a node from all others */
    int32_t id;    /* Kafka's broker id, which outlasts a restart */
    int32_t lease_ms;
    bool serving;  /* or else it is starting, or cannot reach the pool, and owns nothing */
    char url[300]; /* of its HTTP port */
    struct {
        struct address items[NODE_LISTENERS_MAX];
        size_t count;
    } kafka;
};

struct roster {
    atomic_uint references;
    int32_t epoch;          /* rises whenever the serving nodes change; Kafka's leader epoch */
    VEC(struct node) nodes; /* oldest first */
    VEC(const struct node *) serving;
};

void roster_encode(int32_t epoch, const struct node *nodes, size_t count, struct buf *out);
/* NULL if the bytes are damaged. */
struct roster *roster_decode(struct view bytes);
/* Both accept NULL. */
struct roster *roster_retain(struct roster *roster);
void roster_release(struct roster **roster);

/* These give NULL if there is no such node. */
const struct node *roster_find(const struct roster *roster, uint64_t life);
/* Streams are dealt round-robin, which is even however few they are. */
const struct node *roster_stream_owner(const struct roster *roster, uint64_t stream);
/* Groups, transactions and tables go by a hash, so that few of them move. */
const struct node *roster_name_owner(const struct roster *roster, struct view name);
const struct node *roster_table_owner(const struct roster *roster, const struct table_name *name);
/* The node for the jobs of which there is only one. */
const struct node *roster_steward(const struct roster *roster);
