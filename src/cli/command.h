/* Commands as data: one table gives their parsing, their help, and the manual's list. */
#pragma once

#include "base/memory.h"
#include "cli/printer.h"
#include "client/api.h"

struct flag {
    const char *name;
    const char *value; /* its name in the help; NULL if it takes none */
    const char *help;
};

struct invocation;

struct command {
    const char *name; /* one word or two */
    const char *arguments;
    size_t min_arguments;
    size_t max_arguments;
    const char *help;
    const struct flag *flags; /* ended by an empty one; may be NULL */
    enum status (*run)(struct invocation *call, struct error *err);
    bool stands_alone; /* the others connect to a server first */
};

struct commands {
    const struct command *items;
    size_t count;
};

/* Those of every command that connects to a server. */
extern const struct flag client_flags[];

struct given_flag {
    const char *name;
    const char *value;
};

struct invocation {
    struct commands commands; /* all that there are */
    const struct command *command;
    VEC(const char *) arguments;
    VEC(struct given_flag) flags;
    enum output_format format;
    struct api api;
    bool misused; /* the failure is one of usage */
};

/* The last value given, "" for a flag that takes none, or NULL. */
const char *flag_value(const struct invocation *call, const char *name);
PRINTF_LIKE(3)
enum status usage_error(struct invocation *call, struct error *err, const char *format, ...);

/* Parses the command line, runs the command, and returns the exit status. */
int command_main(const struct command *commands, size_t count, int argc, char **argv);
