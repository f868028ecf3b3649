/* `topic import`: runs an import once, or until it is told to stop. */
#include "client/import/import.h"

#include "base/clock.h"
#include "base/settings_file.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/stop.h"

#include <unistd.h>

#define ROUND_MS SECOND_MS

static const char *const columns[] = {"topic", "partitions", "copied", "groups", "behind", NULL};

struct source_options {
    struct arena arena;
    VEC(struct client_option) list;
};

static void source_options_free(struct source_options *options)
{
    arena_free(&options->arena);
    vec_free(&options->list);
}

static enum status add_option(void *context, struct view line, struct error *err)
{
    struct source_options *options = context;
    struct view name = view_trim(view_split(&line, '='));
    if (line.data == NULL)
        return error_set(err, ERR_INVALID, "expected KEY=VALUE");
    vec_push(&options->list, (struct client_option){arena_text(&options->arena, name),
                                                    arena_text(&options->arena, view_trim(line))});
    return OK;
}

static void warn(const char *sentence)
{
    print_problem("warning: %s", sentence);
}

/* Either side may restart meanwhile. The last round begins after the signal, so it misses nothing
 * that was written before. */
static enum status follow(const struct import_plan *plan, struct import **import, struct error *err)
{
    for (;;) {
        bool is_last = is_told_to_stop();
        enum status status = *import ? OK : import_open(plan, import, err);
        if (status == OK)
            status = import_round(*import, is_last ? 0 : ROUND_MS, err);
        if (is_last || (status != OK && status != ERR_UNAVAILABLE))
            return status;
        if (status != OK) {
            print_problem("warning: %s; trying again", err->message);
            import_close(import);
            sleep(1);
        }
    }
}

static enum status parse_codec(struct invocation *call, enum codec *out, struct error *err)
{
    static const char *const names[] = {"none", "gzip", "snappy", "lz4", "zstd"};
    const char *name = flag_value(call, "compression");
    for (*out = CODEC_NONE; *out <= CODEC_ZSTD; ++*out)
        if (name == NULL || strcmp(name, names[*out]) == 0)
            return OK;
    return usage_error(call, err, "--compression must be none, gzip, snappy, lz4 or zstd");
}

enum status run_topic_import(struct invocation *call, struct error *err)
{
    const char *source = flag_value(call, "from");
    const char *file = flag_value(call, "source-config");
    bool follows = flag_value(call, "follow") != NULL;
    if (source == NULL || *source == '\0')
        return usage_error(call, err, "'topic import' needs --from BROKERS");
    OWNED(source_options_free) struct source_options options = {0};
    if (file != NULL)
        TRY(settings_file_read(file, add_option, &options, err));
    vec_push(&options.list, (struct client_option){0});

    OWNED(progress_stop) struct progress progress = {.activity = "importing"};
    json_auto_t *copied = json_object();
    struct import_plan plan = {
        .source = source,
        .source_options = options.list.items,
        .api = &call->api,
        .topics = call->arguments.items,
        .topic_count = call->arguments.count,
        .warn = warn,
        .copied = copied,
        .records = &progress.records,
        .bytes = &progress.bytes,
    };
    TRY(parse_codec(call, &plan.codec, err));
    OWNED(import_close) struct import *import = NULL;
    if (follows)
        stop_on_signal();
    progress_start(&progress);
    TRY(import_open(&plan, &import, err));
    TRY(import_round(import, 0, err));
    if (follows)
        TRY(follow(&plan, &import, err));
    json_auto_t *report = json_array();
    TRY(import_report(import, report, err));
    progress_stop(&progress);
    print_objects(call->format, report, columns);
    return OK;
}
