/* The commands that describe the others to a shell and to man, from their table. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_completion(struct invocation *call, struct error *err);
/* man.c */
MUST_USE enum status run_man(struct invocation *call, struct error *err);
