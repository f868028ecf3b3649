/* The commands about buckets, their snapshots and their clones. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_bucket_list(struct invocation *call, struct error *err);
MUST_USE enum status run_bucket_snapshot(struct invocation *call, struct error *err);
MUST_USE enum status run_bucket_clone(struct invocation *call, struct error *err);
MUST_USE enum status run_bucket_delete(struct invocation *call, struct error *err);
