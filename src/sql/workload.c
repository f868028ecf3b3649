#include "sql/workload.h"

#include "sql/script.h"
#include "sql/sources.h"

enum {
    WARNINGS_MAX = 10,
};

struct gathering {
    struct session *session;
    struct table_ref table;
    json_t *filters;
    size_t queries;
    size_t failures;
};

static void note_filter(void *context, const struct source *source)
{
    struct gathering *gathering = context;
    if (strcmp(source->table.name, gathering->table.name) != 0 ||
        strcmp(source->table.space, gathering->table.space) != 0 || source->pushdown.is_unused)
        return;
    json_array_append(gathering->filters,
                      source->pushdown.filter ? source->pushdown.filter : json_true());
}

static enum status gather_query(void *context, const struct script_query *query, struct error *err)
{
    struct gathering *gathering = context;
    if (++gathering->queries > WORKLOAD_QUERIES_MAX)
        return error_set(err, ERR_TOO_LARGE, "a workload has at most %d queries",
                         WORKLOAD_QUERIES_MAX);
    const char *space = query->space ? query->space : gathering->table.space;
    if (strcmp(space, gathering->session->space) != 0)
        TRY(session_use(gathering->session, space, err));
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf text = {0};
    struct script_table table = {lookup_dotted(&arena, gathering->table.space),
                                 gathering->table.name};
    script_drop_catalog(table, query->text, &arena, &text);
    enum status status =
        session_inspect(gathering->session, buf_view(&text), note_filter, gathering, err);
    struct view scan = view_text(status != OK ? script_only_scan(buf_view(&text), &arena) : "");
    if (scan.size > 0)
        status = session_inspect(gathering->session, scan, note_filter, gathering, err);
    if (status == OK || status == ERR_UNAVAILABLE)
        return status;
    struct view message = view_text(err->message);
    message = view_split(&message, '\n');
    if (gathering->failures++ < WARNINGS_MAX)
        gathering->session->warn(gathering->table.name,
                                 arena_printf(&arena, "the query at line %zu is left out: %.*s",
                                              query->line, VIEW_ARGS(message)));
    return OK;
}

enum status workload_from_sql(struct session *session, struct table_ref table, struct view sql,
                              json_t **filters, struct error *err)
{
    json_auto_t *found = json_array();
    struct gathering gathering = {session, table, found};
    TRY(script_each_query(sql, gather_query, &gathering, err));
    if (gathering.failures > WARNINGS_MAX) {
        OWNED(buf_free) struct buf text = {0};
        buf_printf(&text, "%zu more queries are left out", gathering.failures - WARNINGS_MAX);
        session->warn(table.name, buf_text(&text));
    }
    if (json_array_size(found) == 0)
        return error_set(err, ERR_INVALID, "no query of the workload reads %s", table.name);
    *filters = json_incref(found);
    return OK;
}
