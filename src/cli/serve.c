/* `serve`, and `reference`, which prints the tables that the server runs on. */
#include "access/kafka/server.h"
#include "base/metrics.h"
#include "cli/commands.h"
#include "server/server.h"
#include "stream/topic_settings.h"

#include <stdio.h>

enum status run_serve(struct invocation *call, struct error *err)
{
    OWNED(config_free) struct config config;
    config_init(&config);
    const char *file = flag_value(call, "config");
    if (file != NULL)
        TRY(config_read_file(&config, file, err));
    TRY(config_read_environment(&config, err));
    vec_each(flag, &call->flags) {
        call->misused = strcmp(flag->name, "set") == 0 &&
                        config_set(&config, view_text(flag->value), err) != OK;
        if (call->misused)
            return err->code;
    }
    const char *data_dir = flag_value(call, "data-dir");
    if (data_dir != NULL && data_dir[0] == 0)
        return usage_error(call, err, "--data-dir needs a folder");
    return server_run(data_dir ? data_dir : "data", &config, err);
}

enum status run_reference(struct invocation *call, struct error *err)
{
    (void)call, (void)err;
    OWNED(buf_free) struct buf page = {0};
    buf_put_text(
        &page,
        "# Reference\n\nThis page is the output of `streamlake reference`.\n\n"
        "## Server settings\n\nThey come from `--config FILE`, then from variables such as "
        "`STREAMLAKE_KAFKA_LISTEN`, then from `--set`.\n`topic.defaults.<setting>` gives a "
        "topic setting to new topics; `table.*` defaults skip names that start with `_`.\n\n");
    settings_describe(&server_settings, &page);
    buf_put_text(&page,
                 "\n## Topic settings\n\nSet them with `streamlake topic create` and `alter`, or "
                 "with Kafka's admin calls. Any other name is refused.\n\n");
    settings_describe(&topic_settings, &page);
    buf_put_text(&page, "\n## Kafka calls\n\nProduce 0 to 2 are listed for librdkafka's sake, and "
                        "refused, as in Kafka 4.\n\n");
    kafka_describe_apis(&page);
    buf_put_text(&page, "\n## Metrics\n\n[Monitoring](monitoring.md) says how to read them.\n");
    metrics_describe(&page);
    fputs(buf_text(&page), stdout);
    return OK;
}
