#include "server/config.h"

#include "base/memory.h"
#include "base/settings_file.h"
#include "disk/redundancy.h"
#include "stream/dispatcher.h"
#include "stream/workers.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#define TOPIC_DEFAULTS "topic.defaults."
#define VARIABLE_PREFIX "STREAMLAKE_"

static enum status check_disks(const char *value, struct error *err)
{
    return value[strspn(value, ", ")] ? OK : error_set(err, ERR_INVALID, "it names no disk");
}

static enum status check_redundancy(const char *value, struct error *err)
{
    return redundancy_parse(value, &(struct redundancy){0}, err);
}

static const struct setting settings[] = {
    {"kafka.listen", .initial = "127.0.0.1:9092",
     .help = "Where the Kafka protocol is served. A list gives several listeners. Port 0 picks a "
             "free port, here and below."},
    {"kafka.advertise",
     .help =
         "What clients are told to connect to, one for each listener; by default the listener."},
    {"http.listen", .initial = "127.0.0.1:8181",
     .help = "The console, the Iceberg catalog at `/v1`, the schema registry at `/registry`, the "
             "admin API at `/admin/v1`, `/metrics` and `/health`."},
    {"http.advertise", .help = "As for Kafka."},
    {"s3.listen", .initial = "127.0.0.1:9000",
     .help = "S3, path style. Tables live in the bucket `warehouse`."},
    {"s3.advertise", .help = "As for Kafka."},
    {"nbd.listen", .help = "Where volumes are served over NBD, whose usual port is 10809. By "
                           "default they are not."},
    {"nbd.max.connections", SETTING_RANGE(1, 10000), .initial = "128",
     .help = "Further NBD connections are closed. A busy one takes about 60 MiB."},
    {"s3.governance.bypass", SETTING_BOOLEAN, "false",
     .help = "Whether administrators may set S3's GOVERNANCE retention aside, with the header "
             "`x-amz-bypass-governance-retention`."},
    {"http.allowed.hosts",
     .help = "While authentication is off: further names, separated by commas, under which clients "
             "may reach the HTTP and S3 ports."},
    {"auth.enable", SETTING_BOOLEAN,
     .help =
         "Whether clients must log in. By default they must, unless every listener is loopback."},
    {"auth.admin.secret.file",
     .help = "A file with the secret that the user `admin` is given at each start. Without it, the "
             "first start makes one up and shows it."},
    {"auth.token.lifetime.ms", SETTING_RANGE(1000, 604800000), .initial = "3600000",
     .help = "How long OAuth2 tokens and vended S3 credentials last."},
    {"audit.log.file", .help = "By default `audit.log` in the data dir."},
    {"log.format", SETTING_CHOICE, "text", .choices = "text|json",
     .help = "Of the log on standard error. `json` is one object a line."},
    {"log.level", SETTING_CHOICE, "info", .choices = "info|warn",
     .help = "The least that is logged."},
    {"tls.cert.file",
     .help = "A certificate and its chain, in PEM. With it, every port needs TLS."},
    {"tls.key.file", .help = "Its key, in PEM."},
    {"tls.ca.file",
     .help = "The certificates that other nodes' are checked against; by default the system's."},
    {"pool.hot.disks", .check = check_disks,
     .help = "Folders, separated by commas, or one `s3://BUCKET/PREFIX?endpoint=URL`; by default "
             "`pool` in the data dir. Once the pool exists, this only says where to look for it."},
    {"pool.hot.redundancy", .check = check_redundancy,
     .help = "`replica:N` or `ec:K+M`. By default a replica on each of up to three disks, and "
             "`ec:4+2` from six disks on. Changing it rewrites the data in the background."},
    {"pool.hot.disk.bytes", SETTING_RANGE(0, INT64_MAX), .initial = "0",
     .help = "The most to keep on each disk; 0 is all of it."},
    {"pool.hot.fill.percent", SETTING_RANGE(1, 100), .initial = "80",
     .help = "Past this, the oldest data moves to the cold pool."},
    {"pool.cold.disks", .check = check_disks, .help = "The capacity tier, in the same form."},
    {"pool.cold.redundancy", .check = check_redundancy, .help = "As for the hot pool."},
    {"pool.cold.disk.bytes", SETTING_RANGE(0, INT64_MAX), .initial = "0",
     .help = "As for the hot pool."},
    {"pool.cold.after.ms", SETTING_RANGE(-1, INT64_MAX / 2), .initial = "604800000",
     .help = "The age at which data moves to the cold pool; -1 is never."},
    {"pool.rebuild.delay.ms", SETTING_RANGE(0, INT64_MAX / 2), .initial = "60000",
     .help = "How long a disk may be down before what it holds is rebuilt on the others."},
    {"pool.scrub.interval.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "1209600000",
     .help = "How often every stored byte is read and checked; -1 is never."},
    {"pool.salvage", SETTING_BOOLEAN, "false",
     .help = "Start even if more hot disks are missing than the pool tolerates."},
    {"auto.create.topics.enable", SETTING_BOOLEAN, "true", .help = "As in Kafka."},
    {"num.partitions", SETTING_RANGE(1, TOPIC_PARTITIONS_MAX), .initial = "1",
     .help = "As in Kafka."},
    {"group.initial.rebalance.delay.ms", SETTING_RANGE(0, 300000), .initial = "250",
     .help = "How long a new consumer group waits for each further member."},
    {"socket.request.max.bytes", SETTING_RANGE(1024, 1073741824), .initial = "104857600",
     .help = "A larger Kafka request closes its connection."},
    {"max.connections", SETTING_RANGE(1, 1000000), .initial = "10000",
     .help = "Further Kafka connections are closed. At most half the limit on open files is used."},
    {"max.connections.per.ip", SETTING_RANGE(1, INT32_MAX), .initial = "2147483647",
     .help = "Further Kafka connections from one address are closed."},
    {"connections.max.idle.ms", SETTING_RANGE(1, INT64_MAX), .initial = "600000",
     .help = "A Kafka connection is closed once it has been idle for this long."},
    {"queued.max.request.bytes", SETTING_RANGE(1048576, INT64_MAX), .initial = "536870912",
     .help = "Memory for Kafka requests. As it fills, clients that hold much of it are not read, "
             "and those that have stalled are cut off."},
    {"queued.max.response.bytes", SETTING_RANGE(1048576, INT64_MAX), .initial = "536870912",
     .help = "Memory for Kafka responses. As it fills, fetches shrink and then wait, and clients "
             "that have stalled are cut off."},
    {"transaction.max.timeout.ms", SETTING_RANGE(1, INT32_MAX), .initial = "900000",
     .help = "The longest time-out that a transactional producer may ask for."},
    {"stream.workers", SETTING_RANGE(1, WORKERS_MAX), .initial = "2",
     .help = "Threads that check and append batches. A number that is set while the server runs "
             "is kept, and wins over this one."},
    {"convert.threads", SETTING_RANGE(1, 256), .initial = "2",
     .help = "How many topics can be converted at once."},
    {"brain.enable", SETTING_BOOLEAN, "true",
     .help = "Compact tables and lay them out in the background."},
    {"brain.cpu.percent", SETTING_RANGE(1, 100), .initial = "10",
     .help = "The share of one core that this may take."},
    {"brain.io.bytes.per.second", SETTING_RANGE(1, INT64_MAX / 1024), .initial = "33554432",
     .help = "What its rewrites may read and write together."},
    {"console.sql.concurrency", SETTING_RANGE(0, 256), .initial = "4",
     .help = "How many requests the console's SQL box runs at once. 0 turns it off."},
    {"console.sql.timeout.ms", SETTING_RANGE(100, 3600000), .initial = "60000",
     .help = "How long each may run."},
    {"console.sql.memory.bytes", SETTING_RANGE(134217728, INT64_MAX / 1024),
     .initial = "1073741824", .help = "How much memory each may take."},
    {"cache.bytes", SETTING_RANGE(0, INT64_MAX), .initial = "33554432",
     .help = "Memory for the tails of streams that are being read. Half as much again, and 16 MiB "
             "at least, is used to read ahead."},
    {"replay.cache.bytes", SETTING_RANGE(0, INT64_MAX), .initial = "402653184",
     .help = "Memory for records rebuilt from Parquet. Allow 10 MB for each partition that is "
             "replayed at once."},
    {"plog.size.bytes", SETTING_RANGE(65536, 1073741824), .initial = "134217728",
     .help = "A PLog is sealed once it reaches this size."},

    {"meta.url", .help = "A postgresql:// URL. With it the server is a node of a cluster, and "
                         "pool.hot.disks must be on S3."},
    {"cluster.lease.ms", SETTING_RANGE(500, 60000), .initial = "5000",
     .help = "How long a node may be silent before the others take over its work."},
    {"cluster.group.ms", SETTING_RANGE(0, 1000), .initial = "20",
     .help = "The least time between a node's writes of the log to S3. More means fewer requests, "
             "and later answers."},
    {"cluster.advertise",
     .help = "Where other nodes reach this one's HTTP port, if not at http.advertise."},
};

