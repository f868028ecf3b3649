/* The condition that a feed's rows must meet. */
#pragma once

#include "format/schema.h"
#include "sql/feed.h"

/* `about` is the admin API's description of the table. The job keeps `*out`. */
MUST_USE enum status feed_condition(struct job *job, const struct feed_options *options,
                                    const json_t *about, const struct schema *schema,
                                    const char **out, struct error *err);
