/* CREATE NAMESPACE, DROP NAMESPACE and USE. To a user the default namespace is always there; the
 * catalog gets it with its first table. */
#include "format/table_name.h"
#include "sql/lookup.h"
#include "sql/statements.h"

static enum status create(struct job *job, const char *space, bool may_exist, struct error *err)
{
    json_t *body = job_keep(job, json_pack("{so}", "namespace", lookup_levels(space)));
    enum status status = job_send(
        job,
        &(struct api_request){"POST", API_PATH("namespaces"), .body = body, .to_catalog = true},
        NULL, err);
    return status == ERR_EXISTS && may_exist ? OK : status;
}

enum status namespace_prepare(struct job *job, const char **space, struct error *err)
{
    bool exists;
    TRY(lookup_respell(job, space, &exists, err));
    if (!exists)
        return lookup_missing_namespace(job, *space, err);
    return strcmp(*space, DEFAULT_NAMESPACE) == 0 ? create(job, *space, true, err) : OK;
}

static enum status parse_last_name(struct job *job, const char **space, bool *exists,
                                   struct error *err)
{
    TRY(lookup_namespace(job, space, exists, err));
    return parser_expect_end(&job->parser, err);
}

enum status sql_create_namespace(struct job *job, struct error *err)
{
    bool may_exist = parser_accept(&job->parser, "IF NOT EXISTS");
    const char *space;
    bool exists;
    TRY(parse_last_name(job, &space, &exists, err));
    return create(job, space, may_exist, err);
}

enum status sql_drop_namespace(struct job *job, struct error *err)
{
    bool may_be_missing = parser_accept(&job->parser, "IF EXISTS");
    const char *space;
    bool exists;
    TRY(parse_last_name(job, &space, &exists, err));
    if (!exists)
        return may_be_missing ? OK : lookup_missing_namespace(job, space, err);
    return job_send(
        job, &(struct api_request){"DELETE", API_PATH("namespaces", space), .to_catalog = true},
        NULL, err);
}

enum status sql_use(struct job *job, struct error *err)
{
    const char *space;
    bool exists;
    TRY(parse_last_name(job, &space, &exists, err));
    if (!exists)
        return lookup_missing_namespace(job, space, err);
    return session_use(job->session, space, err);
}
