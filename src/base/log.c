#include "base/log.h"

#include "base/clock.h"
#include "base/metrics.h"

#include <ctype.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static enum log_format chosen_format;
static enum log_level least_level;

void log_configure(enum log_format format, enum log_level least)
{
    chosen_format = format;
    least_level = least;
}

/* Clients' text must not forge a line or drive a terminal. In UTF-8, C2 80 to C2 9F do too. */
static void write_text(const char *when, enum log_level level, char *message)
{
    for (uint8_t *c = (uint8_t *)message; *c != 0; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            c[0] = c[1] = '?';
        if (iscntrl(*c))
            *c = '?';
    }
    fprintf(stderr, "%sZ %s %s\n", when, level == LOG_WARN ? "WARN" : "INFO", message);
}

static void write_json(const char *when, int ms, enum log_level level, const char *message)
{
    char thread[16] = "";
    pthread_getname_np(pthread_self(), thread, sizeof thread);
    json_auto_t *event = json_pack("{so ss so so}", "time", json_sprintf("%s.%03dZ", when, ms),
                                   "level", level == LOG_WARN ? "warn" : "info", "thread",
                                   json_lossy_string(view_text(thread)), "message",
                                   json_lossy_string(view_text(message)));
    OWNED(mem_release) char *line = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
    fprintf(stderr, "%s\n", line);
}

void log_line(enum log_level level, const char *format, ...)
{
    metric_count(METRIC_WARNINGS, level == LOG_WARN);
    if (level < least_level)
        return;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    char when[32];
    int64_t now_ms = clock_now_ms(&system_clock);
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){now_ms / SECOND_MS}, &(struct tm){0}));
    if (chosen_format == LOG_JSON)
        write_json(when, (int)(now_ms % SECOND_MS), level, message);
    else
        write_text(when, level, message);
}
