#include "cli/access.h"

#include "base/settings_file.h"
#include "format/table_name.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SECRET_FILE {"secret-file", "FILE", "give it the secret in this file"}
#define SAVE {"save", "FILE", "write a new credentials file, rather than show the secrets"}

const struct flag user_create_flags[] = {
    {"admin", NULL, "let it do everything"}, SECRET_FILE, SAVE, {0}};
const struct flag user_alter_flags[] = {
    {"admin", "true|false", "whether it may do everything"},
    {"new-secret", NULL, "make up a new secret; its tokens and connections end"},
    SECRET_FILE,
    SAVE,
    {0},
};
const struct flag acl_flags[] = {
    {"topic", "NAME", "each of these may be repeated; a last * stands for any ending"},
    {"group", "NAME", "a consumer group"},
    {"transactional-id", "NAME", "a producer's"},
    {"table", "NAMESPACE.TABLE", "a table or view; NAMESPACE.* is the namespace and all in it"},
    {"object", "BUCKET/KEY", "objects that are no table's; BUCKET/* is the bucket and all in it"},
    {"subject", "NAME", "of the schema registry"},
    {"volume", "NAME", "a block volume, and its snapshots"},
    {"cluster", NULL, "the server itself"},
    {"deny", NULL, "the ACL denies, whatever others allow"},
    {"host", "ADDRESS", "it applies only to clients at this IP address"},
    {0},
};
const struct flag acl_list_flags[] = {{"user", "NAME", "only those that apply to this user"}, {0}};

#define USER_MEMBERS NAMES("user", "admin", "secret", "s3_secret", "nbd_key", "saved")
#define ACL_COLUMNS NAMES("user", "permission", "right", "resource", "name", "prefix", "host")

static enum status keep_secret(void *body, struct view line, struct error *err)
{
    if (json_is_string(json_object_get(body, "secret")))
        return error_set(err, ERR_INVALID, "the file must hold the secret alone");
    json_object_set_new(body, "secret", json_stringn((const char *)line.data, line.size));
    return OK;
}

static enum status save(int file, const json_t *user, const json_t *sent, const char *path,
                        struct error *err)
{
    const char *secret = json_get_text(json_object_get(user, "secret") ? user : sent, "secret");
    if (dprintf(file, "user=%s\nsecret=%s\n", json_get_text(user, "user"), secret) < 0 ||
        fsync(file) != 0)
        return error_from_errno(err, errno, "the secret is set, but cannot be written to %s", path);
    return OK;
}

/* The file is made first, so that no secret is set that cannot be kept. */
static enum status send_user(struct invocation *call, const char *method, const char *const *path,
                             json_t *body, struct error *err)
{
    const char *secret_file = flag_value(call, "secret-file");
    const char *saved = flag_value(call, "save");
    if (secret_file != NULL) {
        json_object_del(body, "secret");
        TRY(settings_file_read(secret_file, keep_secret, body, err));
        if (json_object_get(body, "secret") == NULL)
            return error_set(err, ERR_INVALID, "%s holds no secret", secret_file);
    }
    if (saved != NULL && json_object_get(body, "secret") == NULL)
        return usage_error(call, err, "--save needs --new-secret or --secret-file");
    int file = saved ? open(saved, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (saved != NULL && file < 0)
        return error_from_errno(err, errno, "cannot create %s", saved);
    json_auto_t *user = NULL;
    enum status status = api_call(&call->api, method, path, body, &user, err);
    if (saved != NULL) {
        if (status == OK)
            status = save(file, user, body, saved, err);
        else
            unlink(saved);
        close(file);
        json_object_del(user, "secret");
        json_object_del(user, "s3_secret");
        json_object_del(user, "nbd_key");
        json_set_text(user, "saved", saved);
    }
    if (status == OK)
        print_members(call->format, user, USER_MEMBERS);
    return status;
}

enum status run_user_create(struct invocation *call, struct error *err)
{
    json_auto_t *body =
        json_pack("{sb sb}", "admin", flag_value(call, "admin") != NULL, "secret", true);
    json_set_text(body, "user", call->arguments.items[0]);
    return send_user(call, "POST", API_PATH("users"), body, err);
}

enum status run_user_alter(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    struct view admin = view_text(flag_value(call, "admin"));
    if (admin.data != NULL && !view_is(admin, "true") && !view_is(admin, "false"))
        return usage_error(call, err, "--admin must be true or false");
    if (admin.data != NULL)
        json_object_set_new(body, "admin", json_boolean(view_is(admin, "true")));
    if (flag_value(call, "new-secret") != NULL)
        json_object_set_new(body, "secret", json_true());
    if (json_object_size(body) == 0 && flag_value(call, "secret-file") == NULL)
        return usage_error(call, err, "'user alter' needs --admin, --new-secret or --secret-file");
    return send_user(call, "PATCH", API_PATH("users", call->arguments.items[0]), body, err);
}

enum status run_user_list(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("users"), NULL, &reply, err));
    print_objects(call->format, json_object_get(reply, "users"), NAMES("user", "admin"));
    return OK;
}

