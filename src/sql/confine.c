#include "sql/confine.h"

#include "base/memory.h"
#include "format/parser.h"

#include <ctype.h>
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

/* DuckDB may take a dollar sign for part of the name before it, or of a parameter such as $1, and
 * takes some characters beyond ASCII for spaces. */
static bool is_doubtful_dollar(struct view token, uint8_t before)
{
    if (token.data[0] != '$')
        return false;
    struct view rest = view_from(token, 1);
    struct view tag = view_split(&rest, '$');
    bool is_doubtful = isalnum(before) || before == '_' || before == '$' || before > 127;
    for (size_t i = 0; i < tag.size; i++)
        is_doubtful |= tag.data[i] > 127 || isdigit(tag.data[0]);
    return is_doubtful;
}

/* We cut a statement into pieces, and what is run joins them otherwise than what is checked. That
 * is safe only where DuckDB starts and ends each string where we do. */
static enum status check_quoting(struct view statement, struct error *err)
{
    bool has_escaped_quote = memmem(statement.data, statement.size, "\\'", 2) != NULL;
    uint8_t before = ' ';
    for (struct view rest = statement; rest.size > 0;) {
        struct view token = view_of(rest.data, token_size(rest));
        bool takes_escapes =
            (token.data[0] == '\'' && tolower(before) == 'e') ||
            (token.size > 1 && tolower(token.data[0]) == 'e' && token.data[1] == '\'');
        if (takes_escapes && has_escaped_quote)
            return error_set(err, ERR_UNSUPPORTED,
                             "the console takes no statement with both an E'' string and \\'; "
                             "write a quote as '' and a backslash as chr(92)");
        if (is_doubtful_dollar(token, before))
            return error_set(err, ERR_UNSUPPORTED,
                             "in the console, a name with $ in it needs double quotes, and $$ or "
                             "$tag$ needs a space before it");
        before = token.data[token.size - 1];
        rest = view_from(rest, token.size);
    }
    return OK;
}

enum status confine_check_text(struct view statement, struct error *err)
{
    TRY(check_quoting(statement, err));
    /* Should a second statement slip in even so, the only kind that DuckDB would not refuse by
     * itself makes a secret, which may name another host. */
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
