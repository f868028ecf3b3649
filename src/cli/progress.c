#include "cli/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define WIPE_LINE "\r\033[K"

enum {
    INTERVAL_MS = 500
};

static void show(void *context)
{
    struct progress *progress = context;
    fprintf(stderr, WIPE_LINE "%s: %" PRId64 " s", progress->activity,
            (steady_ms() - progress->began_ms) / SECOND_MS);
    if (progress->records > 0)
        fprintf(stderr, ", %" PRId64 " records, %" PRId64 " MB", progress->records,
                progress->bytes / 1000000);
    if (progress->total_bytes > 0)
        fprintf(stderr, ", %" PRId64 "%%", MIN(progress->bytes * 100 / progress->total_bytes, 100));
    progress->shown = true;
}

void progress_start(struct progress *progress)
{
    progress->began_ms = steady_ms();
    if (isatty(STDERR_FILENO))
        progress->ticker = ticker_start("progress", INTERVAL_MS, show, progress);
}

void progress_stop(struct progress *progress)
{
    ticker_stop(progress->ticker);
    progress->ticker = NULL;
    if (progress->shown)
        fputs(WIPE_LINE, stderr);
    progress->shown = false;
}
