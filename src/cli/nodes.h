/* The command that shows a cluster's nodes. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_nodes(struct invocation *call, struct error *err);
