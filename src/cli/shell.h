/* Reads statements from a terminal, with line editing and a history that lasts. */
#pragma once

#include "base/buffer.h"

struct shell;

enum shell_input {
    SHELL_STATEMENTS,  /* one or more whole ones */
    SHELL_INTERRUPTED, /* by Ctrl-C: forget what was typed */
    SHELL_END,         /* what was typed, if anything, has no semicolon */
};

/* SIGINT must have a handler that interrupts reads. */
struct shell *shell_open(void);
void shell_close(struct shell *shell);
/* Appends lines to `text`, which starts empty, until they end with a semicolon. */
enum shell_input shell_read(struct shell *shell, struct buf *text);
