/* Users and ACLs can be prepared while authentication is off. A secret is in a reply only when it
 * is made. */
#include "access/admin/access.h"

#include "access/admin/admin.h"
#include "access/auth/token.h"
#include "access/auth/users.h"
#include "access/nbd/login.h"

static enum status read_directory(struct http_request *request, struct directory **out,
                                  struct error *err)
{
    TRY(auth_refresh(request->service, err));
    *out = auth_directory(request->service);
    return OK;
}

static json_t *describe_user(const struct user *user)
{
    json_t *mechanisms = json_array();
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
        if (user->verifiers[hash].iterations > 0)
            json_array_append_new(mechanisms, json_string(scram_name(hash)));
    return json_pack("{ss sb so}", "user", user->name, "admin", user->is_admin, "mechanisms",
                     mechanisms);
}

static json_t *describe_with_keys(const struct directory *directory, const struct user *user)
{
    json_t *json = describe_user(user);
    json_set_text(json, "s3_secret", s3_secret_of(directory, user, (struct view){0}).text);
    json_set_text(json, "nbd_key", nbd_key_of(directory, user).text);
    return json;
}

/* The keys last, so a token, which does not, is not enough to get them. */
static enum status get_self(struct http_request *request, struct error *err)
{
    (void)err;
    const struct caller *caller = request->caller;
    http_set_header(request, "Cache-Control", "no-store");
    if (caller == NULL)
        return http_reply_json(request, json_object());
    return http_reply_json(request, caller->gave_secret
                                        ? describe_with_keys(caller->directory, caller->user)
                                        : describe_user(caller->user));
}

static enum status list_users(struct http_request *request, struct error *err)
{
    OWNED(directory_release) struct directory *directory = NULL;
    TRY(read_directory(request, &directory, err));
    json_t *users = json_array();
    vec_each(user, &directory->users)
        json_array_append_new(users, describe_user(user));
    return http_reply_json(request, json_pack("{so}", "users", users));
}

struct user_edit {
    struct view name;
    bool is_new;
    const json_t *admin;  /* NULL leaves it as it is, like the next */
    const json_t *secret; /* a string, or true to have one made up */
    json_t *reply;
};

static enum status find_user(const struct auth_change *change, struct view name, struct user *out,
                             struct error *err)
{
    const struct user *user = directory_user(change->directory, name);
    if (user == NULL)
        return error_set(err, ERR_NOT_FOUND, "there is no user %.*s", VIEW_ARGS(name));
    *out = *user;
    return OK;
}

static enum status stage_user(void *context, struct auth_change *change, struct error *err)
{
    struct user_edit *edit = context;
    struct user user = {0};
    if (edit->is_new && directory_user(change->directory, edit->name) != NULL)
        return error_set(err, ERR_EXISTS, "the user %.*s already exists", VIEW_ARGS(edit->name));
    TRY(edit->is_new ? user_init(&user, edit->name, err)
                     : find_user(change, edit->name, &user, err));
    user.is_admin = edit->admin ? json_is_true(edit->admin) : user.is_admin;
    struct digest_text made_up = secret_generate();
    if (edit->secret != NULL)
        TRY(user_set_secret(
            &user, json_is_true(edit->secret) ? view_text(made_up.text) : json_view(edit->secret),
            err));
    json_decref(edit->reply);
    edit->reply =
        edit->secret ? describe_with_keys(change->directory, &user) : describe_user(&user);
    if (json_is_true(edit->secret))
        json_set_text(edit->reply, "secret", made_up.text);
    return change_put_user(change, &user, err);
}

static enum status edit_user(struct http_request *request, bool is_new, struct error *err)
{
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    const json_t *name = json_object_get(body, "user");
    struct user_edit edit = {is_new ? json_view(name) : request->parts[0], is_new,
                             json_object_get(body, "admin"), json_object_get(body, "secret")};
    size_t known = (size_t)(is_new && name) + (size_t)json_is_boolean(edit.admin) +
                   (size_t)(json_is_string(edit.secret) || json_is_true(edit.secret));
    if (json_object_size(body) != known)
        return error_set(
            err, ERR_INVALID,
            "a user takes admin (a boolean) and secret (a string, or true for a new one)");
    if (is_new && edit.secret == NULL)
        edit.secret = json_true();
    enum status status = auth_change(request->service, request->caller, stage_user, &edit, err);
    json_auto_t *reply = edit.reply;
    http_set_header(request, "Cache-Control", "no-store");
    return status == OK ? http_reply_json(request, json_incref(reply)) : status;
}