const struct setting_table server_settings = {"setting", settings, COUNT_OF(settings)};

void config_init(struct config *config)
{
    *config = (struct config){json_object(), json_object(), json_array()};
}

void config_free(struct config *config)
{
    json_decref(config->given);
    json_decref(config->topic_defaults);
    json_decref(config->warnings);
}

/* Takes the prefix off the name of a topic default. */
static const struct setting_table *table_for(struct view *name)
{
    if (!view_starts_with(*name, view_text(TOPIC_DEFAULTS)))
        return &server_settings;
    *name = view_from(*name, strlen(TOPIC_DEFAULTS));
    return &topic_settings;
}

enum status config_set(struct config *config, struct view assignment, struct error *err)
{
    struct view value = assignment;
    struct view name = view_trim(view_split(&value, '='));
    if (value.data == NULL)
        return error_set(err, ERR_INVALID, "'%.*s' is not KEY=VALUE", VIEW_ARGS(assignment));
    const struct setting_table *table = table_for(&name);
    if (table == &topic_settings && view_is(name, "table.name"))
        return error_set(err, ERR_INVALID,
                         "table.name cannot have a default: each topic needs its own");
    return settings_set(table, table == &topic_settings ? config->topic_defaults : config->given,
                        name, value, err);
}

/* Quotes and a trailing comment would otherwise become part of a folder's or a host's name. */
static enum status set_from_line(void *config, struct view line, struct error *err)
{
    struct view value = line;
    view_split(&value, '=');
    for (size_t i = 1; i < value.size; i++)
        if (value.data[i] == '#' && isspace(value.data[i - 1]))
            return error_set(err, ERR_INVALID, "a comment needs a line of its own");
    value = view_trim(value);
    if (value.size > 0 && (value.data[0] == '"' || value.data[0] == '\''))
        return error_set(err, ERR_INVALID, "a value is written without quotes");
    return config_set(config, line, err);
}

