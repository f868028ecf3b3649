/* One step of conversion: some of a topic's records become files of its table, in one commit.
 *
 * 1. The files, the converted offsets and the streams' holds on the files are one transaction.
 * 2. Every record in the files was rebuilt from its columns, and compared, before that.
 */
#pragma once

#include "stream/dispatcher.h"
#include "table/tables.h"

struct conversion_options {
    struct meta *meta;
    struct blobs *blobs;
    const struct clock *clock;
    size_t file_input_bytes; /* about how much of the log goes into one file */
    struct tables *tables;
    /* The converter sets these two. Without them no column is retyped. */
    struct streams *streams;
    const _Atomic bool *stopping;
};

/* Only one thread at a time converts a topic. `*more` says whether records were left for later. */
MUST_USE enum status convert_step(const struct conversion_options *options, struct topic *topic,
                                  bool *more, struct error *err);
