/* A table's sources, as docs/storage-format.md describes them, and the warnings that follow. */
#include "convert/inference_internal.h"
#include "convert/layout.h"

#include <stdio.h>

#define CROWDED_SPEC "crowded_spec"

static const char *const note_names[] = {"in_extra", "forms", "widest"};

struct id_text {
    char text[12];
};

static struct id_text id_text(int32_t id)
{
    struct id_text out;
    snprintf(out.text, sizeof out.text, "%d", id);
    return out;
}

const char *inference_key_of(const struct inference *inference, const struct field *field)
{
    const char *source = json_get_text(inference->sources, id_text(field->id).text);
    return source ? source : field->name;
}

void source_set(struct inference *inference, const struct field *field, const char *key)
{
    if (strcmp(field->name, key) != 0)
        json_set_text(inference->sources, id_text(field->id).text, key);
}

int64_t note_get(const struct inference *inference, enum note note, const struct field *field)
{
    const json_t *notes = json_object_get(inference->sources, note_names[note]);
    const json_t *value = notes ? json_object_get(notes, id_text(field->id).text) : NULL;
    return value ? json_integer_value(value) : -1;
}

void note_set(struct inference *inference, enum note note, const struct field *field, int64_t value)
{
    if (note_get(inference, note, field) == value)
        return;
    if (json_object_get(inference->sources, note_names[note]) == NULL)
        json_object_set_new(inference->sources, note_names[note], json_object());
    json_set_integer(json_object_get(inference->sources, note_names[note]), id_text(field->id).text,
                     value);
    inference->sources_changed = true;
}

void notes_forget(struct inference *inference, const struct field *field)
{
    json_object_del(inference->sources, id_text(field->id).text);
    for (size_t i = 0; i < COUNT_OF(note_names); i++)
        json_object_del(json_object_get(inference->sources, note_names[i]),
                        id_text(field->id).text);
}

bool inference_is_declared(const struct inference *inference, const struct field *field)
{
    return note_get(inference, NOTE_FORM, field) >= 0;
}

void inference_declare(struct inference *inference, struct field *field, enum json_form form)
{
    field->form = form;
    note_set(inference, NOTE_FORM, field, form);
}

void inference_forget_declarations(struct inference *inference)
{
    json_t *forms = json_object_get(inference->sources, note_names[NOTE_FORM]);
    const char *id;
    json_t *form;
    void *next;
    json_object_foreach_safe(forms, next, id, form) if (json_integer_value(form) == FORM_USUAL)
        json_object_del(forms, id);
}

/* Whether its type, and the names of its members, say all about its values. */
static bool is_plain(const struct inference *inference, const struct field *field)
{
    vec_each(child, &field->children)
        if (!is_plain(inference, *child) ||
            (field->type == TYPE_STRUCT &&
             strcmp(inference_key_of(inference, *child), (*child)->name) != 0))
            return false;
    return field->form == FORM_USUAL;
}

void inference_note_origin(struct inference *inference, const struct field *field,
                           const struct inference *before, const struct field *old)
{
    if (json_object_get(inference->sources, SOURCES_ORIGINS) == NULL)
        json_object_set_new(inference->sources, SOURCES_ORIGINS, json_object());
    json_t *all = json_object_get(inference->sources, SOURCES_ORIGINS);
    if (json_object_get(all, id_text(field->id).text) == NULL)
        json_object_set_new(all, id_text(field->id).text, json_object());
    json_t *origins = json_object_get(all, id_text(field->id).text);
    bool casts = is_plain(inference, field) && is_plain(before, old);
    /* A number is the same whatever types it has been through, but its text is not. */
    bool is_number = field->type == TYPE_INT || field->type == TYPE_LONG ||
                     field->type == TYPE_DOUBLE || field->type == TYPE_DECIMAL;
    const char *id;
    const json_t *did_cast;
    json_object_foreach(json_object_get(all, id_text(old->id).text), id, did_cast)
        json_object_set_new(origins, id,
                            json_boolean(casts && is_number && json_is_true(did_cast)));
    json_object_del(all, id_text(old->id).text);
    json_object_set_new(origins, id_text(old->id).text, json_boolean(casts));
}

void inference_note_crowded_spec(struct inference *inference)
{
    json_set_integer(inference->sources, CROWDED_SPEC, inference->spec->id);
    inference->sources_changed = true;
}

/* With no `sibling`, they are in `_extra`. */
static void warn_of_misfits(const struct field *primary, const struct field *sibling,
                            json_t *warnings)
{
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, "some values of ");
    field_path(primary, &text);
    buf_printf(&text, " do not fit its type, %s, and are in ", type_name(primary->type));
    if (sibling != NULL)
        field_path(sibling, &text);
    else
        buf_put_text(&text, "_extra");
    json_array_append_new(warnings, json_lossy_string(buf_view(&text)));
}

static void warn_below(const struct inference *inference, const struct field *parent,
                       json_t *warnings)
{
    vec_each(slot, &parent->children) {
        const struct field *field = *slot;
        if (layout_owns(field->id))
            continue;
        const struct primary *primary = primary_of(inference, field, &(struct lookup){0});
        if (primary != NULL && primary->field != field)
            warn_of_misfits(primary->field, field, warnings);
        if (note_get(inference, NOTE_IN_EXTRA, field) >= 0)
            warn_of_misfits(field, NULL, warnings);
        warn_below(inference, field, warnings);
    }
}

void inference_warn(const struct inference *inference, json_t *warnings)
{
    warn_below(inference, inference->schema.root, warnings);
    const json_t *crowded = json_object_get(inference->sources, CROWDED_SPEC);
    if (crowded != NULL && inference->spec != NULL &&
        json_integer_value(crowded) == inference->spec->id)
        json_array_append_new(
            warnings,
            json_string(
                "the table's partitioning has too many values for each to get a file, so some rows "
                "are in "
                "unpartitioned files; partition by bucket() or truncate() of such a column"));
    if (inference->columns_left == 0)
        json_array_append_new(warnings, json_string("the table has reached table.columns.max, so "
                                                    "further fields go to _extra"));
}
