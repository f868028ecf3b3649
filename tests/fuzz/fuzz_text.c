/* What people type: settings, addresses, names and SQL. */
#include "base/address.h"
#include "format/text.h"
#include "fuzz.h"
#include "server/config.h"
#include "sql/statement.h"
#include "sql/types.h"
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

/* Each way of reading is tried at each token. */
static void run_tokens(struct view input)
{
    OWNED(arena_free) struct arena arena = {0};
    struct error err;
    struct path path;
    const char *text;
    int64_t number;
    struct parser parser = {input, &arena};
    ASSERT(strlen(parser_until(&(struct parser){input, &arena}, PHRASES("WHEN NOT", ","))) <=
           2 * input.size);
    while (parser_peek(&parser).size > 0) {
        if (parser_path(&(struct parser){parser.rest, &arena}, &path, &err) == OK)
            ASSERT(path.count >= 1 && path.count <= PATH_MAX_PARTS);
        if (parser_string(&(struct parser){parser.rest, &arena}, &text, &err) == OK)
            ASSERT(strlen(text) < parser.rest.size);
        if (parser_integer(&(struct parser){parser.rest, &arena}, 1, 99, &number, &err) == OK)
            ASSERT(number >= 1 && number <= 99);
        size_t left = parser.rest.size;
        parser_next(&parser);
        ASSERT(parser.rest.size < left);
    }
}

static void seed_tokens(struct seeds *seeds)
{
    seed_statements(seeds);
    seed_texts(seeds, "a.\"b\"\"\".`c` = case when (1, [2]) then 'it''s' end when not 42");
}

static json_t *parse_type(struct view text)
{
    OWNED(arena_free) struct arena arena = {0};
    json_t *type = NULL;
    struct error err;
    if (types_parse(&(struct parser){text, &arena}, &(int64_t){0}, &type, &err) == OK)
        return type;
    json_decref(type);
    return NULL;
}

static void run_type(struct view input)
{
    /* A session refuses any other statement before it is parsed. */
    bool is_text = utf8_is_valid(input) && memchr(input.data, 0, input.size) == NULL;
    json_auto_t *type = is_text ? parse_type(input) : NULL;
    if (type == NULL)
        return;
    OWNED(buf_free) struct buf text = {0};
    types_put(type, &text);
    json_auto_t *again = parse_type(buf_view(&text));
    ASSERT(json_equal(type, again));
}

static void seed_types(struct seeds *seeds)
{
    seed_texts(seeds, "decimal(9, 2)", "timestamp with time zone", "map<string, array<int>>",
               "struct(a bigint not null, \"b c\" varchar[] comment 'note')",
               "struct<a: fixed(16), b: map(uuid, double)>");
}

const struct subject text_subjects[] = {
    {run_topic_settings, seed_topic_settings},
    {run_server_setting, seed_server_settings},
    {run_address, seed_addresses},
    {run_statements, seed_statements},
    {run_tokens, seed_tokens},
    {run_type, seed_types},
    {0},
};
