/* What this process uses of the machine. Any thread may ask. */
#pragma once

#include "base/metrics.h"

void process_measure(struct scrape *scrape);
