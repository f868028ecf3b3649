/* The server's log: one line for each event, on standard error. */
#pragma once

#include "base/error.h"

/* In the order of the choices of log.format and log.level. */
enum log_format {
    LOG_TEXT,
    LOG_JSON,
};

enum log_level {
    LOG_INFO,
    LOG_WARN,
};

/* Call it before there are other threads. */
void log_configure(enum log_format format, enum log_level least);
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warn(...) log_line(LOG_WARN, __VA_ARGS__)
