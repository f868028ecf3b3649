/* The state that the files behind members.h share. */
#pragma once

#include "disk/members.h"

/* Disks on one device share a queue. */
struct device {
    uint64_t id;
    struct io_queue queue;
};

/* A disk that has been opened and asked who it is. */
struct candidate {
    struct disk *disk;
    struct label label;
};

struct members {
    struct members_options options;
    uint64_t pool_id;
    bool salvaging;
    struct executor *threads;
    struct member *items[MEMBERS_MAX];
    _Atomic size_t count;
    _Atomic struct redundancy redundancy[TIERS];
    _Atomic uint64_t metadata_bytes;
    _Atomic unsigned changes;

    pthread_mutex_t change_lock; /* guards these three, and attaching; held across label writes */
    struct membership membership;
    VEC(struct device *) devices;
    unsigned watches; /* of a shared pool */

    pthread_mutex_t warnings_lock;
    json_t *strangers; /* listed paths that are not members */
};

/* members.c */
struct members *members_new(const struct members_options *options);
void candidate_free(struct candidate *candidate);
/* Free `out` even on failure. */
MUST_USE enum status candidate_open(struct members *members, const char *path, bool create,
                                    struct candidate *out, struct error *err);
/* A record, with an id that `membership` does not have, for a disk that is to join it. */
MUST_USE enum status candidate_describe(struct members *members, const struct candidate *candidate,
                                        enum tier tier, const struct membership *membership,
                                        struct member_record *out, struct error *err);
/* Makes `next` the membership in memory, and leaves it empty. */
void members_adopt(struct members *members, struct membership *next);
/* Gives a member the candidate's disk. */
void members_attach(struct members *members, struct member *member, struct candidate *candidate);
MUST_USE enum status members_write_label(struct members *members, struct member *member,
                                         const struct membership *membership, struct error *err);
/* Writes `next` to every disk that is there, and adopts it if enough have taken it. */
MUST_USE enum status members_publish(struct members *members, struct membership *next,
                                     struct error *err);

/* shared.c */
void members_watch_shared(struct members *members);

/* changes.c: sets a tier's redundancy from its setting or its size, and checks that it fits. */
MUST_USE enum status membership_settle_redundancy(struct membership *membership, enum tier tier,
                                                  const char *setting, struct error *err);
/* Adds the disks at `paths` to a tier of `next`, which is then published. */
MUST_USE enum status members_enrol(struct members *members, struct membership *next, enum tier tier,
                                   const char *const *paths, size_t count, struct error *err);
