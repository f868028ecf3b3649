#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void append_cause(struct error *err, const char *cause)
{
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", cause);
}

enum status error_set(struct error *err, enum status code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    return code;
}

enum status error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    append_cause(err, cause.message);
    return err->code;
}

enum status error_from_errno(struct error *err, int number, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    char text[128];
    append_cause(err, strerror_r(number, text, sizeof text));
    if (number == ENOSPC || number == EDQUOT)
        err->code = ERR_FULL;
    else if (number == EMFILE || number == ENFILE || number == ENOMEM)
        err->code = ERR_UNAVAILABLE;
    else
        err->code = number == ENOENT ? ERR_NOT_FOUND : ERR_IO;
    return err->code;
}

void assertion_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}