static enum status create_user(struct http_request *request, struct error *err)
{
    return edit_user(request, true, err);
}

static enum status alter_user(struct http_request *request, struct error *err)
{
    return edit_user(request, false, err);
}

/* Its ACLs go too, or a later user of that name would inherit them. */
static enum status stage_deletion(void *name, struct auth_change *change, struct error *err)
{
    struct user user = {0};
    TRY(find_user(change, *(struct view *)name, &user, err));
    vec_each(acl, &change->directory->acls)
        if (view_is(acl->user, user.name))
            change_delete_acl(change, acl);
    return change_delete_user(change, &user, err);
}

static enum status delete_user(struct http_request *request, struct error *err)
{
    TRY(auth_change(request->service, request->caller, stage_deletion, &request->parts[0], err));
    return http_reply_json(request,
                           json_pack("{so}", "deleted", json_lossy_string(request->parts[0])));
}

/* Others than administrators see those that are about themselves. */
static enum status list_acls(struct http_request *request, struct error *err)
{
    OWNED(directory_release) struct directory *directory = NULL;
    TRY(read_directory(request, &directory, err));
    struct view user = caller_is_admin(request->caller) ? http_query(request, "user")
                                                        : view_text(request->caller->user->name);
    json_t *acls = json_array();
    vec_each(acl, &directory->acls)
        if (user.data == NULL || view_equal(acl->user, user) || view_is(acl->user, ACL_ANY))
            json_array_append_new(acls, acl_to_json(acl));
    return http_reply_json(request, json_pack("{so}", "acls", acls));
}

static enum status stage_acls(void *body, struct auth_change *change, struct error *err)
{
    size_t i;
    const json_t *item;
    struct acl acl;
    json_array_foreach(json_object_get(body, "remove"), i, item) {
        TRY(acl_from_json(item, &acl, err));
        if (!change_delete_acl(change, &acl))
            return error_set(err, ERR_NOT_FOUND, "%.*s has no such ACL to %s %s %.*s",
                             VIEW_ARGS(acl.user), right_name(acl.right),
                             resource_name(acl.resource), VIEW_ARGS(acl.name));
    }
    json_array_foreach(json_object_get(body, "add"), i, item) {
        TRY(acl_from_json(item, &acl, err));
        if (!view_is(acl.user, ACL_ANY))
            TRY(find_user(change, acl.user, &(struct user){0}, err));
        TRY(change_add_acl(change, &acl, err));
    }
    return OK;
}

static enum status change_acls(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    if (json_object_size(body) != (size_t)json_is_array(json_object_get(body, "add")) +
                                      (size_t)json_is_array(json_object_get(body, "remove")))
        return error_set(err, ERR_INVALID, "the body takes the lists of ACLs add and remove");
    TRY(auth_change(request->service, request->caller, stage_acls, body, err));
    return http_reply_json(request, json_object());
}

static json_t *describe_need(struct http_need need)
{
    static const char *const audiences[] = {
        [FOR_ADMINS] = "admin", [FOR_USERS] = "login", [FOR_ANYONE] = "nothing"};
    if (need.audience == FOR_HOLDERS)
        return json_sprintf("%s %s", right_name(need.right), resource_name(need.resource));
    return json_string(audiences[need.audience]);
}

static enum status list_routes(struct http_request *request, struct error *err)
{
    (void)err;
    json_t *routes = json_array();
    vec_each(table, request->options)
        vec_each(route, table)
            json_array_append_new(
                routes, json_pack("{ss ss so}", "method", route->method ? route->method : "*",
                                  "path", route->path, "needs", describe_need(route->need)));
    return http_reply_json(request, json_pack("{so}", "routes", routes));
}

struct http_routes access_routes(struct auth *auth)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/self", get_self, NEEDS_LOGIN},
        {"GET", "/admin/v1/users", list_users},
        {"POST", "/admin/v1/users", create_user},
        {"PATCH", "/admin/v1/users/*", alter_user},
        {"DELETE", "/admin/v1/users/*", delete_user},
        {"GET", "/admin/v1/acls", list_acls, NEEDS_LOGIN},
        {"POST", "/admin/v1/acls", change_acls},
        {"GET", "/admin/v1/routes", list_routes},
    };
    return (struct http_routes){routes, COUNT_OF(routes), auth, admin_explain};
}