enum status config_read_file(struct config *config, const char *path, struct error *err)
{
    return settings_file_read(path, set_from_line, config, err);
}

static void ignore(struct config *config, struct view variable, struct error *why)
{
    error_prefix(why, "%.*s is ignored", VIEW_ARGS(variable));
    json_array_append_new(config->warnings, json_lossy_string(view_text(why->message)));
}

enum status config_read_environment(struct config *config, struct error *err)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        struct view variable = view_split(&(struct view){(uint8_t *)*entry, strlen(*entry)}, '=');
        if (!view_starts_with(variable, view_text(VARIABLE_PREFIX)) ||
            view_is(variable, VARIABLE_PREFIX "SERVER") ||
            view_is(variable, VARIABLE_PREFIX "CREDENTIALS_FILE") ||
            view_is(variable, VARIABLE_PREFIX "CA_FILE"))
            continue;
        OWNED(mem_release) char *assignment = mem_text(*entry + strlen(VARIABLE_PREFIX));
        struct view name = view_of(assignment, variable.size - strlen(VARIABLE_PREFIX));
        for (size_t i = 0; i < name.size; i++)
            assignment[i] = (char)(assignment[i] == '_' ? '.' : tolower(name.data[i]));
        /* Only a warning, because Kubernetes adds variables named for each service. */
        const struct setting_table *table = table_for(&name);
        if (settings_find(table, name, &(const struct setting *){0}, err) != OK)
            ignore(config, variable, err);
        else if (config_set(config, view_text(assignment), err) != OK)
            return error_prefix(err, "%.*s", VIEW_ARGS(variable));
    }
    return OK;
}

const char *config_text(const struct config *config, const char *name)
{
    return setting_text(setting_named(&server_settings, name), config->given);
}

int64_t config_integer(const struct config *config, const char *name)
{
    return setting_integer(setting_named(&server_settings, name), config->given);
}