enum status run_user_delete(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "DELETE", API_PATH("users", call->arguments.items[0]), NULL, &reply,
                 err));
    print_members(call->format, reply, NAMES("deleted"));
    return OK;
}

enum status run_user_self(struct invocation *call, struct error *err)
{
    json_auto_t *user = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("self"), NULL, &user, err));
    if (json_object_size(user) == 0)
        return error_set(err, ERR_INVALID, "authentication is off, so the server knows no caller");
    print_members(call->format, user, USER_MEMBERS);
    return OK;
}

static bool names_resource(const char *flag)
{
    for (const struct flag *known = acl_flags; strcmp(known->name, "deny") != 0; known++)
        if (strcmp(known->name, flag) == 0)
            return true;
    return false;
}

static json_t *acl_of(const struct invocation *call, const struct given_flag *flag,
                      struct view right)
{
    const char *host = flag_value(call, "host");
    struct view name = view_text(strcmp(flag->name, "cluster") ? flag->value : "kafka-cluster");
    bool is_prefix = name.size > 1 && name.data[name.size - 1] == '*';
    OWNED(buf_free) struct buf whole = {0};
    if (strcmp(flag->name, "table") == 0 && strpbrk(flag->value, ".*") == NULL)
        buf_put_text(&whole, DEFAULT_NAMESPACE ".");
    buf_put(&whole, name.data, name.size - is_prefix);
    return json_pack("{so ss so ss so sb so}", "user",
                     json_lossy_string(view_text(call->arguments.items[0])), "permission",
                     flag_value(call, "deny") ? "deny" : "allow", "right", json_lossy_string(right),
                     "resource", flag->name, "name", json_lossy_string(buf_view(&whole)), "prefix",
                     is_prefix, "host", json_lossy_string(view_text(host ? host : "*")));
}

static enum status change_acls(struct invocation *call, const char *verb, struct error *err)
{
    json_auto_t *acls = json_array();
    vec_each(flag, &call->flags)
        for (struct view rights = view_text(call->arguments.items[1]);
             rights.data != NULL && names_resource(flag->name);)
            json_array_append_new(acls, acl_of(call, flag, view_trim(view_split(&rights, ','))));
    if (json_array_size(acls) == 0)
        return usage_error(call, err, "'%s' needs a resource, such as --topic or --table",
                           call->command->name);
    json_auto_t *body = json_pack("{sO}", verb, acls);
    TRY(api_call(&call->api, "POST", API_PATH("acls"), body, NULL, err));
    print_objects(call->format, acls, ACL_COLUMNS);
    return OK;
}

enum status run_acl_add(struct invocation *call, struct error *err)
{
    return change_acls(call, "add", err);
}

enum status run_acl_remove(struct invocation *call, struct error *err)
{
    return change_acls(call, "remove", err);
}

enum status run_acl_list(struct invocation *call, struct error *err)
{
    json_auto_t *query = json_object();
    json_auto_t *reply = NULL;
    if (flag_value(call, "user") != NULL)
        json_set_text(query, "user", flag_value(call, "user"));
    TRY(api_send(&call->api, &(struct api_request){"GET", API_PATH("acls"), query}, &reply, err));
    print_objects(call->format, json_object_get(reply, "acls"), ACL_COLUMNS);
    return OK;
}
