/* The membership of consumer groups: Kafka's join, sync and heartbeat. It is all in memory and
 * belongs to one thread. After a restart members are unknown, and join again. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/memory.h"

enum group_result {
    GROUP_OK,
    GROUP_BAD_NAME,
    GROUP_BAD_SESSION_TIMEOUT,
    GROUP_INCONSISTENT_PROTOCOL,
    GROUP_MEMBER_ID_REQUIRED,
    GROUP_UNKNOWN_MEMBER,
    GROUP_FENCED_INSTANCE,
    GROUP_OLD_GENERATION,
    GROUP_REBALANCING,
    GROUP_FULL,
};

enum group_state {
    GROUP_EMPTY,
    GROUP_JOINING,
    GROUP_SYNCING,
    GROUP_STABLE,
};

/* A protocol with its metadata, or a member with its assignment. The bytes are opaque. */
struct named_bytes {
    struct view name;
    struct view bytes;
};

struct named_bytes_list {
    struct named_bytes *items;
    size_t count;
};

struct group;
struct member;

/* A join or sync that is answered exactly once, now or later. On failure it may have no group and
 * no member. */
struct group_waiter {
    void (*answer)(struct group_waiter *waiter, enum group_result result, const struct group *group,
                   const struct member *member);
};

struct member {
    struct arena joined; /* what it sent when it last joined */
    struct buf id;
    struct view instance_id;
    struct view client_id;
    struct view client_host;
    struct named_bytes_list protocols;
    struct buf assignment;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
    int64_t expires_ms;
    bool pending; /* it has been given an id, and has yet to join with it */
    struct group_waiter *joining;
    struct group_waiter *syncing;
};

struct group {
    enum group_state state;
    int32_t generation;
    struct buf protocol_type;
    struct buf protocol;
    VEC(struct member *) members;
    const struct member *leader;
    int64_t not_before_ms; /* a new group waits a little for more members */
    int64_t deadline_ms;   /* of the join or sync under way */
};

/* Start one zeroed but for the delay. */
struct coordinator {
    int64_t initial_delay_ms;
    struct map groups; /* by name */
    size_t members;
};

struct member_ref {
    struct view group;
    struct view member_id;
    struct view instance_id;
    int32_t generation;
};

struct join {
    struct member_ref who;
    struct view client_id;
    struct view client_host;
    struct view protocol_type;
    struct named_bytes_list protocols;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
    bool id_first; /* a new member is given its id, and must join again with it */
};

void coordinator_join(struct coordinator *coordinator, const struct join *join,
                      struct group_waiter *waiter, int64_t now_ms);
void coordinator_sync(struct coordinator *coordinator, const struct member_ref *who,
                      const struct named_bytes_list *assignments, struct group_waiter *waiter,
                      int64_t now_ms);
enum group_result coordinator_heartbeat(struct coordinator *coordinator,
                                        const struct member_ref *who, int64_t now_ms);
enum group_result coordinator_leave(struct coordinator *coordinator, const struct member_ref *who,
                                    int64_t now_ms);
enum group_result coordinator_may_commit(struct coordinator *coordinator,
                                         const struct member_ref *who, int64_t now_ms);
/* Acts on time-outs. Call it several times a second. */
void coordinator_tick(struct coordinator *coordinator, int64_t now_ms);
/* Answers every waiter, and forgets every group. */
void coordinator_clear(struct coordinator *coordinator);
/* What a member sent for the group's protocol. */
struct view member_metadata(const struct group *group, const struct member *member);
