/* The commands that set write-once locks. */
#pragma once

#include "cli/command.h"

extern const struct flag lock_flags[];

MUST_USE enum status run_topic_lock(struct invocation *call, struct error *err);
MUST_USE enum status run_table_lock(struct invocation *call, struct error *err);
