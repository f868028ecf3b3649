/* The `volume` commands. */
#pragma once

#include "cli/command.h"

enum status run_volume_create(struct invocation *call, struct error *err);
enum status run_volume_list(struct invocation *call, struct error *err);
enum status run_volume_describe(struct invocation *call, struct error *err);
enum status run_volume_resize(struct invocation *call, struct error *err);
enum status run_volume_snapshot(struct invocation *call, struct error *err);
enum status run_volume_clone(struct invocation *call, struct error *err);
enum status run_volume_delete(struct invocation *call, struct error *err);
