#include "stream/topic_settings.h"

#include "base/memory.h"
#include "format/declared.h"

#include <xxhash.h>

#define NO_SEGMENTS "Accepted for Kafka's tools. It has no effect, as there are no segments."
#define NO_REPLICAS "Accepted for Kafka's tools. It has no effect, as a partition has no followers."
#define NO_TIERS "Accepted for Kafka's tools. As in Kafka, it has no effect without remote storage."
#define ONE_FORMAT "Accepted for Kafka's tools. It has no effect, as all batches are of format 2."
#define UNLIMITED "9223372036854775807"
#define ALWAYS_SYNCED "Accepted for Kafka's tools. Every write is synced before its reply."

static enum status check_table_name(const char *value, struct error *err)
{
    return table_name_parse(value, &(struct table_name){0}, err);
}

static enum status check_partitioning(const char *value, struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    return declared_read_partitioning(&declared, value, err);
}

static enum status check_schema(const char *value, struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    return declared_read_columns(&declared, value, err);
}

static enum status check_time_column(const char *value, struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    return declared_read_time(&declared, value, FORM_USUAL, err);
}

static enum status parse_policy(const char *value, bool *compact, bool *deletes, struct error *err)
{
    *compact = *deletes = false;
    for (struct view rest = view_text(value); rest.data != NULL;) {
        struct view word = view_trim(view_split(&rest, ','));
        if (!view_is(word, "compact") && !view_is(word, "delete"))
            return error_set(err, ERR_INVALID, "must be delete, compact, or both with a comma");
        *(view_is(word, "compact") ? compact : deletes) = true;
    }
    return OK;
}

static enum status check_policy(const char *value, struct error *err)
{
    return parse_policy(value, &(bool){0}, &(bool){0}, err);
}

static enum status check_ratio(const char *value, struct error *err)
{
    char *end;
    double ratio = strtod(value, &end);
    if (end > value && *end == 0 && ratio >= 0 && ratio <= 1)
        return OK;
    return error_set(err, ERR_INVALID, "must be a number from 0 to 1");
}

