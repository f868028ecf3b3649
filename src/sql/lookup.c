#include "sql/lookup.h"

#include "format/table_name.h"

#include <ctype.h>

static int folded(char byte)
{
    return byte == LEVEL_SEPARATOR ? '.' : tolower((unsigned char)byte);
}

bool lookup_same_space(const char *a, const char *b)
{
    while (*a != 0 && folded(*a) == folded(*b))
        a++, b++;
    return *a == *b;
}

struct table_ref lookup_listed(const json_t *listing, const char *space, const char *name,
                               bool or_topic)
{
    struct table_name of_topic = table_name_for_topic(name);
    struct table_ref best = {space, name};
    int best_rank = 0;
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(listing, "tables"), i, item) {
        struct table_ref listed = {json_get_text(item, "namespace"), json_get_text(item, "name"),
                                   true};
        if (listed.space == NULL || listed.name == NULL || !lookup_same_space(listed.space, space))
            continue;
        int rank = or_topic && strcmp(listed.name, of_topic.name) == 0;
        if (strcasecmp(listed.name, name) == 0)
            rank = 2 + (strcmp(listed.name, name) == 0) + (strcmp(listed.space, space) == 0);
        best = rank > best_rank ? listed : best;
        best_rank = MAX(rank, best_rank);
    }
    return best;
}

const char *lookup_dotted(struct arena *arena, const char *space)
{
    char *text = (char *)arena_text(arena, view_text(space));
    for (char *at = text; (at = strchr(at, LEVEL_SEPARATOR)) != NULL;)
        *at = '.';
    return text;
}

const char *lookup_full_name(struct arena *arena, struct table_ref table)
{
    return arena_printf(arena, "%s.%s", lookup_dotted(arena, table.space), table.name);
}

const char *lookup_sql_name(struct job *job, struct table_ref table)
{
    return arena_printf(&job->arena, "%s.%s",
                        job_name(job, lookup_dotted(&job->arena, table.space)),
                        job_name(job, table.name));
}

json_t *lookup_levels(const char *space)
{
    json_t *levels = json_array();
    for (struct view rest = view_text(space); rest.data != NULL;)
        json_array_append_new(levels, json_lossy_string(view_split(&rest, LEVEL_SEPARATOR)));
    return levels;
}

enum status lookup_list(struct job *job, struct error *err)
{
    json_t *listing = NULL;
    if (job->listing != NULL)
        return OK;
    TRY(job_send(job, &(struct api_request){"GET", API_PATH("tables")}, &listing, err));
    job->listing = listing;
    return OK;
}

static const char *with_level(struct job *job, const char *parent, const char *level)
{
    return parent ? arena_printf(&job->arena, "%s%c%s", parent, LEVEL_SEPARATOR, level) : level;
}

static const char *space_of(struct job *job, const struct path *path, size_t levels)
{
    const char *space = NULL;
    for (size_t i = 0; i < levels; i++)
        space = with_level(job, space, path->items[i]);
    return space ? space : job->session->space;
}

enum status lookup_path(struct job *job, const struct path *path, bool or_topic,
                        struct table_ref *out, struct error *err)
{
    TRY(lookup_list(job, err));
    *out = lookup_listed(job->listing, space_of(job, path, path->count - 1), *vec_last(path),
                         or_topic);
    return OK;
}

enum status lookup_table(struct job *job, struct table_ref *out, struct error *err)
{
    struct path path;
    TRY(parser_path(&job->parser, &path, err));
    return lookup_path(job, &path, false, out, err);
}

enum status lookup_missing(struct job *job, struct table_ref table, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "the table %s does not exist",
                     lookup_full_name(&job->arena, table));
}

enum status lookup_existing(struct job *job, struct table_ref *out, struct error *err)
{
    TRY(lookup_table(job, out, err));
    return out->exists ? OK : lookup_missing(job, *out, err);
}

enum status lookup_load(struct job *job, struct table_ref table, const json_t *when, json_t **out,
                        struct error *err)
{
    return job_send(job,
                    &(struct api_request){"GET", API_PATH("tables", table.space, table.name), when},
                    out, err);
}

enum status lookup_plan(struct job *job, struct table_ref table, const json_t *request,
                        json_t **out, struct error *err)
{
    return job_send(job,
                    &(struct api_request){"POST",
                                          API_PATH("tables", table.space, table.name, "plan"),
                                          .body = request},
                    out, err);
}

enum status lookup_children(struct job *job, const char *parent, json_t **out, struct error *err)
{
    json_auto_t *query = json_pack("{ss*}", "parent", parent);
    TRY(job_send(job,
                 &(struct api_request){"GET", API_PATH("namespaces"), query, .to_catalog = true},
                 out, err));
    *out = json_object_get(*out, "namespaces");
    return OK;
}

/* NULL if no child is so named. */
static const char *child_named(const json_t *children, const char *name)
{
    const char *found = NULL;
    size_t i;
    json_t *levels;
    json_array_foreach(children, i, levels) {
        const char *last = json_string_value(json_array_get(levels, json_array_size(levels) - 1));
        if (last != NULL && (found ? strcmp(last, name) : strcasecmp(last, name)) == 0)
            found = last;
    }
    return found;
}

enum status lookup_respell(struct job *job, const char **space, bool *exists, struct error *err)
{
    *exists = true;
    if (strcasecmp(*space, DEFAULT_NAMESPACE) == 0) {
        *space = DEFAULT_NAMESPACE;
        return OK;
    }
    const json_t *levels = job_keep(job, lookup_levels(*space));
    const char *spelled = NULL;
    size_t i;
    json_t *level;
    json_array_foreach(levels, i, level) {
        json_t *children = NULL;
        if (*exists)
            TRY(lookup_children(job, spelled, &children, err));
        const char *found = child_named(children, json_string_value(level));
        *exists = found != NULL;
        spelled = with_level(job, spelled, found ? found : json_string_value(level));
    }
    *space = spelled;
    return OK;
}

enum status lookup_namespace(struct job *job, const char **space, bool *exists, struct error *err)
{
    struct path path;
    TRY(parser_path(&job->parser, &path, err));
    *space = space_of(job, &path, path.count);
    return lookup_respell(job, space, exists, err);
}

enum status lookup_missing_namespace(struct job *job, const char *space, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "the namespace %s does not exist",
                     lookup_dotted(&job->arena, space));
}
