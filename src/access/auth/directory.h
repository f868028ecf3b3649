/* All users and ACLs, as metadata had them at one moment. It never changes, so any thread that
 * holds a reference may read it. */
#pragma once

#include "access/auth/acl.h"
#include "access/auth/secret.h"
#include "meta/meta.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    KEY_DIRECTORY = '!', /* then 'r' alone, 'u' and a user's name, or 'a' and an ACL's hash */
    USERS_MAX = 10000,
    ACLS_MAX = 100000,
};

struct user {
    char name[USER_NAME_MAX_BYTES + 1];
    bool is_admin;
    int64_t stamp; /* new with each secret, which voids all that was given out under the last */
    struct verifier verifiers[SCRAM_HASHES];
};

struct directory {
    int64_t revision;       /* 0 until something is stored */
    struct digest key;      /* signs tokens, and yields the S3 secrets */
    VEC(struct user) users; /* sorted by name */
    struct acl_list acls;
    struct acl_index index;

    struct arena arena;
    atomic_size_t references;
    pthread_mutex_t lock;
    struct map proven; /* by user: a keyed hash of the secret that was last accepted */
};

MUST_USE enum status directory_load(struct meta *meta, struct directory **out, struct error *err);
struct directory *directory_retain(struct directory *directory);
void directory_release(struct directory **directory);
/* The revision that is stored now. */
MUST_USE enum status directory_read_revision(struct meta_batch *batch, int64_t *out,
                                             struct error *err);

/* NULL if there is none. */
const struct user *directory_user(const struct directory *directory, struct view name);
/* NULL unless the secret is that user's. It may take a millisecond or more. */
const struct user *directory_check_secret(struct directory *directory, struct view name,
                                          struct view secret);
/* A value that only the servers can work out, for one purpose and subject. */
struct digest directory_derive(const struct directory *directory, const char *purpose,
                               struct view subject);

/* Every change stages a new revision too. */
void directory_stage_revision(struct meta_batch *batch, const struct directory *directory);
struct key user_key(const char *name);
void user_stage(struct meta_batch *batch, const struct user *user);
/* Equal ACLs have one key. */
struct key acl_key(const struct acl *acl);
