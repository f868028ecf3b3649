/* The `demo` command. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_demo(struct invocation *call, struct error *err);
