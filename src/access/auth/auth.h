/* A node's view of the users and ACLs that all protocols share.
 *
 * 1. Requests are judged by a copy in memory, so none waits for metadata.
 * 2. A change is in this node's copy before it is answered. Other nodes look twice a second.
 * 3. Every change is made under the condition that the revision is the one it was worked out from.
 */
#pragma once

#include "access/auth/audit.h"
#include "access/auth/directory.h"
#include "base/clock.h"

struct auth_options {
    struct meta *meta;
    const struct clock *clock;
    bool enabled;
    int64_t token_lifetime_ms;
    const char *audit_path;
};

struct auth {
    struct auth_options options;
    struct audit *audit; /* NULL while authentication is off */
    struct folders *folders;

    struct ticker *ticker;
    bool is_behind;
    pthread_mutex_t changing; /* or loading */
    pthread_mutex_t lock;     /* of the next */
    struct directory *directory;
};

/* Close it even after a failure. */
MUST_USE enum status auth_open(const struct auth_options *options, struct auth **out,
                               struct error *err);
void auth_close(struct auth *auth); /* Accepts NULL. */
/* A new reference to this node's copy. */
struct directory *auth_directory(struct auth *auth);
/* Brings the copy up to date now. */
MUST_USE enum status auth_refresh(struct auth *auth, struct error *err);

struct auth_change {
    const struct directory *directory;
    struct meta_batch batch;
    json_t *events; /* an array, for the audit log */
};

/* It may be run again, on a newer directory. */
typedef enum status auth_editor(void *context, struct auth_change *change, struct error *err);

struct caller;

MUST_USE enum status auth_change(struct auth *auth, const struct caller *by, auth_editor *edit,
                                 void *context, struct error *err);
