#include "sql/job.h"

#include <errno.h>
#include <unistd.h>

json_t *job_keep(struct job *job, json_t *json)
{
    json_array_append_new(job->kept, json);
    return json;
}

const char *job_name(struct job *job, const char *name)
{
    OWNED(buf_free) struct buf text = {0};
    sql_put_name(&text, name);
    return arena_text(&job->arena, buf_view(&text));
}

const char *job_string(struct job *job, const char *text)
{
    OWNED(buf_free) struct buf literal = {0};
    sql_put_string(&literal, view_text(text));
    return arena_text(&job->arena, buf_view(&literal));
}

enum status job_execute(struct job *job, const char *sql, struct error *err)
{
    return duckdb_run(job->session->db, sql, NULL, err);
}

enum status job_get_json(struct job *job, const char *sql, json_t **out, struct error *err)
{
    OWNED(buf_free) struct buf text = {0};
    TRY(duckdb_get_text(job->session->db, sql, &text, err));
    *out = job_keep(job, json_from_view(buf_view(&text)));
    return OK;
}

enum status job_send(struct job *job, const struct api_request *request, json_t **reply,
                     struct error *err)
{
    TRY(api_send(job->session->api, request, reply, err));
    if (reply != NULL)
        job_keep(job, *reply);
    return OK;
}

enum status job_commit(struct job *job, const struct api_request *request, json_t **reply,
                       struct error *err)
{
    TRY(duckdb_check_cancelled(job->session->db, err));
    enum status status = job_send(job, request, reply, err);
    job->lost_race = status == ERR_EXISTS;
    if (status != ERR_UNAVAILABLE && status != ERR_IO)
        return status;
    err->code = ERR_UNKNOWN_OUTCOME;
    return error_prefix(err, "the change may or may not have been committed");
}

void job_print(struct job *job, const json_t *objects, const char *const *columns)
{
    job->output->objects(job->output->rows.context, objects, columns);
}

const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

enum status scratch_open(FILE **out, struct error *err)
{
    OWNED(buf_free) struct buf path = {0};
    buf_printf(&path, "%s/streamlake-XXXXXX", scratch_folder());
    int descriptor = mkstemp((char *)buf_text(&path));
    *out = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (*out == NULL)
        return error_from_errno(err, errno, "cannot make a file in %s", scratch_folder());
    unlink(buf_text(&path));
    return OK;
}
