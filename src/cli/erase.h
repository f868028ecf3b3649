/* `streamlake erase`. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_erase(struct invocation *call, struct error *err);
