#include "format/laid_out.h"

#include "base/random.h"

#include <stdio.h>

enum {
    FACT_MAX_BYTES = 32
};

static const char *const words[ORDER_ANY] = {"null", "lt", "eq", "le", "gt", "ne", "ge"};

/* What follows the UUID, or null. */
static struct view facts_of(const struct data_file *file)
{
    const uint8_t *slash = file->path.size ? memrchr(file->path.data, '/', file->path.size) : NULL;
    struct view name = view_from(file->path, slash ? (size_t)(slash + 1 - file->path.data) : 0);
    size_t start = strlen(LAID_OUT_PREFIX) + sizeof(struct uuid_text) - 1;
    bool is_ours = view_starts_with(name, view_text(LAID_OUT_PREFIX)) && name.size > start &&
                   name.data[start] == '.';
    return is_ours ? view_from(name, start) : (struct view){0};
}

bool data_file_is_laid_out(const struct data_file *file)
{
    return facts_of(file).data != NULL;
}

void laid_out_put_fact(struct buf *name, int32_t left_id, int32_t right_id, unsigned orderings)
{
    if (left_id > right_id)
        laid_out_put_fact(name, right_id, left_id, orderings_mirror(orderings));
    else if (orderings != ORDER_ANY)
        buf_printf(name, ".%d%s%d", left_id, words[orderings], right_id);
}

unsigned laid_out_orderings(const struct data_file *file, int32_t left_id, int32_t right_id)
{
    if (left_id > right_id)
        return orderings_mirror(laid_out_orderings(file, right_id, left_id));
    struct view facts = facts_of(file);
    for (unsigned set = 0; facts.data != NULL && set < ORDER_ANY; set++) {
        char fact[FACT_MAX_BYTES];
        int size = snprintf(fact, sizeof fact, ".%d%s%d.", left_id, words[set], right_id);
        if (memmem(facts.data, facts.size, fact, (size_t)size) != NULL)
            return set;
    }
    return ORDER_ANY;
}
