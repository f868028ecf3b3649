/* `table publish`: sends a table's rows to a topic.
 *
 * 1. Records and the place that they reach are committed in one Kafka transaction. The place is the
 *    metadata of a consumer group's offset, so it goes when the topic does.
 * 2. The group and the transactional id are named for the table and the flags that choose records.
 *    So the same command goes on where the last stopped, and fences it if it still runs.
 */
#include "base/clock.h"
#include "base/digest.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/stop.h"
#include "cli/table.h"
#include "cli/target.h"
#include "cli/time_flag.h"
#include "client/kafka.h"
#include "format/text.h"
#include "sql/row_record.h"
#include "sql/types.h"

#include <inttypes.h>
#include <unistd.h>

#define COMMIT_EVERY_MS (SECOND_MS / 2)
#define GIVE_UP_AFTER_MS MINUTE_MS

enum {
    IDLE_US = 200000,
    /* A rate makes up for a stall this long at most, so that no burst follows a longer one. */
    CATCH_UP_US = 100000,
};

struct publishing {
    struct invocation *call;
    struct found found;
    const char *topic_name;
    json_t *topic;
    json_t *table;
    const char *name;
    int64_t range_ms[2];
    json_t *snapshot;
    json_t *after;
    double gap_us; /* between records */
    bool restarts;

    struct session session;
    struct feed feed;
    struct row_encoder encoder;
    struct producer *producer;
    int32_t partitions;
    size_t record_max_bytes;
    struct progress progress;
    double next_us;
    int64_t commit_due_ms;
    int64_t failing_since_ms; /* 0 while it gets on */
    int64_t sent;             /* by every run of this command, like the next */
    int64_t committed;
    int64_t earlier; /* before this run; -1 until it is known */
    struct buf note; /* as it was committed */
};

static void publishing_free(struct publishing *publishing)
{
    progress_stop(&publishing->progress);
    producer_close(&publishing->producer);
    row_encoder_free(&publishing->encoder);
    feed_close(&publishing->feed);
    session_close(&publishing->session);
    buf_free(&publishing->note);
    json_decref(publishing->topic);
    json_decref(publishing->table);
    json_decref(publishing->snapshot);
    json_decref(publishing->after);
    found_free(&publishing->found);
}

static enum status parse_bound(struct invocation *call, const char *flag, int64_t *room,
                               const int64_t **out, struct error *err)
{
    const char *text = flag_value(call, flag);
    *out = text ? room : NULL;
    if (text != NULL && !parse_time(text, room))
        return usage_error(call, err, "--%s must be a date or an RFC 3339 time", flag);
    return OK;
}

static enum status parse_flags(struct publishing *publishing, struct error *err)
{
    struct invocation *call = publishing->call;
    struct feed_options *options = &publishing->feed.options;
    publishing->topic_name = flag_value(call, "to");
    if (publishing->topic_name == NULL || *publishing->topic_name == '\0')
        return usage_error(call, err, "'table publish' needs --to TOPIC");
    options->condition = flag_value(call, "where");
    options->time_column = flag_value(call, "time-column");
    options->follows = flag_value(call, "follow") != NULL;
    options->snapshot = publishing->snapshot = snapshot_choice(flag_value(call, "snapshot"));
    options->after = publishing->after = snapshot_choice(flag_value(call, "after"));
    if (options->follows && options->snapshot != NULL)
        return usage_error(call, err, "--snapshot is where to end, so it cannot go with --follow");
    TRY(parse_bound(call, "since", &publishing->range_ms[0], &options->since_ms, err));
    TRY(parse_bound(call, "until", &publishing->range_ms[1], &options->until_ms, err));
    if (options->time_column != NULL && !options->since_ms && !options->until_ms)
        return usage_error(call, err, "--time-column needs --since or --until");
    const char *text = flag_value(call, "rate");
    double rate = 0;
    if (text != NULL && (text[strspn(text, "0123456789.")] != '\0' ||
                         !double_parse(view_text(text), &rate) || rate < 0.001))
        return usage_error(call, err, "--rate must be a number of records a second");
    publishing->gap_us = text ? 1e6 / rate : 0;
    publishing->restarts = flag_value(call, "restart") != NULL;
    publishing->encoder.key_column = flag_value(call, "key");
    return OK;
}

