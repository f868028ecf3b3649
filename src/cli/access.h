/* The commands about users and ACLs. */
#pragma once

#include "cli/command.h"

extern const struct flag user_create_flags[], user_alter_flags[], acl_flags[], acl_list_flags[];

MUST_USE enum status run_user_create(struct invocation *call, struct error *err);
MUST_USE enum status run_user_alter(struct invocation *call, struct error *err);
MUST_USE enum status run_user_list(struct invocation *call, struct error *err);
MUST_USE enum status run_user_delete(struct invocation *call, struct error *err);
MUST_USE enum status run_user_self(struct invocation *call, struct error *err);
MUST_USE enum status run_acl_add(struct invocation *call, struct error *err);
MUST_USE enum status run_acl_remove(struct invocation *call, struct error *err);
MUST_USE enum status run_acl_list(struct invocation *call, struct error *err);
