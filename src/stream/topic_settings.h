/* The settings of a topic: Kafka's, and those of its table. */
#pragma once

#include "base/settings.h"
#include "format/compression.h"
#include "format/partitioning.h"
#include "format/table_name.h"

#define MESSAGE_MAX_BYTES ((int64_t)64 << 20)

enum table_format {
    TABLE_FORMAT_AUTO,
    TABLE_FORMAT_JSON,
    TABLE_FORMAT_TEXT,
    TABLE_FORMAT_RAW,
    TABLE_FORMAT_AVRO,
    TABLE_FORMAT_PROTOBUF,
};

enum table_mode {
    TABLE_MODE_APPEND,
    TABLE_MODE_UPSERT,
    TABLE_MODE_DEBEZIUM,
};

enum sync_on_read {
    SYNC_WAIT,
    SYNC_STRICT,
    SYNC_OFF,
};

/* What is asked of a producer's batch, and done to it. */
struct intake {
    int64_t max_message_bytes;
    bool needs_keys;
    bool log_append_time;
    int64_t before_max_ms;
    int64_t after_max_ms;
    bool recompress;
    struct compression compression;
};

struct compaction_options {
    int64_t delete_retention_ms;
    int64_t min_lag_ms;
    int64_t max_lag_ms;
    double min_dirty_ratio;
    int64_t segment_ms;
    int64_t segment_bytes;
};

/* The settings that the server acts on, parsed. */
struct topic_options {
    bool compact;
    bool deletes;
    int64_t retention_ms; /* these two are -1 unless it deletes */
    int64_t retention_bytes;
    struct intake intake;
    struct compaction_options compaction;
    bool cache_enable;
    int64_t quota_records_per_second; /* 0 for none */
    int64_t archive_after_ms;         /* -1 for never */
    bool table_enable;
    struct table_name table_name;
    enum table_format table_format;
    enum table_mode table_mode;
    int64_t table_columns_max;
    /* Hashes that tell when what topic_settings_declared gives has changed. The first is 0 by
     * default. */
    uint64_t table_columns;
    uint64_t table_partition_by;
    int64_t table_freshness_ms;
    int64_t table_freshness_records;
    enum sync_on_read table_sync_on_read;
    int64_t table_buffer_ms;
    int64_t table_retention_ms;
    int64_t table_snapshot_retention_ms;
    int64_t table_drop_retention_ms;
};

extern const struct setting_table topic_settings;

MUST_USE enum status topic_options_parse(const char *topic, const json_t *given,
                                         struct topic_options *out, struct error *err);
struct declared;
/* What they say of the table's columns and partitions. Free `out` even on failure. */
MUST_USE enum status topic_settings_declared(const json_t *given, struct declared *out,
                                             struct error *err);
/* Whether these settings, over these defaults, ask for compaction. Either may be NULL. */
bool topic_settings_compact(const json_t *given, const json_t *defaults);
