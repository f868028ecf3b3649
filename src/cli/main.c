#include "cli/commands.h"

#define FLAGS(...) ((const struct flag[]){__VA_ARGS__, {0}})
#define SET_TOPIC {"set", "KEY=VALUE", "a topic setting; may be repeated"}

static const struct command commands[] = {
    {"serve", "", 0, 0, "Run the server.",
     FLAGS({"data-dir", "DIR", "where it keeps everything; by default ./data"},
           {"config", "FILE", "a file of KEY=VALUE lines"},
           {"set", "KEY=VALUE", "a setting; may be repeated; see 'streamlake reference'"}),
     run_serve, .is_server = true},
    {"status", "", 0, 0, "Show the server's addresses and health; fail if it is degraded.", NULL,
     run_status},
    {"topic create", "NAME", 1, 1, "Create a topic.",
     FLAGS({"partitions", "N", "how many partitions"}, {"table", NULL, "keep it as a table too"},
           SET_TOPIC),
     run_topic_create},
    {"topic list", "", 0, 0, "List the topics.", NULL, run_topic_list},
    {"topic describe", "NAME", 1, 1, "Show a topic's offsets, space, settings and table.", NULL,
     run_topic_describe},
    {"topic alter", "NAME", 1, 1, "Change a topic's settings.",
     FLAGS(SET_TOPIC, {"unset", "KEY", "take a setting back to its default"},
           {"table", NULL, "keep it as a table too"},
           {"partitions", "N", "not supported in this version"}),
     run_topic_alter},
    {"topic delete", "NAME", 1, 1, "Delete a topic. Its table is brought up to date, and stays.",
     FLAGS({"drop-table", NULL, "not supported in this version"}), run_topic_delete},
    {"table list", "", 0, 0, "List the tables.", NULL, run_table_list},
    {"produce", "TOPIC [FILE]...", 1, SIZE_MAX,
     "Send each line of the files, or of standard input. A missing topic is made, with a table.",
     FLAGS({"input", "lines", "send lines unchanged, whatever a file's name ends in"}),
     run_produce},
    {"consume", "TOPIC", 1, 1, "Print a topic's values, one a line.",
     FLAGS({"from", "WHERE", "beginning (the default), end, an offset, or an RFC 3339 time"},
           {"follow", NULL, "wait for new records instead of stopping at the end"}),
     run_consume},
    {"sql", "[STATEMENT]", 0, 1, "Run SELECT statements. With none given, read them as a shell.",
     NULL, run_sql},
    {"reference", "", 0, 0, "Print every setting and Kafka call, in Markdown.", NULL, run_reference,
     .is_server = true},

    {"demo"},
    {"backup"},
    {"restore"},
    {"topic import"},
    {"erase"},
    {"table describe"},
    {"table history"},
    {"table undrop"},
    {"table optimize"},
    {"table retype"},
    {"table publish"},
    {"table clone"},
    {"pool"},
    {"group"},
    {"user"},
    {"acl"},
    {"volume"},
    {"mount"},
    {"brain"},
};

int main(int argc, char **argv)
{
    return command_main(commands, COUNT_OF(commands), argc, argv);
}
