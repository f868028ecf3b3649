/* Files of KEY=VALUE lines, with blank lines and comments that start with '#'. */
#pragma once

#include "base/buffer.h"

typedef enum status settings_line_visit(void *context, struct view line, struct error *err);

/* Visits each line that says something, trimmed. An error gets the path and the line's number. */
MUST_USE enum status settings_file_read(const char *path, settings_line_visit *visit, void *context,
                                        struct error *err);
