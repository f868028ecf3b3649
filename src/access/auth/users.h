/* Changes to users and ACLs, as steps of an auth_change. Each sees the directory as it was before
 * the change. */
#pragma once

#include "access/auth/auth.h"

#define FIRST_ADMIN "admin"

MUST_USE enum status user_init(struct user *user, struct view name, struct error *err);
/* Gives it a new stamp too. */
MUST_USE enum status user_set_secret(struct user *user, struct view secret, struct error *err);
void user_renew_stamp(struct user *user);

/* These two refuse to leave the directory without an administrator, if it has one. */
MUST_USE enum status change_put_user(struct auth_change *change, const struct user *user,
                                     struct error *err);
MUST_USE enum status change_delete_user(struct auth_change *change, const struct user *user,
                                        struct error *err);
/* Does nothing if it is there already. */
MUST_USE enum status change_add_acl(struct auth_change *change, const struct acl *acl,
                                    struct error *err);
/* Returns whether it was there. */
bool change_delete_acl(struct auth_change *change, const struct acl *acl);

/* With a secret, makes FIRST_ADMIN an administrator who has it. With a null one, does so only if
 * there is no administrator, and `made_up` gets the secret; otherwise that is left empty. */
MUST_USE enum status users_ensure_admin(struct auth *auth, struct view secret,
                                        struct digest_text *made_up, struct error *err);
