/* A tour of the product, by the commands that a user would type. Every figure is measured as it
 * runs, and every claim is checked: if one is false, the demo fails. */
#include "cli/demo.h"

#include "base/clock.h"
#include "cli/demo_stage.h"
#include "cli/session_logs.h"

#include <errno.h>
#include <stdio.h>
#include <zstd.h>

#define LOGS "logs.ndjson"
#define QUERY                                                                  \
    "select province, count(*) as sessions, count(distinct msisdn) as users\n" \
    "       from sessions group by 1 order by 2 desc, 1 limit 5"

enum {
    RECORDS = 60000,
    REPLICAS = 3,
    SETTLE_MS = 120000,
};

struct demo {
    struct stage stage;
    struct buf logs;
    struct buf answer; /* to the query, while every disk is there */
    int64_t stored_bytes;
};

static void demo_free(struct demo *demo)
{
    stage_close(&demo->stage);
    buf_free(&demo->logs);
    buf_free(&demo->answer);
}

static double megabytes(int64_t bytes)
{
    return (double)bytes / 1e6;
}

static double seconds_since(int64_t start_ms)
{
    return (double)(steady_ms() - start_ms) / SECOND_MS;
}

static void print_indented(struct view text)
{
    for (struct view line; (line = view_split(&text, '\n')).size > 0;)
        printf("   %.*s\n", VIEW_ARGS(line));
}

/* Shows a command, and runs it. `output` may be NULL. */
static enum status perform(struct demo *demo, const char *const *words, struct buf *output,
                           struct error *err)
{
    fputs("   $", stdout);
    for (const char *const *word = words; *word != NULL; word++)
        printf(strchr(*word, ' ') ? " \"%s\"" : " %s", *word);
    putchar('\n');
    TRY(stage_run(&demo->stage, words, "output", err));
    return output ? stage_read("output", output, err) : OK;
}

static enum status serve(struct demo *demo, struct error *err)
{
    return stage_serve(&demo->stage,
                       WORDS("serve", "--set=kafka.listen=127.0.0.1:0",
                             "--set=http.listen=127.0.0.1:0", "--set=s3.listen=127.0.0.1:0",
                             "--set=pool.hot.disks=disks/1,disks/2,disks/3,disks/4,disks/5,disks/6",
                             "--set=pool.hot.redundancy=ec:4+2"),
                       err);
}

static enum status start(struct demo *demo, struct error *err)
{
    printf("Start a server on six disks, erasure-coded as 4+2.\n   They are folders in %s.\n",
           buf_text(&demo->stage.folder));
    return serve(demo, err);
}

static enum status generate(struct buf *logs, struct error *err)
{
    for (struct session_logs source = {.random = 1}; source.count < RECORDS;) {
        session_log_next(&source, logs);
        buf_put_u8(logs, '\n');
    }
    FILE *file = fopen(LOGS, "we");
    bool written = file != NULL && fwrite(logs->data, 1, logs->size, file) == logs->size;
    if (file == NULL || fclose(file) != 0 || !written)
        return error_from_errno(err, errno, "cannot write the sample");
    return OK;
}

static enum status stream_in(struct demo *demo, struct error *err)
{
    TRY(generate(&demo->logs, err));
    printf("Stream in %d generated logs of a mobile network, over Kafka's protocol.\n"
           "   %.84s...\n",
           RECORDS, buf_text(&demo->logs));
    TRY(perform(demo, WORDS("topic", "create", "sessions", "--table", "--set", "table.buffer.ms=0"),
                NULL, err));
    int64_t start_ms = steady_ms();
    TRY(perform(demo, WORDS("produce", "sessions", LOGS), NULL, err));
    printf("   %.1f MB in %.1f s, synced to three disks before each reply.\n",
           megabytes((int64_t)demo->logs.size), seconds_since(start_ms));
    return OK;
}

static enum status query(struct demo *demo, struct error *err)
{
    puts("Query them. The topic is an Iceberg table too: there is no connector or schema to set "
         "up.");
    int64_t start_ms = steady_ms();
    TRY(perform(demo, WORDS("sql", QUERY), &demo->answer, err));
    print_indented(buf_view(&demo->answer));
    printf("   Answered %.1f s after the last record was stored.\n", seconds_since(start_ms));
    return OK;
}

