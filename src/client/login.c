#include "client/login.h"

#include "base/settings_file.h"
#include "client/librdkafka.h"

#include <errno.h>
#include <unistd.h>

enum {
    OPTIONS_MAX = 5
};

/* No error quotes a line, which may be a secret. */
static enum status take_line(void *context, struct view line, struct error *err)
{
    struct client_login *login = context;
    struct view key = view_trim(view_split(&line, '='));
    if (line.data == NULL || !(view_is(key, "user") || view_is(key, "secret")))
        return error_set(err, ERR_INVALID, "a line must be user=NAME or secret=SECRET");
    *(view_is(key, "user") ? &login->user : &login->secret) =
        arena_text(&login->arena, view_trim(line));
    return OK;
}

enum status client_login_read(struct client_login *login, const char *credentials_file,
                              const char *ca_file, struct error *err)
{
    login->ca_file = ca_file;
    if (ca_file != NULL && access(ca_file, R_OK) != 0)
        return error_from_errno(err, errno, "cannot read %s", ca_file);
    if (credentials_file == NULL)
        return OK;
    TRY(settings_file_read(credentials_file, take_line, login, err));
    if (login->user == NULL || login->secret == NULL)
        return error_set(err, ERR_INVALID, "%s needs the lines user=NAME and secret=SECRET",
                         credentials_file);
    return OK;
}

void client_login_prepare_kafka(struct client_login *login, bool has_tls, const char *mechanism)
{
    static const char *const protocols[2][2] = {{"PLAINTEXT", "SSL"},
                                                {"SASL_PLAINTEXT", "SASL_SSL"}};
    struct client_option *next = arena_alloc(&login->arena, (OPTIONS_MAX + 1) * sizeof *next);
    login->kafka = next;
    *next++ = (struct client_option){"security.protocol", protocols[mechanism != NULL][has_tls]};
    if (has_tls)
        *next++ =
            (struct client_option){"ssl.ca.location", login->ca_file ? login->ca_file : "probe"};
    if (mechanism == NULL)
        return;
    *next++ = (struct client_option){"sasl.mechanism", mechanism};
    *next++ = (struct client_option){"sasl.username", login->user};
    *next = (struct client_option){"sasl.password", login->secret};
}
