#include "server/listeners.h"

#include "base/arena.h"

#include <unistd.h>

static enum status open_one(struct view listen, struct view advertise, struct kafka_listener *out,
                            struct error *err)
{
    struct address address;
    TRY(address_parse(listen, &address, err));
    if (advertise.data != NULL)
        TRY(address_parse(advertise, &out->advertised, err));
    TRY(address_listen(&address, &out->socket, err));
    if (advertise.data == NULL)
        out->advertised = address;
    if (out->advertised.port == 0)
        out->advertised.port = address.port;
    if (address_is_wildcard(&out->advertised))
        gethostname(out->advertised.host, sizeof out->advertised.host - 1);
    return OK;
}

enum status listeners_open(const struct config *config, const char *protocol, struct listeners *out,
                           struct error *err)
{
    OWNED(arena_free) struct arena names = {0};
    struct view listen =
        view_text(config_text(config, arena_printf(&names, "%s.listen", protocol)));
    /* NBD names no address to its clients. */
    struct view advertise =
        view_text(strcmp(protocol, "nbd") != 0
                      ? config_text(config, arena_printf(&names, "%s.advertise", protocol))
                      : NULL);
    bool advertised = advertise.data != NULL;
    while (listen.data != NULL) {
        struct view one = view_split(&listen, ',');
        struct view one_advertised = advertised ? view_split(&advertise, ',') : (struct view){0};
        if (advertised && (listen.data == NULL) != (advertise.data == NULL))
            return error_set(err, ERR_INVALID,
                             "%s.advertise must have an address for each of %s.listen", protocol,
                             protocol);
        if (listen.data != NULL && strcmp(protocol, "kafka") != 0)
            return error_set(err, ERR_INVALID, "%s.listen takes one address", protocol);
        struct kafka_listener listener = {0};
        if (open_one(one, one_advertised, &listener, err) != OK)
            return error_prefix(err, "%s.listen", protocol);
        vec_push(out, listener);
    }
    return OK;
}

enum status listeners_are_loopback(const struct config *config, bool *out, struct error *err)
{
    static const char *const settings[] = {"kafka.listen", "http.listen", "s3.listen",
                                           "nbd.listen"};
    *out = true;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        for (struct view rest = view_text(config_text(config, settings[i])); *out && rest.data;) {
            struct address address;
            TRY(address_parse(view_split(&rest, ','), &address, err));
            TRY(address_is_loopback(&address, out, err));
        }
    }
    return OK;
}
