/* The `brain` commands, and `table optimize`. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_brain_optimize(struct invocation *call, struct error *err);
MUST_USE enum status run_brain_explain(struct invocation *call, struct error *err);
/* train.c: it needs no server. */
MUST_USE enum status run_brain_train(struct invocation *call, struct error *err);
