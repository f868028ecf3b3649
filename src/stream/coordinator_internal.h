/* What the two files behind coordinator.h share. The functions need the lock. */
#pragma once

#include "stream/group.h"
#include "stream/group_store.h"

struct coordinator {
    struct streams *streams;
    struct meta *meta;
    struct group_store *store;
    pthread_mutex_t lock;
    struct roster *roster; /* in a cluster */
    struct map groups;     /* by name */
    struct map active;     /* those with members */
    size_t bytes;
    int64_t next_sweep_ms;
};

/* Whether the group is this node's, and its lease is in force. */
bool coordinator_owns(const struct coordinator *coordinator, struct view name);
enum group_result coordinator_find(struct coordinator *coordinator, struct view name,
                                   struct group **out);
void coordinator_forget(struct coordinator *coordinator, struct group *group);
