/* Tokens are signed rather than stored, so any node can check what another gave out. One is void
 * once it expires, or its user is deleted or gets a new secret. It holds no rights: those are the
 * user's at the time of each request. */
#pragma once

#include "access/auth/caller.h"

enum token_kind {
    TOKEN_BEARER = 'b',
    TOKEN_S3 = 's',    /* the session token of vended credentials */
    TOKEN_RELAY = 'r', /* a node's word for the host of a client; it logs nobody in */
    TOKEN_CHILD = 'c', /* for the SQL box's process: it works on both ports, as from `detail` */
};

struct token {
    enum token_kind kind;
    int64_t expires_ms;
    int64_t login_ms; /* when the secret was last shown */
    struct view user;
    int64_t stamp; /* the user's; from a node, the revision of its directory */
    struct uuid table;
    struct view detail; /* for S3 the table's folder; otherwise the host that it speaks for */
};

/* For the caller, from now on. */
struct token token_for(const struct caller *caller, enum token_kind kind);
const char *token_sign(const struct directory *directory, const struct token *token,
                       struct arena *arena);
/* ERR_FENCED if it has expired, and ERR_INVALID for any other fault. */
MUST_USE enum status token_read(const struct caller *caller, struct view text, struct arena *arena,
                                struct token *out, struct error *err);
/* Makes the caller the token's user. */
MUST_USE enum status token_log_in(struct caller *caller, const struct token *token,
                                  struct error *err);
/* For a request that this node passes on, or NULL while authentication is off. */
const char *token_of_relay(struct auth *auth, const char *for_host, struct arena *arena);

/* A user's access key is its name. With a null session token, this is its lasting secret key. */
struct digest_text s3_secret_of(const struct directory *directory, const struct user *user,
                                struct view session_token);
