/* Serves consumers from Parquet. A block of rows is rebuilt and checked whole, and then cached,
 * since the next fetch and the neighbouring partitions usually want the rest of it. */
#pragma once

#include "stream/streams.h"

struct held_reader *replay_new(struct blobs *blobs, size_t cache_bytes);
/* Lets go of what has not been read for a while. */
void replay_trim(struct held_reader *replay);
/* Lets go of all that nobody is reading, as records have been erased. */
void replay_forget(struct held_reader *replay);
void replay_free(struct held_reader *replay); /* Accepts NULL. */