static const char *name_of(struct publishing *publishing)
{
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, publishing->feed.uuid);
    for (const char *const *flag =
             NAMES("to", "where", "since", "until", "time-column", "snapshot", "after", "key");
         *flag != NULL; flag++)
        buf_put_sized(&text, view_text(flag_value(publishing->call, *flag)));
    OWNED(digester_free) struct digester digester = {0};
    digester_want(&digester, DIGEST_SHA256);
    digester_add(&digester, buf_view(&text));
    return arena_printf(&publishing->found.arena, "streamlake-publish-%s-%.16s",
                        publishing->topic_name,
                        digest_hex(digester_get(&digester, DIGEST_SHA256)).text);
}

static enum status commit(struct publishing *publishing, struct error *err)
{
    json_auto_t *object = json_pack("{sI}", "records", (json_int_t)publishing->sent);
    feed_place_to_json(&publishing->feed.place, object);
    OWNED(buf_free) struct buf note = {0};
    json_to_buf(object, &note);
    if (!view_equal(buf_view(&note), buf_view(&publishing->note))) {
        TRY(producer_commit(publishing->producer, buf_view(&note), err));
        publishing->failing_since_ms = 0;
    }
    publishing->note.size = 0;
    buf_put_view(&publishing->note, buf_view(&note));
    publishing->committed = publishing->sent;
    publishing->restarts = false;
    publishing->commit_due_ms = steady_ms() + COMMIT_EVERY_MS;
    return OK;
}

static enum status await_turn(struct publishing *publishing, struct error *err)
{
    for (;;) {
        double now_us = (double)steady_us();
        if (is_told_to_stop() || now_us >= (double)publishing->commit_due_ms * 1000)
            TRY(commit(publishing, err));
        if (is_told_to_stop())
            return error_set(err, ERR_CONFLICT, "interrupted");
        if (now_us >= publishing->next_us) {
            publishing->next_us =
                MAX(publishing->next_us, now_us - CATCH_UP_US) + publishing->gap_us;
            return OK;
        }
        usleep((useconds_t)MIN(publishing->next_us - now_us, IDLE_US));
    }
}

static enum status send_row(void *context, const struct feed_row *row, struct error *err)
{
    struct publishing *publishing = context;
    struct record record;
    int32_t partition;
    TRY(await_turn(publishing, err));
    TRY(row_encode(&publishing->encoder, row, &record, &partition, err));
    size_t bytes = record.key.size + record.value.size + record.headers.size;
    if (bytes > publishing->record_max_bytes) {
        TRY(commit(publishing, err));
        return error_set(err, ERR_TOO_LARGE,
                         "the next row has %zu bytes; raise the topic's max.message.bytes", bytes);
    }
    /* With no key, records that shared a partition still do, so they keep their order. */
    partition = record.key.data != NULL || partition < 0 ? -1 : partition % publishing->partitions;
    TRY(producer_send_record(publishing->producer, partition, &record, err));
    publishing->sent++;
    publishing->progress.records++;
    publishing->progress.bytes += (int64_t)bytes;
    return OK;
}

static enum status check_key(const struct publishing *publishing, struct error *err)
{
    const char *name = publishing->encoder.key_column;
    const json_t *fields =
        json_object_get(json_object_get(publishing->feed.about, "schema"), "fields");
    if (name == NULL || types_member(fields, name) < json_array_size(fields))
        return OK;
    return error_set(err, ERR_INVALID, "the table has no column %s for --key", name);
}

static void ignore_warning(const char *table, const char *warning)
{
    (void)table;
    (void)warning;
}

/* Whatever can be refused is, before the topic is made. */
static enum status prepare(struct publishing *publishing, struct error *err)
{
    struct api *api = &publishing->call->api;
    struct feed *feed = &publishing->feed;
    TRY(find_named_table(publishing->call, false, &publishing->found, err));
    feed->table = publishing->found.table;
    TRY(api_call(api, "GET", API_PATH("tables", feed->table.space, feed->table.name), NULL,
                 &publishing->table, err));
    if (json_text_is(publishing->table, "topic", publishing->topic_name))
        return error_set(err, ERR_INVALID, "the topic %s fills this very table",
                         publishing->topic_name);
    publishing->session = (struct session){api, ignore_warning};
    TRY(session_open(&publishing->session, err));
    feed->session = &publishing->session;
    feed->uuid = json_get_text(publishing->table, "uuid");
    feed->visit = send_row;
    feed->context = publishing;
    TRY(feed_open(feed, err));
    TRY(check_key(publishing, err));
    publishing->name = name_of(publishing);
    return target_ensure(api, publishing->topic_name, false, &publishing->topic, err);
}

