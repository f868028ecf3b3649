#include "convert/declarations.h"

#include "convert/binding.h"
#include "format/schema_rules.h"

#define WAITING "partitioning" /* in the sources: the whole of it, until the table has that */

enum status declarations_of(struct topic *topic, struct declared *out, struct error *err)
{
    json_auto_t *given = topic_given_settings(topic);
    return topic_settings_declared(given, out, err);
}

static bool is_given(struct topic *topic, const char *setting)
{
    json_auto_t *given = topic_given_settings(topic);
    return json_object_get(given, setting) != NULL;
}

bool column_is_as_declared(const struct field *field, const struct field *model)
{
    if (field->type != model->type || field->precision != model->precision ||
        field->scale != model->scale || (field->form == FORM_JSON) != (model->form == FORM_JSON))
        return false;
    for (size_t i = 0; model->type != TYPE_STRUCT && i < model->children.count; i++)
        if (!column_is_as_declared(field->children.items[i], model->children.items[i]))
            return false;
    return true;
}

static struct field *column_for(struct inference *inference, const struct field *parent,
                                const struct field *model)
{
    struct field *field = inference_column(inference, parent, model->name, 0);
    vec_each(child, &parent->children)
        if (field == NULL && strcasecmp((*child)->name, model->name) == 0)
            field = *child;
    return field;
}

static void declare_below(struct inference *inference, struct field *parent,
                          const struct field *model)
{
    for (size_t i = 0; i < model->children.count; i++) {
        const struct field *wanted = model->children.items[i];
        struct field *field = model->type == TYPE_STRUCT ? column_for(inference, parent, wanted)
                                                         : parent->children.items[i];
        if (field == NULL)
            field = inference_add(inference, parent, wanted->name, wanted);
        if (!column_is_as_declared(field, wanted) && !inference_promote(inference, field, wanted))
            continue;
        inference_declare(inference, field,
                          wanted->form == FORM_USUAL ? field->form : wanted->form);
        declare_below(inference, field, wanted);
    }
}

/* The names are joined, as a key may have dots of its own. */
static const struct field *find_column(const struct inference *inference, const struct path *path,
                                       struct buf *name)
{
    vec_each(part, path)
        buf_printf(name, "%s%s", part == path->items ? "" : ".", *part);
    const struct field *field = schema_find_ignoring_case(&inference->schema, buf_view(name));
    if (field != NULL) {
        name->size = 0;
        field_path(field, name);
    }
    return field;
}

/* The spec's fields that can be had. `warnings` may be NULL. */
static json_t *resolve(const struct inference *inference, const struct declared *declared,
                       json_t *warnings)
{
    json_t *fields = json_array();
    vec_each(call, &declared->partitioning) {
        OWNED(buf_free) struct buf name = {0};
        const struct field *source = find_column(inference, &call->column, &name);
        if (source != NULL && transform_accepts(call->transform, source->type)) {
            transform_call_put_suffix(call, &name);
            while (call->transform != TRANSFORM_IDENTITY &&
                   schema_find_ignoring_case(&inference->schema, buf_view(&name)) != NULL)
                buf_put_u8(&name, '_');
            json_array_append_new(fields,
                                  transform_call_to_json(call, buf_text(&name), source->id));
        } else if (warnings != NULL && source == NULL) {
            json_array_append_new(
                warnings,
                json_sprintf("the table is not yet partitioned by %s, as no record has had it",
                             buf_text(&name)));
        } else if (warnings != NULL) {
            json_array_append_new(warnings,
                                  json_sprintf("the table is not partitioned by %s, as %s does not "
                                               "suit a %s; see `table retype`",
                                               buf_text(&name), transform_name(call->transform),
                                               type_name(source->type)));
        }
    }
    return fields;
}

static bool read_waiting(const struct inference *inference, struct declared *out)
{
    const char *text = json_get_text(inference->sources, WAITING);
    return text != NULL && declared_read_partitioning(out, text, &(struct error){0}) == OK;
}

bool declarations_can_partition(const struct inference *inference)
{
    OWNED(declared_free) struct declared declared = {0};
    json_auto_t *fields =
        read_waiting(inference, &declared) ? resolve(inference, &declared, NULL) : NULL;
    return json_array_size(fields) > inference->spec->count;
}

