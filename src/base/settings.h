/* Settings as data: one table gives their parsing, limits, defaults and reference page. */
#pragma once

#include "base/json.h"

enum setting_type {
    SETTING_TEXT,
    SETTING_BOOLEAN,
    SETTING_INTEGER,
    SETTING_CHOICE,
};

struct setting {
    const char *name;
    enum setting_type type;
    const char *initial; /* NULL if it has no value unless it is set */
    int64_t min;
    int64_t max;
    const char *choices; /* separated by '|' */
    /* Its feature does not exist in this version, so only `initial` is accepted. */
    bool reserved;
    enum status (*check)(const char *value, struct error *err);
    const char *help;
};

#define SETTING_RANGE(low, high) .type = SETTING_INTEGER, .min = (low), .max = (high)

struct setting_table {
    const char *kind; /* for messages: "topic setting" */
    const struct setting *items;
    size_t count;
};

/* Settings that were given are a JSON object of strings, by name. */

/* An unknown name gives an error that suggests the nearest known one. */
MUST_USE enum status settings_find(const struct setting_table *table, struct view name,
                                   const struct setting **out, struct error *err);
/* Checks `value`, and stores it in its usual spelling. */
MUST_USE enum status settings_set(const struct setting_table *table, json_t *given,
                                  struct view name, struct view value, struct error *err);

/* For names in our own code, which must exist. */
const struct setting *setting_named(const struct setting_table *table, const char *name);
const char *setting_text(const struct setting *setting, const json_t *given);
/* For a boolean, 0 or 1. For a choice, its position among the choices. */
int64_t setting_integer(const struct setting *setting, const json_t *given);
/* Writes the table in Markdown. */
void settings_describe(const struct setting_table *table, struct buf *out);