static const struct setting settings[] = {
    {"cleanup.policy", .initial = "delete", .check = check_policy,
     .help = "`delete` applies retention, `compact` keeps the last record of each key, and "
             "`compact,delete` does both."},
    {"retention.ms", SETTING_RANGE(-1, INT64_MAX), .initial = "604800000",
     .help = "How far back consumers can read, counted from each record's arrival; -1 is for "
             "ever. Raising it brings nothing back."},
    {"retention.bytes", SETTING_RANGE(-1, INT64_MAX), .initial = "-1",
     .help = "How much of each partition consumers can read, in bytes as they were produced; -1 is "
             "all."},
    {"delete.retention.ms", SETTING_RANGE(0, INT64_MAX), .initial = "86400000",
     .help = "How long a tombstone stays after compaction has removed its key's older records."},
    {"min.compaction.lag.ms", SETTING_RANGE(0, INT64_MAX), .initial = "0",
     .help = "Compaction leaves a record alone for this long after its arrival."},
    {"max.compaction.lag.ms", SETTING_RANGE(1, INT64_MAX), .initial = UNLIMITED,
     .help = "Compact once a record has waited this long, whatever the ratio."},
    {"min.cleanable.dirty.ratio", .initial = "0.5", .check = check_ratio,
     .help = "Compact once this part of the log's bytes is new."},
    {"segment.ms", SETTING_RANGE(1, INT64_MAX), .initial = "604800000",
     .help = "Compaction spares the newest records for this long, or for 30 s if that is less."},
    {"segment.bytes", SETTING_RANGE(14, INT32_MAX), .initial = "1073741824",
     .help = "The most bytes that `segment.ms` spares."},
    {"message.timestamp.type", SETTING_CHOICE, "CreateTime", .choices = "CreateTime|LogAppendTime",
     .help = "`LogAppendTime` replaces the producer's timestamps with the server's time."},
    {"message.timestamp.before.max.ms", SETTING_RANGE(0, INT64_MAX), .initial = UNLIMITED,
     .help = "Refuse a producer's timestamp that is further than this in the past."},
    {"message.timestamp.after.max.ms", SETTING_RANGE(0, INT64_MAX), .initial = UNLIMITED,
     .help = "Refuse a producer's timestamp that is further than this in the future."},
    {"message.timestamp.difference.max.ms", SETTING_RANGE(0, INT64_MAX), .initial = UNLIMITED,
     .help = "Stands in for each of those two that is unlimited."},
    /* The codecs come in the order of their numbers. */
    {"compression.type", SETTING_CHOICE, "producer",
     .choices = "uncompressed|gzip|snappy|lz4|zstd|producer",
     .help = "The codec of batches in the log: `uncompressed`, `gzip`, `snappy`, `lz4`, `zstd`, or "
             "that of the `producer`."},
    {"compression.gzip.level", SETTING_RANGE(-1, 9), .initial = "-1",
     .help = "For batches that the server compresses; -1 and 0 are zlib's default."},
    {"compression.lz4.level", SETTING_RANGE(1, 17), .initial = "9",
     .help = "Likewise. Kafka's default, 9, stands for the fast mode."},
    {"compression.zstd.level", SETTING_RANGE(-131072, 22), .initial = "3", .help = "Likewise."},
    {"max.message.bytes", SETTING_RANGE(0, MESSAGE_MAX_BYTES), .initial = "16777216",
     .help = "The largest batch that a producer may send."},
    {"cache.enable", SETTING_BOOLEAN, "true", .help = "Keep the tail in the read cache."},
    {"quota.records.per.second", SETTING_RANGE(1, INT32_MAX),
     .help = "The rate at which each partition accepts records. Faster producers are throttled."},
    {"archive.after.ms", SETTING_RANGE(-1, INT64_MAX / 2), .initial = "-1",
     .help = "The age at which records move from the log into Parquet on the cold pool, where "
             "consumers still read them; -1 is never. A topic that has a table or is compacted is "
             "not archived."},
    {"table.enable", SETTING_BOOLEAN, "false",
     .help = "Keep this topic as a table. Turning it on later converts what the topic holds."},
    {"table.name", .check = check_table_name,
     .help = "`NAMESPACE.TABLE`; by default `default.<topic>`, with `.` and `-` as `_`. One live "
             "topic for each table. It is fixed once the table exists."},
    {"table.format", SETTING_CHOICE, "auto", .choices = "auto|json|text|raw|avro|protobuf",
     .help = "`auto` makes columns of JSON objects and of records in the schema registry's wire "
             "format, and puts other text in `_text`. `json`, `avro` and `protobuf` put all else "
             "in `_raw`. `text` and `raw` make no columns."},
    {"table.mode", SETTING_CHOICE, "append", .choices = "append|upsert|debezium",
     .help = "`upsert` keeps one row for each partition and key, and a tombstone deletes it. "
             "`debezium` does so with the rows of Debezium's change events."},
    {"table.columns.max", SETTING_RANGE(0, 10000), .initial = "1000",
     .help = "The most columns made from values' fields. Further fields go to `_extra`."},
    {"table.schema", .check = check_schema,
     .help = "Declared columns, as in `price decimal(9,2), labels map<string,string>, body json`. "
             "Others are still inferred."},
    {"table.time.column", .initial = "_ingested", .check = check_time_column,
     .help = "The time that rows are partitioned and expired by."},
    /* In the order of enum json_form. */
    {"table.time.format", SETTING_CHOICE, "rfc3339",
     .choices = "rfc3339|epoch_s|epoch_ms|epoch_us|epoch_ns",
     .help = "How records spell that time: `rfc3339`, `epoch_s`, `epoch_ms`, `epoch_us` or "
             "`epoch_ns`."},
    {"table.partition.by", .initial = "day(_ingested)", .check = check_partitioning,
     .help = "Iceberg's transforms, as in `hour(ts), province, bucket(16, user)`, or `none`. By "
             "default, the day of `table.time.column`. Once the table exists, change it with "
             "`ALTER TABLE`."},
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
    {"segment.index.bytes", SETTING_RANGE(4, INT32_MAX), .initial = "10485760",
     .help = NO_SEGMENTS},
    {"segment.jitter.ms", SETTING_RANGE(0, INT64_MAX), .initial = "0", .help = NO_SEGMENTS},
    {"index.interval.bytes", SETTING_RANGE(0, INT32_MAX), .initial = "4096", .help = NO_SEGMENTS},
    {"file.delete.delay.ms", SETTING_RANGE(0, INT64_MAX), .initial = "60000", .help = NO_SEGMENTS},
    {"preallocate", SETTING_BOOLEAN, "false", .help = NO_SEGMENTS},
    {"unclean.leader.election.enable", SETTING_BOOLEAN, "false", .help = NO_REPLICAS},
    {"message.format.version", .initial = "3.0-IV1", .help = ONE_FORMAT},
    {"message.downconversion.enable", SETTING_BOOLEAN, "true", .help = ONE_FORMAT},
    {"local.retention.ms", SETTING_RANGE(-2, INT64_MAX), .initial = "-2", .help = NO_TIERS},
    {"local.retention.bytes", SETTING_RANGE(-2, INT64_MAX), .initial = "-2", .help = NO_TIERS},
    {"remote.log.copy.disable", SETTING_BOOLEAN, "false", .help = NO_TIERS},
    {"remote.log.delete.on.disable", SETTING_BOOLEAN, "false", .help = NO_TIERS},

    {"remote.storage.enable", SETTING_BOOLEAN, "false", .reserved = true,
     .help = "Kafka's tiered storage. See `table.enable` instead."},
    {"leader.replication.throttled.replicas", .initial = "", .reserved = true,
     .help = "A partition has no followers."},
    {"follower.replication.throttled.replicas", .initial = "", .reserved = true,
     .help = "Likewise."},
};

