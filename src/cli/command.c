#include "cli/command.h"

#include "base/version.h"

#include <stdarg.h>
#include <stdio.h>

const struct flag client_flags[] = {
    {"server", "URL", "the server; by default STREAMLAKE_SERVER, or " DEFAULT_SERVER},
    {"format", "table|json|csv",
     "json is one object a line, and exact; csv puts ' before a formula-like cell"},
    {"credentials-file", "FILE",
     "the lines user=NAME and secret=SECRET; or STREAMLAKE_CREDENTIALS_FILE"},
    {"ca-file", "FILE", "the certificates to trust, in PEM; or STREAMLAKE_CA_FILE"},
    {0},
};

const char *flag_value(const struct invocation *call, const char *name)
{
    const char *value = NULL;
    vec_each(flag, &call->flags)
        value = strcmp(flag->name, name) == 0 ? flag->value : value;
    return value;
}

enum status usage_error(struct invocation *call, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    call->misused = true;
    return err->code = ERR_INVALID;
}

static bool is_in_group(const struct command *command, const char *word)
{
    struct view name = view_text(command->name);
    return view_is(view_split(&name, ' '), word);
}

/* With a `group`, only the commands that start with that word. */
static void print_commands(FILE *out, struct commands commands, const char *group)
{
    fputs("Usage: streamlake COMMAND [ARGUMENT]... [--FLAG]...\n\n", out);
    vec_each(command, &commands)
        if (group == NULL || is_in_group(command, group))
            fprintf(out, "  %-16s%s\n", command->name, command->help);
    fputs(
        "\n'streamlake COMMAND --help' says more. Exit status: 0 done, 1 failed, 2 wrong usage.\n",
        out);
}

static void print_flags(const struct flag *flags)
{
    for (; flags != NULL && flags->name != NULL; flags++) {
        int width = printf("  --%s %s", flags->name, flags->value ? flags->value : "");
        printf("%*s%s\n", MAX(28 - width, 2), "", flags->help);
    }
}

static void print_help(const struct command *command)
{
    printf("Usage: streamlake %s %s%s[--FLAG]...\n\n%s\n\n", command->name, command->arguments,
           command->arguments[0] ? " " : "", command->help);
    print_flags(command->flags);
    print_flags(command->stands_alone ? NULL : client_flags);
}

static const struct flag *find_flag(const struct flag *flags, struct view name)
{
    for (; flags != NULL && flags->name != NULL; flags++)
        if (view_is(name, flags->name))
            return flags;
    return NULL;
}

/* Reads the flag at `**words`, and moves to its last word. */
static enum status parse_flag(struct invocation *call, char ***words, struct error *err)
{
    struct view value = view_text(**words + 2);
    struct view name = view_split(&value, '=');
    const struct command *command = call->command;
    const struct flag *flag = command ? find_flag(command->flags, name) : NULL;
    if (flag == NULL && (command == NULL || !command->stands_alone))
        flag = find_flag(client_flags, name);
    if (flag == NULL)
        return usage_error(call, err, "unknown flag --%.*s", VIEW_ARGS(name));
    const char *text = (const char *)value.data;
    if (flag->value == NULL && text != NULL)
        return usage_error(call, err, "--%s takes no value", flag->name);
    if (flag->value != NULL && text == NULL)
        text = *++*words;
    if (flag->value != NULL && text == NULL)
        return usage_error(call, err, "--%s needs a value: %s", flag->name, flag->value);
    vec_push(&call->flags, (struct given_flag){flag->name, text ? text : ""});
    return OK;
}

/* Once the arguments so far spell a command, they are taken as its name. */
static void add_argument(struct invocation *call, struct commands commands, const char *word)
{
    vec_push(&call->arguments, word);
    if (call->command != NULL)
        return;
    OWNED(buf_free) struct buf name = {0};
    vec_each(argument, &call->arguments)
        buf_printf(&name, "%s%s", name.size ? " " : "", *argument);
    vec_each(command, &commands) {
        if (strcmp(command->name, buf_text(&name)) == 0) {
            call->command = command;
            call->arguments.count = 0;
        }
    }
}

