/* table retype TABLE COLUMN [TYPE] */
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/table.h"

enum status run_table_retype(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    OWNED(progress_stop) struct progress progress = {.activity = "retyping"};
    json_auto_t *body = json_object();
    json_auto_t *reply = NULL;
    json_set_text(body, "column", call->arguments.items[1]);
    if (call->arguments.count > 2)
        json_set_text(body, "type", call->arguments.items[2]);
    TRY(find_named_table(call, false, &found, err));
    progress_start(&progress);
    TRY(api_send(&call->api,
                 &(struct api_request){
                     "POST", API_PATH("tables", found.table.space, found.table.name, "retype"),
                     .body = body, .is_slow = true},
                 &reply, err));
    progress_stop(&progress);
    print_members(call->format, reply,
                  NAMES("column", "type", "folded", "files_rewritten", "warnings"));
    return OK;
}
