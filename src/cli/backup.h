/* The `backup` and `restore` commands. */
#pragma once

#include "cli/command.h"
#include "cli/progress.h"
#include "client/backup_folder.h"

enum status run_backup(struct invocation *call, struct error *err);
enum status run_restore(struct invocation *call, struct error *err);

/* What the two share. */
struct copying {
    struct invocation *call;
    struct backup_folder folder;
    struct progress progress; /* its bytes are those that were sent or fetched */
    char image[sizeof(struct uuid_text)];
};

void copying_free(struct copying *copying);
/* Repeats a request for some time while the server or its stores are away. */
MUST_USE enum status copying_send(struct copying *copying, struct api_request request,
                                  json_t **reply, struct error *err);
MUST_USE enum status copying_read_image(struct copying *copying, const char *name,
                                        struct error *err);
void copying_report(struct copying *copying);
