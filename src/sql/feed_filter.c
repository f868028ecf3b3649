#include "sql/feed_filter.h"

#include "format/text.h"

#include <inttypes.h>

static bool is_time(const struct field *field)
{
    return field != NULL && (field->type == TYPE_TIMESTAMPTZ || field->type == TYPE_TIMESTAMP ||
                             field->type == TYPE_DATE);
}

/* The one that the table is partitioned by, or else its only one. */
static const struct field *usual_time_column(const json_t *about, const struct schema *schema)
{
    size_t i;
    json_t *partition;
    json_array_foreach(json_object_get(json_object_get(about, "spec"), "fields"), i, partition) {
        const struct field *source =
            schema_field(schema, (int32_t)json_get_integer(partition, "source-id"));
        if (is_time(source) && !json_text_is(partition, "transform", "void"))
            return source;
    }
    const struct field *found = NULL;
    size_t count = 0;
    vec_each(column, &schema->root->children) {
        count += is_time(*column);
        found = is_time(*column) ? *column : found;
    }
    return count == 1 ? found : NULL;
}

static void put_path(const struct field *field, struct buf *out)
{
    if (field->parent->parent != NULL) {
        put_path(field->parent, out);
        buf_put_u8(out, '.');
    }
    sql_put_name(out, field->name);
}

static void put_bound(const struct field *column, const char *relation, const int64_t *time_ms,
                      struct buf *out)
{
    if (time_ms == NULL)
        return;
    buf_put_text(out, " AND ");
    put_path(column, out);
    buf_printf(out, " %s epoch_ms(%" PRId64 ")%s", relation, *time_ms,
               column->type == TYPE_TIMESTAMPTZ ? "::TIMESTAMPTZ" : "");
}

static enum status put_range(const struct feed_options *options, const json_t *about,
                             const struct schema *schema, struct buf *out, struct error *err)
{
    const char *name = options->time_column;
    const struct field *column = name ? schema_find_ignoring_case(schema, view_text(name))
                                      : usual_time_column(about, schema);
    if (name != NULL && !is_time(column))
        return error_set(err, ERR_INVALID, "the table has no timestamp or date column %s", name);
    if (column == NULL)
        return error_set(err, ERR_INVALID,
                         "the table is not partitioned by a time, so give --time-column; "
                         "--after and --snapshot go by the times of commits instead");
    put_bound(column, ">=", options->since_ms, out);
    put_bound(column, "<", options->until_ms, out);
    return OK;
}

enum status feed_condition(struct job *job, const struct feed_options *options, const json_t *about,
                           const struct schema *schema, const char **out, struct error *err)
{
    struct parser parser = {view_text(options->condition ? options->condition : "true"),
                            &job->arena};
    if (!utf8_is_valid(parser.rest))
        return error_set(err, ERR_INVALID, "the condition is not UTF-8 text");
    const char *given;
    TRY(parser_expression(&parser, PHRASES(";"), &given, err));
    TRY(parser_expect_end(&parser, err));
    OWNED(buf_free) struct buf condition = {0};
    buf_printf(&condition, "(%s)", given);
    if (options->since_ms != NULL || options->until_ms != NULL)
        TRY(put_range(options, about, schema, &condition, err));
    *out = arena_text(&job->arena, buf_view(&condition));
    return OK;
}
