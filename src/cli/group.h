/* The commands about consumer groups, and the one about the broker that serves them. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_group_list(struct invocation *call, struct error *err);
MUST_USE enum status run_group_describe(struct invocation *call, struct error *err);
MUST_USE enum status run_group_reset(struct invocation *call, struct error *err);
MUST_USE enum status run_group_delete(struct invocation *call, struct error *err);
MUST_USE enum status run_broker(struct invocation *call, struct error *err);