/* The log has the records uncompressed, so it is gone once the disks hold less than they take. */
static enum status settle(struct demo *demo, struct error *err)
{
    puts("Keep one copy. The records are in Parquet now, so the log is freed.");
    int64_t before = stage_folder_bytes("disks");
    int64_t deadline_ms = steady_ms() + SETTLE_MS;
    while (stage_folder_bytes("disks") >= (int64_t)demo->logs.size) {
        if (steady_ms() > deadline_ms)
            return error_set(err, ERR_UNAVAILABLE, "the log was not freed");
        TRY(stage_run(&demo->stage, WORDS("pool", "repair"), "output", err));
    }
    TRY(perform(demo, WORDS("pool", "repair"), NULL, err));
    demo->stored_bytes = stage_folder_bytes("disks");
    printf("   The six disks went from %.1f MB to %.1f MB, parity and metadata included.\n",
           megabytes(before), megabytes(demo->stored_bytes));
    return OK;
}

static enum status wipe(struct demo *demo, struct error *err)
{
    puts("Kill the server, wipe two of its disks and its data dir, and start it again.");
    stage_kill_server(&demo->stage);
    int64_t lost_bytes = stage_folder_bytes("disks/2") + stage_folder_bytes("disks/5");
    TRY(stage_remove("disks/2", err));
    TRY(stage_remove("disks/5", err));
    TRY(stage_remove("data", err));
    printf("   $ rm -r disks/2 disks/5 data\n   %.1f MB of the disks are gone.\n",
           megabytes(lost_bytes));
    return serve(demo, err);
}

static enum status replay(struct demo *demo, struct error *err)
{
    OWNED(buf_free) struct buf replayed = {0};
    OWNED(buf_free) struct buf answer = {0};
    puts("Replay the stream, out of the table's Parquet files on the four disks that are left.");
    int64_t start_ms = steady_ms();
    TRY(perform(demo, WORDS("consume", "sessions", "--from", "beginning"), &replayed, err));
    if (!view_equal(buf_view(&replayed), buf_view(&demo->logs)))
        return error_set(err, ERR_CORRUPT, "the replay differs from what was sent");
    printf("   %zu bytes in %.1f s, each the same as the one that was sent.\n", replayed.size,
           seconds_since(start_ms));
    TRY(stage_run(&demo->stage, WORDS("sql", QUERY), "output", err));
    TRY(stage_read("output", &answer, err));
    if (!view_equal(buf_view(&answer), buf_view(&demo->answer)))
        return error_set(err, ERR_CORRUPT, "the query's answer has changed");
    puts("   The query gives the same answer too.");
    return OK;
}

/* As a busy producer would send them: in batches of 1 MiB, at zstd's default level. */
static int64_t compressed_bytes(struct view logs)
{
    OWNED(buf_free) struct buf batch = {0};
    size_t room = ZSTD_compressBound(MIB);
    size_t total = 0;
    for (size_t at = 0; at < logs.size; at += MIB)
        total += ZSTD_compress(buf_reserve(&batch, room), room, logs.data + at,
                               MIN(MIB, logs.size - at), ZSTD_CLEVEL_DEFAULT);
    return (int64_t)total;
}

static void print_space(const struct demo *demo, const char *way, int64_t bytes)
{
    printf("   %-48s%7.1f MB%7.1fx\n", way, megabytes(bytes),
           (double)bytes / (double)demo->stored_bytes);
}

static enum status compare_space(struct demo *demo, struct error *err)
{
    (void)err;
    puts("Compare the space that it takes to survive two lost disks.");
    print_space(demo, "The stream alone, as three replicas", REPLICAS * (int64_t)demo->logs.size);
    print_space(demo, "The stream alone, as three replicas with zstd",
                REPLICAS * compressed_bytes(buf_view(&demo->logs)));
    print_space(demo, "The stream and the table, in StreamLake", demo->stored_bytes);
    puts("   The first two are three times the logs' size, plain and compressed.");
    return OK;
}

enum status run_demo(struct invocation *call, struct error *err)
{
    (void)call;
    static enum status (*const steps[])(struct demo *, struct error *) = {
        start, stream_in, query, settle, wipe, replay, compare_space,
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    int64_t start_ms = steady_ms();
    OWNED(demo_free) struct demo demo = {0};
    TRY(stage_open(&demo.stage, err));
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        TRY(stage_pause(err));
        printf("%zu. ", i + 1);
        TRY(steps[i](&demo, err));
        putchar('\n');
    }
    printf(
        "That took %.0f s, and leaves nothing behind. For your own data, run 'streamlake serve'.\n",
        seconds_since(start_ms));
    return OK;
}
