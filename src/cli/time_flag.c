#include "cli/time_flag.h"

#include "base/memory.h"
#include "format/timestamp.h"

bool parse_time(const char *text, int64_t *time_ms)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        OWNED(buf_free) struct buf whole = {0};
        buf_printf(&whole, "%s%s", text, endings[i]);
        int64_t micros;
        if (timestamp_parse(buf_view(&whole), &micros, &(struct time_style){0}, &(bool){0})) {
            *time_ms = MAX((micros + 999) / 1000, 0);
            return true;
        }
    }
    return false;
}

json_t *snapshot_choice(const char *text)
{
    int64_t number;
    if (text == NULL)
        return NULL;
    if (view_to_integer(view_text(text), &number))
        return json_pack("{sI}", "snapshot-id", (json_int_t)number);
    if (parse_time(text, &number))
        return json_pack("{sI}", "timestamp-ms", (json_int_t)number);
    return json_pack("{so}", "ref",
                     json_lossy_string(view_text(strcmp(text, "now") == 0 ? "main" : text)));
}

void json_set_time(json_t *object, const char *key, int64_t ms)
{
    uint8_t text[TIMESTAMP_MAX_BYTES];
    if (ms < TIMESTAMP_MIN_MICROS / 1000 || ms > TIMESTAMP_MAX_MICROS / 1000)
        return;
    uint8_t *end = timestamp_print(text, ms * 1000, (struct time_style){ZONE_Z, .digits = 3});
    json_object_set_new(object, key, json_lossy_string(view_of(text, (size_t)(end - text))));
}