const struct setting_table topic_settings = {"topic setting", settings, COUNT_OF(settings)};

static const struct setting *named(const char *name)
{
    return setting_named(&topic_settings, name);
}

static int64_t number(const char *name, const json_t *given)
{
    return setting_integer(named(name), given);
}

bool topic_settings_compact(const json_t *given, const json_t *defaults)
{
    const char *policy = json_get_text(given, "cleanup.policy");
    return strstr(policy ? policy : setting_text(named("cleanup.policy"), defaults), "compact");
}

static int64_t time_limit(const char *name, const json_t *given)
{
    int64_t limit = number(name, given);
    return limit < INT64_MAX ? limit : number("message.timestamp.difference.max.ms", given);
}

static struct intake parse_intake(const json_t *given, bool compact)
{
    int64_t codec = number("compression.type", given);
    int64_t lz4_level = number("compression.lz4.level", given);
    int64_t level = codec == CODEC_GZIP                    ? number("compression.gzip.level", given)
                    : codec == CODEC_ZSTD                  ? number("compression.zstd.level", given)
                    : codec == CODEC_LZ4 && lz4_level != 9 ? lz4_level
                                                           : 0;
    return (struct intake){
        .max_message_bytes = number("max.message.bytes", given),
        .needs_keys = compact,
        .log_append_time = number("message.timestamp.type", given),
        .before_max_ms = time_limit("message.timestamp.before.max.ms", given),
        .after_max_ms = time_limit("message.timestamp.after.max.ms", given),
        .recompress = codec <= CODEC_ZSTD,
        .compression = {(enum codec)codec, (int)level},
    };
}

static enum status parse_log_options(const json_t *given, struct topic_options *out,
                                     struct error *err)
{
    TRY(parse_policy(setting_text(named("cleanup.policy"), given), &out->compact, &out->deletes,
                     err));
    out->retention_ms = out->deletes ? number("retention.ms", given) : -1;
    out->retention_bytes = out->deletes ? number("retention.bytes", given) : -1;
    out->intake = parse_intake(given, out->compact);
    out->compaction = (struct compaction_options){
        .delete_retention_ms = number("delete.retention.ms", given),
        .min_lag_ms = number("min.compaction.lag.ms", given),
        .max_lag_ms = number("max.compaction.lag.ms", given),
        .min_dirty_ratio = strtod(setting_text(named("min.cleanable.dirty.ratio"), given), NULL),
        .segment_ms = number("segment.ms", given),
        .segment_bytes = number("segment.bytes", given),
    };
    if (out->compaction.min_lag_ms > out->compaction.max_lag_ms)
        return error_set(err, ERR_INVALID, "min.compaction.lag.ms is above max.compaction.lag.ms");
    return OK;
}

enum status topic_settings_declared(const json_t *given, struct declared *out, struct error *err)
{
    TRY(declared_read_columns(out, json_get_text(given, "table.schema"), err));
    TRY(declared_read_time(out, setting_text(named("table.time.column"), given),
                           number("table.time.format", given), err));
    TRY(declared_read_partitioning(out, json_get_text(given, "table.partition.by"), err));
    return declared_check(out, err);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed + 1) : seed;
}

static enum status parse_declarations(const json_t *given, struct topic_options *out,
                                      struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    TRY(topic_settings_declared(given, &declared, err));
    for (const char *const *name =
             PHRASES("table.schema", "table.time.column", "table.time.format");
         *name != NULL; name++)
        out->table_columns = hash_text(json_get_text(given, *name), out->table_columns);
    OWNED(buf_free) struct buf partitioning = {0};
    declared_put_partitioning(&declared, &partitioning);
    out->table_partition_by = hash_text(buf_text(&partitioning), 0);
    return OK;
}

enum status topic_options_parse(const char *topic, const json_t *given, struct topic_options *out,
                                struct error *err)
{
    *out = (struct topic_options){
        .cache_enable = setting_integer(named("cache.enable"), given),
        .archive_after_ms = number("archive.after.ms", given),
        .table_enable = setting_integer(named("table.enable"), given),
        .table_format = setting_integer(named("table.format"), given),
        .table_mode = setting_integer(named("table.mode"), given),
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
    TRY(parse_log_options(given, out, err));
    const char *table_name = setting_text(named("table.name"), given);
    if (table_name != NULL)
        TRY(table_name_parse(table_name, &out->table_name, err));
    return parse_declarations(given, out, err);
}
