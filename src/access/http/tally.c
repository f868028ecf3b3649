#include "access/http/tally.h"

#include "base/metrics.h"

#include <stdio.h>

static const char *protocol_of(const char *port, const char *pattern)
{
    if (strcmp(port, "http") != 0)
        return port;
    if (view_starts_with(view_text(pattern), view_text("/v1")))
        return "iceberg";
    return view_starts_with(view_text(pattern), view_text("/registry")) ? "registry" : "admin";
}

/* A client can send any word, and each would be a series. */
static const char *method_of(const struct http_request *request)
{
    static const char *const methods[] = {"GET", "HEAD", "PUT", "POST", "PATCH", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(request->method, methods[i]) == 0)
            return methods[i];
    return "OTHER";
}

void tally_request(const struct http_request *request, const char *port, bool answered)
{
    const char *pattern = request->route ? request->route->path : "**";
    char call[128];
    snprintf(call, sizeof call, "%s %s", method_of(request), pattern);
    char status[16];
    snprintf(status, sizeof status, "%u", request->status);
    const char *error = request->status >= 400 ? status : answered ? NULL : "closed";
    metric_request(protocol_of(port, pattern), call, error, request->began_us);
}
