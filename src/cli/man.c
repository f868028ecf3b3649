/* The man page, in roff. */
#include "base/version.h"
#include "cli/completion.h"

#include <stdio.h>

static const char opening[] =
    ".TH STREAMLAKE 1 \"\" \"StreamLake " STREAMLAKE_VERSION "\"\n"
    ".SH NAME\nstreamlake \\- a Kafka broker and an Iceberg lakehouse in one server\n"
    ".SH SYNOPSIS\n.B streamlake\nCOMMAND [ARGUMENT]... [\\-\\-FLAG]...\n"
    ".SH DESCRIPTION\n"
    "StreamLake keeps one copy of each record, as Parquet on erasure-coded disks.\n"
    "Iceberg engines query it, and Kafka consumers get it back byte for byte.\n"
    ".B streamlake demo\nshows that in under a minute.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH EXIT STATUS\n0 when done, 1 on failure, and 2 for wrong usage.\n"
    ".SH SEE ALSO\n.B streamlake reference\nprints every setting.\n"
    "The manual is in share/doc/streamlake, beside the folder of this page.\n";

static void put_escaped(const char *text)
{
    fputs("\\&", stdout); /* or a leading dot or quote would start a request */
    for (; *text != 0; text++) {
        if (*text == '\'')
            fputs("\\(aq", stdout);
        else
            printf(*text == '-' || *text == '\\' ? "\\%c" : "%c", *text);
    }
}

static void put_entry(const char *dashes, const char *name, const char *rest, const char *help)
{
    printf(".TP\n\\fB%s", dashes);
    put_escaped(name);
    fputs("\\fR ", stdout);
    put_escaped(rest ? rest : "");
    putchar('\n');
    put_escaped(help);
    putchar('\n');
}

static void put_flags(const struct flag *flags)
{
    for (; flags != NULL && flags->name != NULL; flags++)
        put_entry("\\-\\-", flags->name, flags->value, flags->help);
}

enum status run_man(struct invocation *call, struct error *err)
{
    (void)err;
    fputs(opening, stdout);
    vec_each(command, &call->commands) {
        put_entry("", command->name, command->arguments, command->help);
        puts(".RS");
        put_flags(command->flags);
        puts(".RE");
    }
    puts(".SH FLAGS OF CLIENTS\nEvery command that talks to a server takes these.");
    put_flags(client_flags);
    fputs(closing, stdout);
    return OK;
}