void declarations_stop_waiting(json_t *sources)
{
    json_object_del(sources, WAITING);
}

enum status declarations_partition(struct table_edit *edit, struct inference *inference,
                                   struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    if (!read_waiting(inference, &declared))
        return meta_damaged(err, "a table's sources");
    json_auto_t *fields = resolve(inference, &declared, NULL);
    if (json_array_size(fields) == declared.partitioning.count)
        declarations_stop_waiting(inference->sources);
    TRY(binding_edit_schema(edit, inference, err));
    json_auto_t *updates = json_pack("[{ss s{sO}} {ss si}]", "action", "add-spec", "spec", "fields",
                                     fields, "action", "set-default-spec", "spec-id", -1);
    return edit_apply(edit, updates, err);
}

enum status declarations_apply(struct table_edit *edit, struct topic *topic,
                               struct inference *inference, struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    OWNED(buf_free) struct buf text = {0};
    TRY(declarations_of(topic, &declared, err));
    inference_forget_declarations(inference);
    declare_below(inference, inference->schema.root, declared.columns.root);
    if (is_given(topic, "table.time.column") &&
        find_column(inference, &declared.time_column, &text))
        TRY(edit_apply_new(edit,
                           json_pack("{ss s{ss}}", "action", "set-properties", "updates",
                                     "table.time.column", buf_text(&text)),
                           err));
    if (!edit->creating)
        return binding_edit_schema(edit, inference, err);
    text.size = 0;
    declared_put_partitioning(&declared, &text);
    json_set_text(inference->sources, WAITING, buf_text(&text));
    return declarations_partition(edit, inference, err);
}

static void warn_of_types(struct inference *inference, const struct field *parent,
                          const struct field *model, json_t *warnings)
{
    for (size_t i = 0; i < model->children.count; i++) {
        const struct field *wanted = model->children.items[i];
        const struct field *field = model->type == TYPE_STRUCT
                                        ? column_for(inference, parent, wanted)
                                        : parent->children.items[i];
        if (field == NULL)
            continue;
        if (column_is_as_declared(field, wanted)) {
            warn_of_types(inference, field, wanted, warnings);
            continue;
        }
        OWNED(buf_free) struct buf path = {0};
        field_path(field, &path);
        json_array_append_new(
            warnings,
            json_sprintf("%s is a %s, which is not its declared type; `table retype` changes that",
                         buf_text(&path), type_name(field->type)));
    }
}

static bool spec_has(const struct partition_spec *spec, const json_t *fields)
{
    bool same = json_array_size(fields) == spec->count;
    for (size_t i = 0; same && i < spec->count; i++) {
        const json_t *field = json_array_get(fields, i);
        same = json_get_integer(field, "source-id") == spec->items[i].source_id &&
               json_text_is(json_array_get(spec->fields, i), "transform",
                            json_get_text(field, "transform"));
    }
    return same;
}

static void warn_of_other_spec(const struct partition_spec *spec, json_t *warnings)
{
    OWNED(buf_free) struct buf names = {0};
    vec_each(field, spec)
        buf_printf(&names, "%s%s", names.size ? ", " : "", field->name);
    json_append_text(warnings,
                     "table.partition.by has no effect, as the table has a partitioning of its own",
                     names.size ? buf_text(&names) : "none");
}

enum status declarations_warn(struct topic *topic, struct inference *inference, json_t *warnings,
                              struct error *err)
{
    OWNED(declared_free) struct declared declared = {0};
    TRY(declarations_of(topic, &declared, err));
    warn_of_types(inference, inference->schema.root, declared.columns.root, warnings);
    bool waits = json_object_get(inference->sources, WAITING) != NULL;
    json_auto_t *fields = resolve(inference, &declared, waits ? warnings : NULL);
    if (!waits && !spec_has(inference->spec, fields) &&
        (is_given(topic, "table.partition.by") || is_given(topic, "table.time.column")))
        warn_of_other_spec(inference->spec, warnings);
    return OK;
}
