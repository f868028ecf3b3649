/* One consumer group, for the coordinator alone, under whose lock all of this runs. group.c keeps
 * the members, and rebalance.c takes them through Kafka's protocol. Neither does any I/O: they
 * leave `unsaved` and `answered` for the coordinator to act on. */
#pragma once

#include "base/map.h"
#include "stream/coordinator.h"

enum {
    GROUP_PROTOCOLS_MAX = 32,
    /* What a group or a member is charged beside the bytes that it was sent. */
    GROUP_OVERHEAD_BYTES = 2048,
};

struct member {
    struct arena joined; /* what it sent when it last joined */
    struct buf id;
    struct view instance_id; /* null unless it is a static member */
    struct view client_id;
    struct view client_host;
    struct named_bytes_list protocols;
    struct buf assignment;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
    int64_t expires_ms;
    size_t bytes;
    bool pending; /* it has been given an id, and has yet to join with it */
    struct group_waiter *joining;
    struct group_waiter *syncing;
};

struct group {
    struct buf name;
    enum group_state state;
    int32_t generation;
    struct buf protocol_type;
    struct buf protocol;
    VEC(struct member *) members;
    struct map by_id;
    struct map by_instance;
    const struct member *leader;
    int64_t not_before_ms; /* a new group waits a little for more members */
    int64_t deadline_ms;   /* of the join or sync under way; if it is empty, since when */
    size_t bytes;
    size_t charged_bytes; /* as the coordinator last saw them */
    bool unsaved;
    struct task_list answered; /* waiters, to be run once it is saved */
};

/* group.c */
struct group *group_new(struct view name);
void group_free(void *group);
/* The member is pending until it is updated. */
struct member *group_add_member(struct group *group, struct view id);
void group_rename_member(struct group *group, struct member *member, struct view id);
void group_update_member(struct group *group, struct member *member, const struct join *join);
void group_assign(struct group *group, struct member *member, struct view assignment);
void group_drop_member(struct group *group, struct member *member);
struct member *group_find_instance(const struct group *group, struct view instance_id);
const struct named_bytes *named_bytes_find(const struct named_bytes_list *list, struct view name);
/* What the member sent for the group's protocol. */
struct view member_metadata(const struct group *group, const struct member *member);
/* Adds its members' topics as keys. False if they are not consumers, or make no sense. */
bool group_add_topics(const struct group *group, struct map *topics);
struct group_summary group_summarise(const struct group *group, bool with_members,
                                     struct arena *arena);
/* Only of a group that is empty or stable. */
void group_encode(const struct group *group, struct buf *out);
/* NULL if the value is damaged. Every session starts afresh. */
struct group *group_decode(struct view name, struct view value, int64_t now_ms);

/* rebalance.c. The group may grow by `room_bytes`. */
void group_join(struct group *group, const struct join *join, size_t room_bytes,
                struct group_waiter *waiter, int64_t now_ms);
void group_sync(struct group *group, const struct sync *sync, size_t room_bytes,
                struct group_waiter *waiter, int64_t now_ms);
/* Whether `who` is of the current generation. If so, the call is a sign of life. */
enum group_result group_check_member(struct group *group, const struct member_ref *who,
                                     int64_t now_ms);
enum group_result group_leave(struct group *group, const struct member_ref *who, int64_t now_ms);
void group_tick(struct group *group, int64_t now_ms);
void group_dismiss_waiters(struct group *group, struct member *member, enum group_result reason);