/* A statement may start with an SQL comment, which has white space where a flag has none. */
static bool is_flag(const char *word)
{
    return strncmp(word, "--", 2) == 0 && strcspn(word, " \n") >= strcspn(word, "=");
}

static enum status parse(struct invocation *call, struct commands commands, char **words,
                         bool *wants_help, struct error *err)
{
    for (bool flags_ended = false; *words != NULL; words++) {
        const char *word = *words;
        if (!flags_ended && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ||
                             (call->command == NULL && strcmp(word, "help") == 0)))
            *wants_help = true;
        else if (!flags_ended && strcmp(word, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && is_flag(word))
            TRY(parse_flag(call, &words, err));
        else
            add_argument(call, commands, word);
    }
    return OK;
}

static const char *flag_or_variable(const struct invocation *call, const char *flag,
                                    const char *variable)
{
    const char *value = flag_value(call, flag);
    value = value ? value : getenv(variable);
    return value && *value ? value : NULL;
}

static enum status connect_client(struct invocation *call, struct error *err)
{
    const char *format = flag_value(call, "format");
    if (format != NULL && !output_format_parse(format, &call->format))
        return usage_error(call, err, "--format must be table, json or csv");
    TRY(client_login_read(&call->api.login,
                          flag_or_variable(call, "credentials-file", "STREAMLAKE_CREDENTIALS_FILE"),
                          flag_or_variable(call, "ca-file", "STREAMLAKE_CA_FILE"), err));
    const char *server = flag_or_variable(call, "server", "STREAMLAKE_SERVER");
    return api_connect(&call->api, server ? server : DEFAULT_SERVER, err);
}

static enum status run(struct invocation *call, struct error *err)
{
    const struct command *command = call->command;
    if (call->arguments.count < command->min_arguments ||
        (command->min_arguments > 0 && call->arguments.items[0][0] == 0))
        return usage_error(call, err, "'%s' needs %s", command->name, command->arguments);
    if (call->arguments.count > command->max_arguments)
        return usage_error(call, err, "unexpected argument '%s'",
                           call->arguments.items[command->max_arguments]);
    if (!command->stands_alone)
        TRY(connect_client(call, err));
    TRY(command->run(call, err));
    return output_flush(err);
}

static int explain_commands(const struct invocation *call, struct commands commands,
                            bool wants_help)
{
    const char *group = NULL;
    vec_each(command, &commands)
        if (call->arguments.count > 0 && is_in_group(command, call->arguments.items[0]))
            group = call->arguments.items[0];
    if (call->arguments.count > (group != NULL)) {
        print_problem("unknown command '%s'; see 'streamlake --help'",
                      call->arguments.items[group != NULL]);
        return 2;
    }
    print_commands(wants_help ? stdout : stderr, commands, group);
    return wants_help ? 0 : 2;
}

static void invocation_free(struct invocation *call)
{
    vec_free(&call->arguments);
    vec_free(&call->flags);
    api_close(&call->api);
}

int command_main(const struct command *commands, size_t count, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("streamlake " STREAMLAKE_VERSION) < 0;
    OWNED(invocation_free) struct invocation call = {.commands = {commands, count}};
    struct error err;
    bool wants_help = false;
    enum status status = parse(&call, call.commands, argv + 1, &wants_help, &err);
    if (call.command == NULL && (status == OK || call.arguments.count > 0))
        return explain_commands(&call, call.commands, wants_help);
    if (status == OK && wants_help)
        print_help(call.command);
    else if (status == OK)
        status = run(&call, &err);
    if (status == OK)
        return 0;
    print_problem("%s", err.message);
    return call.misused ? 2 : 1;
}
