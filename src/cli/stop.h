/* Lets a command that follows something end in good order on Ctrl-C or SIGTERM. */
#pragma once

#include <stdbool.h>

/* A second signal ends the process. */
void stop_on_signal(void);
bool is_told_to_stop(void);
