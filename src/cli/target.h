/* The topic that a command sends to. */
#pragma once

#include "client/api.h"

/* Describes it, after creating it with one partition if it is missing. */
MUST_USE enum status target_ensure(struct api *api, const char *name, bool with_table, json_t **out,
                                   struct error *err);
/* The most that one record's key, value and headers may have. */
size_t target_record_max_bytes(const json_t *topic);
