/* The server's log: one line for each event, on standard error. */
#pragma once

#include "base/error.h"

PRINTF_LIKE(2) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("INFO", __VA_ARGS__)
#define log_warn(...) log_line("WARN", __VA_ARGS__)
