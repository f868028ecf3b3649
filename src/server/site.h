/* What a server keeps for as long as its process lives. A node that has lost its lease starts all
 * the rest again. */
#pragma once

#include "cluster/roster.h"
#include "meta/meta.h"
#include "server/listeners.h"

struct site {
    const struct config *config;
    const char *data_dir;
    int data_dir_lock;
    struct listeners kafka;
    struct listeners http;
    struct listeners s3;
    struct listeners nbd; /* empty unless it is set */
};

/* Close it even after a failure. */
MUST_USE enum status site_open(struct site *site, const char *data_dir, const struct config *config,
                               struct error *err);
void site_close(struct site *site);
/* How the other nodes of a cluster, and its clients, find this one. */
MUST_USE enum status site_describe_node(const struct site *site, struct node *out,
                                        struct error *err);
