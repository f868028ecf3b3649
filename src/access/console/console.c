/* Serves the page's files. They hold no data, so anyone may have them. */
#include "access/console/handlers.h"
#include "access/console/page_files.h"

/* Nothing is loaded from or sent to another origin, and the browser parses no string as markup. */
#define CONTENT_POLICY                                                                  \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {{".html", "text/html"},
                                           {".js", "text/javascript"},
                                           {".css", "text/css"},
                                           {".svg", "image/svg+xml"}};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending != NULL && i < COUNT_OF(types); i++)
        if (strcmp(ending, types[i][0]) == 0)
            return types[i][1];
    return "text/plain";
}

static enum status send_file(struct http_request *request, struct view name, struct error *err)
{
    const struct page_file *file = page_files;
    while (file->name != NULL && !view_is(name, file->name))
        file++;
    if (file->name == NULL)
        return error_set(err, ERR_NOT_FOUND, "the console has no such file");
    buf_put_view(&request->reply, file->bytes);
    http_set_header(request, "Content-Type", "%s; charset=utf-8", type_of(file->name));
    http_set_header(request, "Content-Security-Policy", CONTENT_POLICY);
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    http_set_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    http_set_header(request, "Cache-Control", "no-cache");
    return OK;
}

static enum status get_page(struct http_request *request, struct error *err)
{
    return send_file(request, view_text("index.html"), err);
}

static enum status get_file(struct http_request *request, struct error *err)
{
    return send_file(request, request->parts[0], err);
}

struct http_routes console_routes(struct console_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/", get_page, NEEDS_NOTHING},
        {"GET", "/console/*", get_file, NEEDS_NOTHING},
        {"GET", "/admin/v1/topics/*/partitions/*/records", console_get_records, NEEDS(READ, TOPIC)},
        {"GET", "/admin/v1/space", console_get_space, NEEDS_LOGIN},
        {"GET", "/admin/v1/sql", console_get_sql_limits, NEEDS_LOGIN},
        {"POST", "/admin/v1/sql", console_run_sql, NEEDS_LOGIN},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
