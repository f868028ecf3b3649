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
