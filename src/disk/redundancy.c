#include "disk/redundancy.h"

#include "base/memory.h"

#include <stdio.h>
#include <strings.h>

static bool is_within(struct view text, int64_t low, int64_t high, int64_t *out)
{
    return view_to_integer(view_trim(text), out) && *out >= low && *out <= high;
}

static bool is_word(struct view text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

enum status redundancy_parse(const char *text, struct redundancy *out, struct error *err)
{
    struct view rest = view_text(text);
    struct view scheme = view_trim(view_split(&rest, ':'));
    int64_t data;
    int64_t spare;
    if (is_word(scheme, "replica") && is_within(rest, 1, SPARE_PIECES_MAX + 1, &spare)) {
        *out = (struct redundancy){1, (uint8_t)(spare - 1)};
        return OK;
    }
    if (is_word(scheme, "ec") && is_within(view_split(&rest, '+'), 2, DATA_SHARDS_MAX, &data) &&
        is_within(rest, 1, SPARE_PIECES_MAX, &spare)) {
        *out = (struct redundancy){(uint8_t)data, (uint8_t)spare};
        return OK;
    }
    return error_set(err, ERR_INVALID,
                     "'%s' is not replica:N (N from 1 to %d) or ec:K+M (K from 2 to %d, M from 1 "
                     "to %d)",
                     text, SPARE_PIECES_MAX + 1, DATA_SHARDS_MAX, SPARE_PIECES_MAX);
}

struct redundancy_text redundancy_format(struct redundancy redundancy)
{
    struct redundancy_text out;
    if (redundancy.data == 1)
        snprintf(out.text, sizeof out.text, "replica:%d", redundancy.spare + 1);
    else
        snprintf(out.text, sizeof out.text, "ec:%d+%d", redundancy.data, redundancy.spare);
    return out;
}

struct redundancy redundancy_default(size_t disks)
{
    if (disks >= 6)
        return (struct redundancy){4, 2};
    return (struct redundancy){1, (uint8_t)(MIN(MAX(disks, 1), 3) - 1)};
}
