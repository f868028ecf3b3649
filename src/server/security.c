#include "server/security.h"

#include "access/auth/users.h"
#include "base/log.h"
#include "base/settings_file.h"

#include <unistd.h>

static enum status open_tls(struct security *security, const struct config *config,
                            struct error *err)
{
    const char *chain = config_text(config, "tls.cert.file");
    const char *key = config_text(config, "tls.key.file");
    if ((chain == NULL) != (key == NULL))
        return error_set(err, ERR_INVALID, "tls.cert.file and tls.key.file go together");
    return chain ? certificate_load(&security->certificate, chain, key, err) : OK;
}

static void list_hosts(const struct config *config, struct buf *out)
{
    static const char *const settings[] = {"http.listen", "http.advertise", "s3.listen",
                                           "s3.advertise", "cluster.advertise"};
    struct address address = {0};
    gethostname(address.host, sizeof address.host - 1);
    buf_printf(out, "%s,%.*s", address.host,
               VIEW_ARGS(view_text(config_text(config, "http.allowed.hosts"))));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *given = config_text(config, settings[i]);
        if (given != NULL && address_parse(view_text(given), &address, &(struct error){0}) == OK)
            buf_printf(out, ",%s", address.host);
    }
}

enum status security_open(struct security *security, const struct config *config, struct meta *meta,
                          const char *data_dir, struct error *err)
{
    TRY(open_tls(security, config, err));
    list_hosts(config, &security->allowed_hosts);
    bool is_private;
    TRY(listeners_are_loopback(config, &is_private, err));
    OWNED(arena_free) struct arena arena = {0};
    const char *audit_path = config_text(config, "audit.log.file");
    struct auth_options options = {
        meta, &system_clock,
        config_text(config, "auth.enable") ? config_integer(config, "auth.enable") != 0
                                           : !is_private,
        config_integer(config, "auth.token.lifetime.ms"),
        audit_path ? audit_path : arena_printf(&arena, "%s/audit.log", data_dir)};
    if (options.enabled && !is_private && security->certificate.context == NULL)
        log_warn("there is no TLS, so secrets and data cross the network as they are; set "
                 "tls.cert.file and tls.key.file");
    return auth_open(&options, &security->auth, err);
}

void security_close(struct security *security)
{
    auth_close(security->auth);
    certificate_free(&security->certificate);
    buf_free(&security->allowed_hosts);
}

const char *security_scheme(const struct security *security)
{
    return security->certificate.context ? "https://" : "http://";
}

void security_describe(const struct security *security, json_t *identity)
{
    bool has_login = security->auth->options.enabled;
    json_object_set_new(identity, "auth", json_boolean(has_login));
    json_object_set_new(identity, "tls", json_boolean(security->certificate.context != NULL));
    if (has_login) {
        json_object_del(json_object_get(identity, "s3_config"), "s3.access-key-id");
        json_object_del(json_object_get(identity, "s3_config"), "s3.secret-access-key");
    }
}

struct http_options security_http_options(struct security *security,
                                          const struct http_routes *tables, size_t count)
{
    struct certificate *certificate = &security->certificate;
    bool has_tls = certificate->context != NULL;
    return (struct http_options){tables,
                                 count,
                                 security->auth,
                                 buf_text(&security->allowed_hosts),
                                 has_tls ? buf_text(&certificate->chain) : NULL,
                                 has_tls ? buf_text(&certificate->key) : NULL};
}

static enum status keep_secret(void *context, struct view line, struct error *err)
{
    struct buf *secret = context;
    if (secret->size > 0)
        return error_set(err, ERR_INVALID, "the file must hold the secret alone");
    buf_put_view(secret, line);
    return OK;
}

enum status security_welcome(struct security *security, const struct config *config,
                             struct buf *banner, struct error *err)
{
    if (!security->auth->options.enabled)
        return OK;
    const char *path = config_text(config, "auth.admin.secret.file");
    OWNED(buf_free) struct buf given = {0};
    if (path != NULL)
        TRY(settings_file_read(path, keep_secret, &given, err));
    struct digest_text made_up;
    if (users_ensure_admin(security->auth, path ? buf_view(&given) : (struct view){0}, &made_up,
                           err) != OK)
        return error_prefix(err, "the first administrator");
    if (made_up.text[0] != 0)
        buf_printf(banner,
                   "Authentication is on. These lines are shown only once; keep them in a file for "
                   "--credentials-file:\n  user=" FIRST_ADMIN "\n  secret=%s\n",
                   made_up.text);
    return OK;
}
