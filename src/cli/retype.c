/* table retype TABLE COLUMN [TYPE] */
#include "cli/commands.h"
#include "cli/table.h"

enum status run_table_retype(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    json_auto_t *body = json_object();
    json_auto_t *reply = NULL;
    json_set_text(body, "column", call->arguments.items[1]);
    if (call->arguments.count > 2)
        json_set_text(body, "type", call->arguments.items[2]);
    TRY(find_named_table(call, false, &found, err));
    TRY(work_on_table(call, found.table, "retype", "retyping", body, &reply, err));
    print_members(call->format, reply,
                  NAMES("column", "type", "folded", "files_rewritten", "warnings"));
    return OK;
}
