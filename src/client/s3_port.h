/* One signed request to a server's S3 port. Threads may share an `api`, but not a `link`. */
#pragma once

#include "client/api.h"

/* A run of bytes in a file. */
struct file_span {
    int fd;
    uint64_t start;
    uint64_t size;
};

struct port_request {
    const char *method;
    const char *path;           /* BUCKET/KEY */
    const char *const *query;   /* names and values in turn, ended by NULL; or NULL */
    const char *const *headers; /* whole lines, ended by NULL; or NULL */
    struct view bytes;          /* the body, unless there is a `file` */
    const struct file_span *file;
};

struct port_reply {
    long code;
    struct buf headers; /* a line for each: its name, a colon and its value */
    struct buf body;    /* at most 32 MiB */
};

/* It keeps a connection. A zeroed one is ready to use. */
struct port_link {
    void *curl;
};

/* Replaces the contents of `reply`. Any answer is a success. */
MUST_USE enum status port_send(const struct api *api, struct port_link *link,
                               const struct port_request *request, struct port_reply *reply,
                               struct error *err);
/* A member of a refusal's body, such as Code or Message, or "". */
const char *port_fault(const struct port_reply *reply, const char *member, struct arena *arena);
/* Percent-encodes a path, with a slash before it. */
void port_put_path(struct buf *out, const char *path);
void port_reply_free(struct port_reply *reply);
void port_link_close(struct port_link *link);
