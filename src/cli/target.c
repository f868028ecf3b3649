#include "cli/target.h"

#include "format/record_batch.h"

/* What a batch of one record adds to it, at most. */
#define BATCH_OVERHEAD_BYTES ((size_t)BATCH_HEADER_BYTES + 16)

enum status target_ensure(struct api *api, const char *name, bool with_table, json_t **out,
                          struct error *err)
{
    enum status status = api_call(api, "GET", API_PATH("topics", name), NULL, out, err);
    if (status == ERR_NOT_FOUND) {
        json_auto_t *body = json_pack("{si s{ss*}}", "partitions", 1, "settings", "table.enable",
                                      with_table ? "true" : NULL);
        json_set_text(body, "name", name);
        status = api_call(api, "POST", API_PATH("topics"), body, out, err);
    }
    if (status == ERR_EXISTS)
        status = api_call(api, "GET", API_PATH("topics", name), NULL, out, err);
    return status;
}

size_t target_record_max_bytes(const json_t *topic)
{
    size_t batch_max = (size_t)json_get_integer(topic, "max_message_bytes");
    return batch_max - MIN(batch_max, BATCH_OVERHEAD_BYTES);
}
