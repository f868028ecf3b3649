#include "stream/topic_settings.h"

#include "base/memory.h"

#include <stdio.h>

#define NO_SEGMENTS "Accepted for Kafka's tools. It has no effect, as there are no segments."
#define ALWAYS_SYNCED "Accepted for Kafka's tools. Every write is synced before its reply."

static enum status check_table_name(const char *value, struct error *err)
{
    return table_name_parse(value, &(struct table_name){0}, err);
}

static enum status parse_partitioning(const char *value, enum transform *out, struct error *err)
{
    for (*out = TRANSFORM_YEAR; *out <= TRANSFORM_HOUR; ++*out) {
        char expected[32];
        snprintf(expected, sizeof expected, "%s(_ingested)", transform_name(*out));
        if (strcasecmp(value, expected) == 0)
            return OK;
    }
    return error_set(err, ERR_UNSUPPORTED,
                     "only year, month, day or hour of _ingested is supported in this version");
}

static enum status check_partitioning(const char *value, struct error *err)
{
    return parse_partitioning(value, &(enum transform){0}, err);
}

static enum status check_format(const char *value, struct error *err)
{
    if (strcasecmp(value, "avro") == 0 || strcasecmp(value, "protobuf") == 0)
        return error_set(err, ERR_UNSUPPORTED, "is not supported in this version");
    return OK;
}

static const struct setting settings[] = {
    {"retention.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "604800000",
     .help = "How far back consumers can read, counted from each record's arrival; -1 is for "
             "ever. Raising it brings nothing back."},
    {"max.message.bytes", SETTING_RANGE(0, MESSAGE_MAX_BYTES), .initial = "16777216",
     .help = "The largest batch that a producer may send."},
    {"cache.enable", SETTING_BOOLEAN, "true", .help = "Keep the tail in the read cache."},
    {"quota.records.per.second", SETTING_RANGE(1, INT32_MAX),
     .help = "The rate at which each partition accepts records. Faster producers are throttled."},
    {"table.enable", SETTING_BOOLEAN, "false",
     .help = "Keep this topic as a table. Turning it on later converts what the topic holds."},
    {"table.name", .check = check_table_name,
     .help = "`NAMESPACE.TABLE`; by default `default.<topic>`, with `.` and `-` as `_`. One live "
             "topic for each table. It is fixed once the table exists."},
    {"table.format", SETTING_CHOICE, "auto", .choices = "auto|json|text|raw|avro|protobuf",
     .check = check_format,
     .help = "`auto` makes columns of JSON objects, and puts other text in `_text`. `json` puts "
             "all but objects in `_raw`. `text` and `raw` make no columns."},
    {"table.columns.max", SETTING_RANGE(0, 10000), .initial = "1000",
     .help = "The most columns made from values' fields. Further fields go to `_extra`."},
    {"table.partition.by", .initial = "day(_ingested)", .check = check_partitioning,
     .help = "`year`, `month`, `day` or `hour` of `_ingested`. It is fixed once the table exists."},
    {"table.freshness.ms", SETTING_RANGE(0, INT64_MAX), .initial = "10000",
     .help = "Convert once a record has waited this long."},
    {"table.freshness.records", SETTING_RANGE(1, INT64_MAX), .initial = "10000000",
     .help = "Convert once this many records are waiting."},
    {"table.sync.on.read", SETTING_CHOICE, "wait", .choices = "wait|strict|off",
     .help = "Loading the table first converts the tail. After 5 s, `wait` serves what there is "
             "and `strict` answers 503. `off` does not wait."},
    {"table.buffer.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "300000",
     .help = "How long converted records also stay in the log; -1 keeps them there."},
    {"table.retention.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "-1",
     .help = "The age at which rows leave the table; -1 is never."},
    {"table.snapshot.retention.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "86400000",
     .help = "The least reach of time travel; -1 keeps every snapshot."},
    {"table.drop.retention.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "604800000",
     .help = "How long a dropped table can be brought back; -1 is for ever."},

    {"min.insync.replicas", SETTING_RANGE(1, INT32_MAX), .initial = "1", .help = ALWAYS_SYNCED},
    {"flush.messages", SETTING_RANGE(1, INT64_MAX), .initial = "1", .help = ALWAYS_SYNCED},
    {"flush.ms", SETTING_RANGE(0, INT64_MAX), .initial = "0", .help = ALWAYS_SYNCED},
    {"segment.bytes", SETTING_RANGE(14, INT32_MAX), .initial = "1073741824", .help = NO_SEGMENTS},
    {"segment.ms", SETTING_RANGE(1, INT64_MAX), .initial = "604800000", .help = NO_SEGMENTS},

    {"cleanup.policy", .initial = "delete", .reserved = true, .help = "As in Kafka."},
    {"compression.type", .initial = "producer", .reserved = true, .help = "As in Kafka."},
    {"message.timestamp.type", .initial = "CreateTime", .reserved = true, .help = "As in Kafka."},
    {"retention.bytes", .initial = "-1", .reserved = true, .help = "As in Kafka."},
    {"table.schema", .reserved = true, .help = "Declared columns."},
    {"table.mode", .initial = "append", .reserved = true, .help = "One row for each record."},
    {"table.time.column", .initial = "_ingested", .reserved = true,
     .help = "The time that rows are partitioned by."},
    {"table.time.format", .initial = "rfc3339", .reserved = true, .help = "Its spelling."},
};

const struct setting_table topic_settings = {"topic setting", settings, COUNT_OF(settings)};

static const struct setting *named(const char *name)
{
    return setting_named(&topic_settings, name);
}

enum status topic_options_parse(const char *topic, const json_t *given, struct topic_options *out,
                                struct error *err)
{
    *out = (struct topic_options){
        .retention_ms = setting_integer(named("retention.ms"), given),
        .max_message_bytes = setting_integer(named("max.message.bytes"), given),
        .cache_enable = setting_integer(named("cache.enable"), given),
        .table_enable = setting_integer(named("table.enable"), given),
        .table_format = setting_integer(named("table.format"), given),
        .table_columns_max = setting_integer(named("table.columns.max"), given),
        .table_freshness_ms = setting_integer(named("table.freshness.ms"), given),
        .table_freshness_records = setting_integer(named("table.freshness.records"), given),
        .table_sync_on_read = setting_integer(named("table.sync.on.read"), given),
        .table_buffer_ms = setting_integer(named("table.buffer.ms"), given),
        .table_retention_ms = setting_integer(named("table.retention.ms"), given),
        .table_snapshot_retention_ms = setting_integer(named("table.snapshot.retention.ms"), given),
        .table_drop_retention_ms = setting_integer(named("table.drop.retention.ms"), given),
        .table_name = table_name_for_topic(topic),
    };
    if (setting_text(named("quota.records.per.second"), given) != NULL)
        out->quota_records_per_second = setting_integer(named("quota.records.per.second"), given);
    const char *table_name = setting_text(named("table.name"), given);
    if (table_name != NULL)
        TRY(table_name_parse(table_name, &out->table_name, err));
    return parse_partitioning(setting_text(named("table.partition.by"), given),
                              &out->table_partition_by, err);
}
