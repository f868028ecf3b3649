#include "cli/stop.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t told_to_stop;

static void note_signal(int number)
{
    told_to_stop = number;
}

void stop_on_signal(void)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool is_told_to_stop(void)
{
    return told_to_stop;
}
