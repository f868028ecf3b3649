/* Consumer groups: Kafka's join, sync and heartbeat, and what administrators do to groups. Any
 * thread may call it, and only the calls that say so block.
 *
 * Membership is saved whenever a group settles, so a restart causes no rebalance.
 */
#pragma once

#include "base/arena.h"
#include "base/thread.h"
#include "cluster/roster.h"
#include "stream/group_offsets.h"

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
    GROUP_NOT_FOUND,
    GROUP_NOT_EMPTY,
    GROUP_UNAVAILABLE,
    GROUP_ELSEWHERE, /* another node of the cluster coordinates it */
};

enum group_state {
    GROUP_EMPTY,
    GROUP_JOINING,
    GROUP_SYNCING,
    GROUP_STABLE,
    GROUP_DEAD, /* it has neither members nor offsets */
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

struct member_summary {
    struct view id;
    struct view instance_id;
    struct view client_id;
    struct view client_host;
    struct view metadata; /* what it sent for the group's protocol */
    struct view assignment;
};

/* A copy, in the caller's arena. */
struct group_summary {
    struct view name;
    enum group_state state;
    int32_t generation;
    struct view protocol_type;
    struct view protocol;
    struct view leader;
    struct {
        struct member_summary *items;
        size_t count;
    } members;
};

struct group_summaries {
    struct group_summary *items;
    size_t count;
};

/* A join or sync. Set `done.run` and `arena`. It runs exactly once, on another thread. */
struct group_waiter {
    struct task done;
    struct arena *arena;
    enum group_result result;
    struct view member_id;      /* null if there is no such member */
    struct group_summary group; /* on success; only a leader's join lists the members */
    struct view assignment;
    bool keep_assignment; /* the leader is to make no new one */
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
    int64_t initial_delay_ms; /* how long a new group waits for each further member */
    bool id_first;            /* a new member is given its id, and must join again with it */
    bool may_keep_assignment; /* as a leader, it understands being told to */
};

struct sync {
    struct member_ref who;
    struct view protocol_type; /* these two are checked unless they are null */
    struct view protocol;
    struct named_bytes_list assignments;
};

struct coordinator;

MUST_USE enum status coordinator_open(struct streams *streams, struct meta *meta,
                                      struct coordinator **out, struct error *err);
void coordinator_close(struct coordinator *coordinator); /* Accepts NULL. */
struct coordinator *streams_coordinator(struct streams *streams);
/* Lets go of the groups that the roster gives to other nodes, and loads those that it gives to this
 * one. It blocks. */
MUST_USE enum status coordinator_adopt(struct coordinator *coordinator, struct roster *roster,
                                       struct error *err);
bool coordinator_has(struct coordinator *coordinator, struct view name);

void coordinator_join(struct coordinator *coordinator, const struct join *join,
                      struct group_waiter *waiter, int64_t now_ms);
void coordinator_sync(struct coordinator *coordinator, const struct sync *sync,
                      struct group_waiter *waiter, int64_t now_ms);
enum group_result coordinator_heartbeat(struct coordinator *coordinator,
                                        const struct member_ref *who, int64_t now_ms);
enum group_result coordinator_leave(struct coordinator *coordinator, const struct member_ref *who,
                                    int64_t now_ms);
enum group_result coordinator_may_commit(struct coordinator *coordinator,
                                         const struct member_ref *who, int64_t now_ms);
/* Looser: a producer need not say whose offsets they are, nor wait for a rebalance to end. */
enum group_result coordinator_may_commit_in_transaction(struct coordinator *coordinator,
                                                        const struct member_ref *who,
                                                        int64_t now_ms);
/* Acts on time-outs. Call it several times a second. */
void coordinator_tick(struct coordinator *coordinator, int64_t now_ms);
/* Answers every waiter, and changes no membership. */
void coordinator_dismiss_waiters(struct coordinator *coordinator);

/* As Kafka spells it. */
const char *group_state_name(enum group_state state);
/* Another node's group is given as it was last saved, which blocks. */
struct group_summary coordinator_describe(struct coordinator *coordinator, struct view name,
                                          struct arena *arena);
/* Sorted by name, and without their members: this node's, or the whole cluster's, which blocks. */
struct group_summaries coordinator_list_all(struct coordinator *coordinator, struct arena *arena);
struct group_summaries coordinator_list(struct coordinator *coordinator, struct arena *arena);

/* These three block until the change is durable. */

/* Forgets a group that has no members, and its offsets. */
enum group_result coordinator_delete_group(struct coordinator *coordinator, struct view name);
/* Adds the topics that members subscribe to as keys of `in_use`, and spares their offsets. */
enum group_result coordinator_delete_offsets(struct coordinator *coordinator, struct view name,
                                             const struct group_offset_list *offsets,
                                             struct map *in_use);
/* Gives ERR_CONFLICT if the group has members, which would commit over them. */
MUST_USE enum status coordinator_set_offsets(struct coordinator *coordinator, struct view name,
                                             const struct group_offset_list *offsets,
                                             struct error *err);
