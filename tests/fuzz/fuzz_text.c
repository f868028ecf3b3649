/* What people type: settings, addresses, names and SQL. */
#include "base/address.h"
#include "fuzz.h"
#include "server/config.h"
#include "sql/statement.h"
#include "stream/topic_settings.h"

static void seed_table(struct seeds *seeds, const struct setting_table *table)
{
    vec_each(setting, table) {
        OWNED(buf_free) struct buf line = {0};
        buf_printf(&line, "%s=%s", setting->name, setting->initial ? setting->initial : "a.b");
        seed_bytes(seeds, buf_view(&line));
    }
}

/* A line for each setting. */
static void run_topic_settings(struct view input)
{
    json_auto_t *given = json_object();
    struct error err;
    while (input.data != NULL) {
        struct view value = view_split(&input, '\n');
        struct view name = view_split(&value, '=');
        if (settings_set(&topic_settings, given, name, value, &err) != OK)
            return;
    }
    struct topic_options options;
    if (topic_options_parse("topic", given, &options, &err) == OK)
        ASSERT(options.retention_ms >= -1 && options.table_name.name[0] != '\0');
}

static void seed_topic_settings(struct seeds *seeds)
{
    seed_table(seeds, &topic_settings);
}

static void run_server_setting(struct view input)
{
    OWNED(config_free) struct config config = {0};
    config_init(&config);
    struct error err;
    if (config_set(&config, input, &err) == OK)
        ASSERT(config_integer(&config, "num.partitions") >= 1);
}

static void seed_server_settings(struct seeds *seeds)
{
    seed_table(seeds, &server_settings);
    seed_texts(seeds, " topic.defaults.retention.ms = 5 ");
}

static void run_address(struct view input)
{
    struct address address;
    struct error err;
    if (address_parse(input, &address, &err) == OK)
        ASSERT(strstr(address_format(&address).text, address.host) != NULL);
}

static void seed_addresses(struct seeds *seeds)
{
    seed_texts(seeds, "127.0.0.1:9092", "[::1]:0", "localhost:65535");
}

static void run_statements(struct view input)
{
    OWNED(buf_free) struct buf statement = {0};
    for (size_t left = input.size; statement_take(&input, false, &statement); left = input.size)
        ASSERT(input.size < left);
    statement_take(&input, true, &statement);
}

static void seed_statements(struct seeds *seeds)
{
    seed_texts(seeds, "select * from default.t; select ';', \"a;b\" -- c;\n; select 1",
               "select $$;$$, $a$;$a$, E'\\';' /* ; /* ; */ */;");
}

const struct parser text_parsers[] = {
    {run_topic_settings, seed_topic_settings},
    {run_server_setting, seed_server_settings},
    {run_address, seed_addresses},
    {run_statements, seed_statements},
    {0},
};
