#include "server/site.h"

#include "base/checksum.h"
#include "disk/folder.h"

#include <stdio.h>
#include <unistd.h>

enum status site_open(struct site *site, const char *data_dir, const struct config *config,
                      struct error *err)
{
    *site = (struct site){config, data_dir, -1};
    if (folder_lock(data_dir, true, &site->data_dir_lock, err) != OK)
        return error_prefix(err, "data dir");
    TRY(listeners_open(config, "kafka", &site->kafka, err));
    TRY(listeners_open(config, "http", &site->http, err));
    TRY(listeners_open(config, "s3", &site->s3, err));
    return listeners_open(config, "nbd", &site->nbd, err);
}

void site_close(struct site *site)
{
    struct listeners *all[] = {&site->kafka, &site->http, &site->s3, &site->nbd};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        vec_each(listener, all[i])
            close(listener->socket);
        vec_free(all[i]);
    }
    if (site->data_dir_lock >= 0)
        close(site->data_dir_lock);
}

enum status site_describe_node(const struct site *site, struct node *out, struct error *err)
{
    const struct config *config = site->config;
    if (site->kafka.count > NODE_LISTENERS_MAX)
        return error_set(err, ERR_TOO_LARGE, "a node has %d Kafka listeners at most",
                         NODE_LISTENERS_MAX);
    *out = (struct node){.lease_ms = (int32_t)config_integer(config, "cluster.lease.ms")};
    vec_each(listener, &site->kafka)
        out->kafka.items[out->kafka.count++] = listener->advertised;
    out->id = (int32_t)(crc32c(0, view_text(address_format(&out->kafka.items[0]).text)) >> 1);
    struct address http = site->http.items[0].advertised;
    const char *given = config_text(config, "cluster.advertise");
    if (given != NULL && address_parse(view_text(given), &http, err) != OK)
        return error_prefix(err, "cluster.advertise");
    snprintf(out->url, sizeof out->url, "%s://%s",
             config_text(config, "tls.cert.file") ? "https" : "http", address_format(&http).text);
    return OK;
}
