#include "access/auth/topic_tables.h"

#include "convert/binding.h"

#define TABLE_SETTINGS "table."

static enum status require_binding(const struct caller *caller, const char *topic,
                                   const char *given_name, struct error *err)
{
    struct table_name name = table_name_for_topic(topic);
    if (given_name != NULL)
        TRY(table_name_parse(given_name, &name, err));
    TRY(caller_require_table(caller, RIGHT_CREATE, &name, err));
    TRY(caller_require_table(caller, RIGHT_WRITE, &name, err));
    return caller_require_table(caller, RIGHT_ALTER, &name, err);
}

enum status topic_require_creation(const struct caller *caller, struct streams *streams,
                                   struct view name, const json_t *settings, struct error *err)
{
    if (caller_is_admin(caller))
        return OK;
    const json_t *defaults = topic_defaults(streams);
    bool by_default = json_object_get(settings, "table.enable") == NULL &&
                      json_text_is(defaults, "table.enable", "true") &&
                      !view_starts_with(name, view_text("_")) &&
                      !topic_settings_compact(settings, defaults);
    /* A name is checked even while the table is off, or it would wait there for another to turn on.
     */
    const char *table_name = json_get_text(settings, "table.name");
    if (table_name == NULL && !by_default && !json_text_is(settings, "table.enable", "true"))
        return OK;
    OWNED(mem_release) char *topic = view_to_text(name);
    return require_binding(caller, topic, table_name, err);
}

/* The table.* settings among these. */
static json_t *table_settings(const json_t *base, const json_t *changes)
{
    json_t *settings = json_object();
    const json_t *const layers[] = {base, changes};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const char *name;
        json_t *value;
        json_object_foreach((json_t *)layers[i], name, value) {
            if (json_is_null(value))
                json_object_del(settings, name);
            else if (view_starts_with(view_text(name), view_text(TABLE_SETTINGS)))
                json_object_set_new(settings, name, json_copy(value));
        }
    }
    return settings;
}

enum status topic_require_alteration(const struct caller *caller, struct topic *topic,
                                     const json_t *changes, bool replace, struct error *err)
{
    if (caller_is_admin(caller))
        return OK;
    json_auto_t *given = topic_given_settings(topic);
    json_auto_t *before = table_settings(given, NULL);
    json_auto_t *after = table_settings(replace ? NULL : given, changes);
    if (json_equal(before, after))
        return OK;
    OWNED(batch_free) struct meta_batch reading = {.meta = caller->auth->options.meta};
    struct table table = {.name = topic_options(topic).table_name};
    enum status status = binding_get(&reading, topic, &table, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    bool was_on = topic_options(topic).table_enable;
    if (was_on || status == OK)
        TRY(caller_require_table(caller, RIGHT_ALTER, &table.name, err));
    /* As at creation, a new name is checked even while the table is off. */
    const char *name = json_get_text(after, "table.name");
    if (view_equal(view_text(name), view_text(json_get_text(before, "table.name"))) &&
        (was_on || !json_text_is(after, "table.enable", "true")))
        return OK;
    TRY(caller_require(
        caller, (struct acl_question){RIGHT_READ, RESOURCE_TOPIC, view_text(topic_name(topic))},
        err));
    if (status == OK)
        TRY(caller_require_table(caller, RIGHT_WRITE, &table.name, err));
    return require_binding(caller, topic_name(topic), name, err);
}
