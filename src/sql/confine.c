#include "sql/confine.h"

#include "base/memory.h"
#include "format/parser.h"

#include <inttypes.h>
#include <unistd.h>

#define MEMORY_PER_THREAD_BYTES ((int64_t)(128 * MIB))

enum status confine_session(struct session *session, const json_t *folders, int64_t memory_bytes,
                            struct error *err)
{
    session->is_confined = session->has_memory_limit = true;
    int64_t threads = MIN(memory_bytes / MEMORY_PER_THREAD_BYTES, sysconf(_SC_NPROCESSORS_ONLN));
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql,
               "SET memory_limit = '%" PRId64 "B'; SET threads = %" PRId64 "; "
               "SET temp_directory = ''; SET allowed_directories = [",
               memory_bytes, MAX(threads, 1));
    size_t i;
    const json_t *folder;
    json_array_foreach(folders, i, folder) {
        buf_put_text(&sql, i > 0 ? ", " : "");
        sql_put_string(&sql, json_view(folder));
    }
    /* Planning turns optimizers off and on again. */
    buf_put_text(&sql, "]; SET enable_external_access = false; "
                       "SET disabled_filesystems = 'LocalFileSystem'; "
                       "SET allowed_configs = ['disabled_optimizers']; "
                       "SET lock_configuration = true");
    return duckdb_run(session->db, buf_text(&sql), NULL, err);
}

/* Were DuckDB to end a statement where we see a string, a second one could slip in. The only kind
 * that it would not then refuse by itself makes a secret, which may name another host. */
enum status confine_check_text(struct view statement, struct error *err)
{
    OWNED(mem_release) char *text = view_to_text(statement);
    const char *semicolon = strchr(text, ';');
    if (semicolon != NULL && strcasestr(semicolon, "secret") != NULL)
        return error_set(err, ERR_UNSUPPORTED,
                         "the console takes no statement with a semicolon in it and then the word "
                         "'secret'; write chr(59) for the semicolon");
    if (parser_sees(&(struct parser){statement}, PHRASES("COPY", "SET", "RESET")))
        return error_set(err, ERR_UNSUPPORTED,
                         "COPY, SET and RESET are not allowed in the console; use streamlake sql");
    return OK;
}

static bool only_computes(const char *function)
{
    static const char *const names[] = {"generate_series", "json_each",  "json_tree", "range",
                                        "repeat",          "repeat_row", "unnest"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(function, names[i]) == 0)
            return true;
    return false;
}

/* Others read files, change settings such as where to write a profile, or take SQL as a string. */
static void note_forbidden(void *context, const json_t *node)
{
    const char **forbidden = (const char **)context;
    const char *name = json_get_text(node, "function_name");
    if (name != NULL && strcasecmp(name, "json_serialize_plan") == 0)
        *forbidden = name;
    /* DuckDB takes a table's name for a path, and lets ".." lead out of an allowed folder. */
    for (const char *const *key = PHRASES("catalog_name", "schema_name", "table_name"); *key; key++)
        if (view_starts_with(view_text(json_get_text(node, *key)), view_text("s3:")))
            *forbidden = "a path on S3";
    if (!json_text_is(node, "type", "TABLE_FUNCTION"))
        return;
    name = json_get_text(json_object_get(node, "function"), "function_name");
    if (name == NULL || !only_computes(name))
        *forbidden = name ? name : "that function";
}

enum status confine_check_tree(const json_t *tree, struct error *err)
{
    const char *forbidden = NULL;
    json_each_object(tree, note_forbidden, (void *)&forbidden);
    if (forbidden == NULL)
        return OK;
    return error_set(err, ERR_UNSUPPORTED,
                     "%.100s is not allowed in the console, which reads only tables; use "
                     "streamlake sql",
                     forbidden);
}
