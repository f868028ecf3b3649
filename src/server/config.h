/* The server's settings: from a file, then the environment, then the command line. */
#pragma once

#include "base/settings.h"

extern const struct setting_table server_settings;

struct config {
    json_t *given;
    json_t *topic_defaults;
    json_t *warnings; /* an array, kept until the log's format is known */
};

void config_init(struct config *config);
void config_free(struct config *config);
/* Takes KEY=VALUE. */
MUST_USE enum status config_set(struct config *config, struct view assignment, struct error *err);
MUST_USE enum status config_read_file(struct config *config, const char *path, struct error *err);
MUST_USE enum status config_read_environment(struct config *config, struct error *err);

const char *config_text(const struct config *config, const char *name);
int64_t config_integer(const struct config *config, const char *name);
