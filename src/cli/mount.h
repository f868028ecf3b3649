/* The command that shows a bucket as a folder. */
#pragma once

#include "cli/command.h"

extern const struct flag mount_flags[];

enum status run_mount(struct invocation *call, struct error *err);