static enum status resume(struct publishing *publishing, struct error *err)
{
    struct api *api = &publishing->call->api;
    json_auto_t *topic = NULL;
    TRY(api_call(api, "GET", API_PATH("topics", publishing->topic_name), NULL, &topic, err));
    if (!json_text_is(topic, "id", json_get_text(publishing->topic, "id")))
        return error_set(err, ERR_NOT_FOUND, "the topic was deleted");
    publishing->partitions = (int32_t)json_get_integer(topic, "partitions");
    publishing->record_max_bytes = target_record_max_bytes(topic);
    TRY(producer_open(api, publishing->topic_name, publishing->name, publishing->record_max_bytes,
                      &publishing->producer, err));
    TRY(producer_resume(publishing->producer, &publishing->note, err));
    json_auto_t *note = publishing->restarts ? NULL : json_from_view(buf_view(&publishing->note));
    publishing->sent = publishing->committed = json_get_integer(note, "records");
    if (publishing->earlier < 0)
        publishing->earlier = publishing->sent;
    TRY(feed_begin(&publishing->feed, note, err));
    return commit(publishing, err); /* which settles where it starts */
}

static enum status attempt(struct publishing *publishing, struct error *err)
{
    TRY(resume(publishing, err));
    for (bool moved = true; moved || publishing->feed.options.follows;) {
        if (!moved)
            usleep(IDLE_US);
        if (is_told_to_stop())
            return error_set(err, ERR_CONFLICT, "interrupted");
        TRY(feed_step(&publishing->feed, &moved, err));
        TRY(commit(publishing, err));
        publishing->failing_since_ms = 0;
    }
    return OK;
}

/* As when the server restarts. DuckDB has only its message to say so. */
static bool may_pass(const struct error *err)
{
    struct view message = view_text(err->message);
    return err->code == ERR_UNAVAILABLE || err->code == ERR_IO ||
           view_starts_with(message, view_text("IO Error")) ||
           view_starts_with(message, view_text("HTTP Error"));
}

static enum status publish(struct publishing *publishing, struct error *err)
{
    bool follows = publishing->feed.options.follows;
    for (; attempt(publishing, err) != OK; sleep(1)) {
        producer_close(&publishing->producer);
        if (is_told_to_stop())
            return follows && err->code == ERR_CONFLICT ? OK : err->code;
        if (!may_pass(err))
            return err->code;
        if (publishing->failing_since_ms == 0) {
            print_problem("warning: %s; trying again", err->message);
            publishing->failing_since_ms = steady_ms();
        }
        if (!follows && steady_ms() - publishing->failing_since_ms > GIVE_UP_AFTER_MS)
            return err->code;
    }
    return OK;
}

enum status run_table_publish(struct invocation *call, struct error *err)
{
    OWNED(publishing_free) struct publishing publishing = {call, .progress.activity = "publishing", .earlier = -1};
    TRY(parse_flags(&publishing, err));
    TRY(prepare(&publishing, err));
    stop_on_signal();
    progress_start(&publishing.progress);
    enum status status = publish(&publishing, err);
    progress_stop(&publishing.progress);
    int64_t earlier = MAX(publishing.earlier, 0);
    int64_t records = publishing.committed - earlier;
    if (status != OK)
        return error_prefix(err, "stopped with %" PRId64 " records published", records);
    json_auto_t *result = json_pack(
        "{ss sI sI so ss}", "topic", publishing.topic_name, "records", (json_int_t)records,
        "earlier_records", (json_int_t)earlier, "snapshot_id",
        publishing.feed.place.from == FEED_EMPTY ? json_null()
                                                 : json_integer(publishing.feed.place.from),
        "group", publishing.name);
    print_members(call->format, result,
                  NAMES("topic", "records", "earlier_records", "snapshot_id", "group"));
    return OK;
}
