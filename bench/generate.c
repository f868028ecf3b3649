/* generate-logs RECORDS [SEED]: writes session logs to standard output, one a line. */
#include "cli/session_logs.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    int64_t records = 0;
    int64_t seed = 1;
    if (argc < 2 || argc > 3 || !view_to_integer(view_text(argv[1]), &records) ||
        (argc == 3 && !view_to_integer(view_text(argv[2]), &seed))) {
        fputs("Usage: generate-logs RECORDS [SEED]\n", stderr);
        return 2;
    }
    struct session_logs logs = {.random = (uint64_t)seed};
    struct buf line = {0};
    while (logs.count < records && !ferror(stdout)) {
        line.size = 0;
        session_log_next(&logs, &line);
        puts(buf_text(&line));
    }
    buf_free(&line);
    return fflush(stdout) != 0 || ferror(stdout);
}
