/* The command that the server starts for each request to its SQL box. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_console_sql(struct invocation *call, struct error *err);
