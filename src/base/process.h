/* What this process uses of the machine, and where its files are. Any thread may ask. */
#pragma once

#include "base/buffer.h"
#include "base/metrics.h"

void process_measure(struct scrape *scrape);
/* An installed program has its files beside it. One in a checkout has them where the build did.
 * The result may point into `path`. */
const char *process_find_file(const char *built_with, struct buf *path);
