#include "base/settings.h"

#include "base/memory.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    NAME_COMPARED_BYTES = 64,
    VALUE_MAX_BYTES = 32768,
};

static size_t edit_distance(struct view a, struct view b)
{
    b.size = MIN(b.size, NAME_COMPARED_BYTES);
    size_t row[NAME_COMPARED_BYTES + 1];
    for (size_t j = 0; j <= b.size; j++)
        row[j] = j;
    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.size; j++) {
            size_t replaced = diagonal + (a.data[i] != tolower(b.data[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b.size];
}

enum status settings_find(const struct setting_table *table, struct view name,
                          const struct setting **out, struct error *err)
{
    const char *nearest = NULL;
    size_t nearest_distance = 4;
    vec_each(setting, table) {
        *out = setting;
        if (view_is(name, setting->name))
            return OK;
        size_t distance = edit_distance(view_text(setting->name), name);
        if (distance < nearest_distance) {
            nearest = setting->name;
            nearest_distance = distance;
        }
    }
    if (nearest == NULL)
        return error_set(err, ERR_INVALID, "unknown %s '%.*s'", table->kind, VIEW_ARGS(name));
    return error_set(err, ERR_INVALID, "unknown %s '%.*s'; did you mean %s?", table->kind,
                     VIEW_ARGS(name), nearest);
}

static const char *choices_of(const struct setting *setting)
{
    return setting->type == SETTING_BOOLEAN ? "false|true" : setting->choices;
}

static int64_t find_choice(const struct setting *setting, const char *value, struct view *spelling)
{
    struct view rest = view_text(choices_of(setting));
    for (int64_t position = 0; rest.data != NULL; position++) {
        *spelling = view_split(&rest, '|');
        if (strlen(value) == spelling->size &&
            strncasecmp(value, (const char *)spelling->data, spelling->size) == 0)
            return position;
    }
    return -1;
}

static enum status check_value(const struct setting *setting, const char *text,
                               struct view *spelling, struct error *err)
{
    int64_t number;
    if (choices_of(setting) != NULL && find_choice(setting, text, spelling) < 0)
        return error_set(err, ERR_INVALID, "must be one of %s", choices_of(setting));
    if (setting->type == SETTING_INTEGER &&
        (!view_to_integer(*spelling, &number) || number < setting->min || number > setting->max))
        return error_set(err, ERR_INVALID, "must be a whole number from %" PRId64 " to %" PRId64,
                         setting->min, setting->max);
    if (setting->reserved && setting->initial == NULL)
        return error_set(err, ERR_UNSUPPORTED, "is not supported in this version");
    if (setting->reserved && !view_is(*spelling, setting->initial))
        return error_set(err, ERR_UNSUPPORTED, "only '%s' is supported in this version",
                         setting->initial);
    return setting->check ? setting->check(text, err) : OK;
}

enum status settings_set(const struct setting_table *table, json_t *given, struct view name,
                         struct view value, struct error *err)
{
    const struct setting *setting = table->items;
    TRY(settings_find(table, view_trim(name), &setting, err));
    value = view_trim(value);
    if (value.size > VALUE_MAX_BYTES)
        return error_set(err, ERR_INVALID, "%s: the value is longer than %d bytes", setting->name,
                         VALUE_MAX_BYTES);
    OWNED(mem_release) char *text = view_to_text(value);
    if (check_value(setting, text, &value, err) != OK)
        return error_prefix(err, "%s=%.80s", setting->name, text);
    if (strlen(text) != value.size ||
        json_object_set_new(given, setting->name,
                            json_stringn(value.size ? (const char *)value.data : "", value.size)))
        return error_set(err, ERR_INVALID, "%s: the value is not UTF-8 text", setting->name);
    return OK;
}

const char *setting_text(const struct setting *setting, const json_t *given)
{
    const char *text = json_get_text(given, setting->name);
    return text ? text : setting->initial;
}

int64_t setting_integer(const struct setting *setting, const json_t *given)
{
    const char *text = setting_text(setting, given);
    struct view spelling;
    if (choices_of(setting) != NULL)
        return find_choice(setting, text, &spelling);
    return strtoll(text, NULL, 10);
}

const struct setting *setting_named(const struct setting_table *table, const char *name)
{
    const struct setting *setting = table->items;
    for (; strcmp(setting->name, name) != 0; setting++)
        ASSERT(setting < vec_last(table));
    return setting;
}

void settings_describe(const struct setting_table *table, struct buf *out)
{
    buf_put_text(out, "| Setting | Default | Meaning |\n|---|---|---|\n");
    vec_each(setting, table) {
        buf_printf(out, "| `%s` | ", setting->name);
        if (setting->initial != NULL)
            buf_printf(out, "`%s`", setting->initial);
        buf_printf(out, " | %s", setting->help);
        if (setting->reserved)
            buf_put_text(out, " **Cannot be changed in this version.**");
        else if (setting->type == SETTING_INTEGER && setting->max < INT64_MAX)
            buf_printf(out, " From %" PRId64 " to %" PRId64 ".", setting->min, setting->max);
        buf_put_text(out, " |\n");
    }
}
