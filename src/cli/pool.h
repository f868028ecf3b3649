/* The `pool` commands. */
#pragma once

#include "cli/command.h"

enum status run_pool_status(struct invocation *call, struct error *err);
enum status run_pool_scrub(struct invocation *call, struct error *err);
enum status run_pool_repair(struct invocation *call, struct error *err);
enum status run_pool_add_disk(struct invocation *call, struct error *err);
enum status run_pool_remove_disk(struct invocation *call, struct error *err);
enum status run_pool_replace_disk(struct invocation *call, struct error *err);
