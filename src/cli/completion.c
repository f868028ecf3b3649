/* Completion scripts. Each is a function that lists what may follow the words of a command, and
 * a little code that asks it. The list has the next words, or else the command's flags. */
#include "cli/completion.h"

#include <stdio.h>

struct shell_syntax {
    const char *name;
    const char *opening;
    const char *case_start; /* before its quoted words */
    const char *case_middle;
    const char *case_end;
    const char *closing;
    const char *quote; /* a single quote, between single quotes */
    char before_help;  /* 0 if the shell shows no help */
};

static const struct shell_syntax shells[] = {
    {"bash", "_streamlake_after() {\n    case $1 in\n", "    ", ") printf '%s\\n'", ";;\n",
     "    esac\n}\n\n"
     "_streamlake() {\n"
     "    local word name= current=${COMP_WORDS[COMP_CWORD]}\n"
     "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
     "        [[ $(_streamlake_after \"$name $word\") ]] && name+=\" $word\"\n"
     "    done\n"
     "    local choices=$(_streamlake_after \"$name\")\n"
     "    COMPREPLY=()\n"
     "    [[ $choices == -* && $current != -* ]] && return\n"
     "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$current\")\n"
     "}\n\n"
     "complete -o default -F _streamlake streamlake\n",
     "'\\''", 0},
    {"zsh", "#compdef streamlake\n\n_streamlake_after() {\n    case $1 in\n", "    ",
     ") printf '%s\\n'", ";;\n",
     "    esac\n}\n\n"
     "local word name=\n"
     "local -a choices\n"
     "for word in ${words[2,CURRENT-1]}; do\n"
     "    [[ -n $(_streamlake_after \"$name $word\") ]] && name+=\" $word\"\n"
     "done\n"
     "choices=(${(f)\"$(_streamlake_after \"$name\")\"})\n"
     "if [[ $choices[1] == -* && $words[CURRENT] != -* ]]; then\n"
     "    _files\n"
     "else\n"
     "    _describe streamlake choices\n"
     "fi\n",
     "'\\''", ':'},
    {"fish", "function __streamlake_after\n    switch $argv[1]\n", "    case ",
     "\n        printf '%s\\n'", "\n",
     "    end\nend\n\n"
     "function __streamlake\n"
     "    set -l name ''\n"
     "    for word in (commandline -opc)[2..]\n"
     "        count (__streamlake_after \"$name $word\") >/dev/null; and set name \"$name $word\"\n"
     "    end\n"
     "    set -l choices (__streamlake_after \"$name\")\n"
     "    if string match -q -- '-*' $choices[1]; and not string match -q -- '-*' (commandline "
     "-ct)\n"
     "        __fish_complete_path (commandline -ct)\n"
     "    else\n"
     "        printf '%s\\n' $choices\n"
     "    end\n"
     "end\n\n"
     "complete -c streamlake -f -a '(__streamlake)'\n",
     "\\'", '\t'},
};

static void put_choice(const struct shell_syntax *shell, const char *dashes, struct view word,
                       const char *help)
{
    printf(" \\\n        '%s%.*s", dashes, VIEW_ARGS(word));
    if (help != NULL && shell->before_help != 0) {
        putchar(shell->before_help);
        for (; *help != 0; help++)
            *help == '\'' ? fputs(shell->quote, stdout) : putchar(*help);
    }
    putchar('\'');
}

static void start_case(const struct shell_syntax *shell, struct view words)
{
    printf("%s'%s%.*s'%s", shell->case_start, words.size ? " " : "", VIEW_ARGS(words),
           shell->case_middle);
}

static struct view first_word(const struct command *command)
{
    struct view name = view_text(command->name);
    return view_split(&name, ' ');
}

/* NULL for a command of one word. */
static const char *second_word(const struct command *command)
{
    const char *space = strchr(command->name, ' ');
    return space ? space + 1 : NULL;
}

static bool is_first_of_group(struct commands commands, const struct command *command)
{
    vec_each(other, &commands)
        if (view_equal(first_word(other), first_word(command)))
            return other == command;
    return false;
}

static void put_first_words(const struct shell_syntax *shell, struct commands commands)
{
    start_case(shell, view_text(""));
    vec_each(command, &commands)
        if (is_first_of_group(commands, command))
            put_choice(shell, "", first_word(command), second_word(command) ? NULL : command->help);
    fputs(shell->case_end, stdout);
}

static void put_group(const struct shell_syntax *shell, struct commands commands, struct view group)
{
    start_case(shell, group);
    vec_each(command, &commands)
        if (second_word(command) && view_equal(first_word(command), group))
            put_choice(shell, "", view_text(second_word(command)), command->help);
    fputs(shell->case_end, stdout);
}

static void put_flags(const struct shell_syntax *shell, const struct flag *flags)
{
    for (; flags != NULL && flags->name != NULL; flags++)
        put_choice(shell, "--", view_text(flags->name), flags->help);
}

static void put_script(const struct shell_syntax *shell, struct commands commands)
{
    fputs(shell->opening, stdout);
    put_first_words(shell, commands);
    vec_each(command, &commands) {
        if (second_word(command) != NULL && is_first_of_group(commands, command))
            put_group(shell, commands, first_word(command));
        start_case(shell, view_text(command->name));
        put_flags(shell, command->flags);
        put_flags(shell, command->stands_alone ? NULL : client_flags);
        put_choice(shell, "--", view_text("help"), "explain this command");
        fputs(shell->case_end, stdout);
    }
    fputs(shell->closing, stdout);
}

enum status run_completion(struct invocation *call, struct error *err)
{
    const char *name = call->arguments.items[0];
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (strcmp(shells[i].name, name) == 0) {
            put_script(&shells[i], call->commands);
            return OK;
        }
    }
    return usage_error(call, err, "the shell is bash, zsh or fish, not '%s'", name);
}
