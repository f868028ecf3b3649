#include "cli/nodes.h"

enum status run_nodes(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("cluster"), NULL, &reply, err));
    print_objects(call->format, json_object_get(reply, "nodes"),
                  NAMES("id", "state", "steward", "partitions", "kafka", "http"));
    return OK;
}
