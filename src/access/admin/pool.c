/* Each change answers at once with a request's number. The work is done when the status's
 * `answered` has reached it. */
#include "access/admin/pool.h"

#include "access/admin/admin.h"
#include "disk/members.h"
#include "store/status.h"

static enum status get_status(struct http_request *request, struct error *err)
{
    const struct pool_service *service = request->service;
    json_t *status;
    TRY(pool_status(service->pool, service->keeper, &status, err));
    return http_reply_json(request, status);
}

static enum status ask(struct http_request *request, bool scrub)
{
    const struct pool_service *service = request->service;
    return http_reply_json(
        request, json_pack("{sI}", "request", (json_int_t)keeper_ask(service->keeper, scrub)));
}

static enum status start_repair(struct http_request *request, struct error *err)
{
    (void)err;
    return ask(request, false);
}

static enum status start_scrub(struct http_request *request, struct error *err)
{
    (void)err;
    return ask(request, true);
}

/* Leaves `*out` NULL if the member is absent and may be. */
static enum status get_path(const json_t *body, const char *key, bool required, const char **out,
                            struct error *err)
{
    *out = json_get_text(body, key);
    if (*out == NULL && !required && json_object_get(body, key) == NULL)
        return OK;
    if (*out == NULL || ((*out)[0] != '/' && !disk_is_remote(*out)))
        return error_set(err, ERR_INVALID, "'%s' must be a full path, or an S3 prefix", key);
    return OK;
}

static enum status get_disk(const json_t *body, const char **out, struct error *err)
{
    *out = json_get_text(body, "disk");
    return *out ? OK : error_set(err, ERR_INVALID, "'disk' must be a disk's path or id");
}

static struct members *members_of(const struct http_request *request)
{
    return ((const struct pool_service *)request->service)->pool->members;
}

static enum status add_disk(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *path;
    TRY(http_json_body(request, &body, err));
    TRY(get_path(body, "path", true, &path, err));
    enum tier tier = json_text_is(body, "pool", tier_name(TIER_COLD)) ? TIER_COLD : TIER_HOT;
    if (json_object_get(body, "pool") != NULL && !json_text_is(body, "pool", tier_name(tier)))
        return error_set(err, ERR_INVALID, "the pools are 'hot' and 'cold'");
    TRY(members_add(members_of(request), tier, path, err));
    return ask(request, false);
}

static enum status remove_disk(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *disk;
    TRY(http_json_body(request, &body, err));
    TRY(get_disk(body, &disk, err));
    TRY(members_remove(members_of(request), disk, err));
    return ask(request, false);
}

static enum status replace_disk(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *disk;
    const char *path;
    TRY(http_json_body(request, &body, err));
    TRY(get_disk(body, &disk, err));
    TRY(get_path(body, "path", false, &path, err));
    TRY(members_replace(members_of(request), disk, path, err));
    return ask(request, false);
}

struct http_routes pool_routes(struct pool_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/pool", get_status, NEEDS(DESCRIBE, CLUSTER)},
        {"POST", "/admin/v1/pool/repair", start_repair},
        {"POST", "/admin/v1/pool/scrub", start_scrub},
        {"POST", "/admin/v1/pool/add-disk", add_disk},
        {"POST", "/admin/v1/pool/remove-disk", remove_disk},
        {"POST", "/admin/v1/pool/replace-disk", replace_disk},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
