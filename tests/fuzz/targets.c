#include "fuzz.h"

#define TARGET_ROW(name) {#name, name##_subjects},

const struct target targets[] = {EACH_TARGET(TARGET_ROW){0}};

uint8_t *exact_copy(struct view bytes)
{
    uint8_t *copy = mem_resize(NULL, MAX(bytes.size, 1));
    if (bytes.size > 0)
        memcpy(copy, bytes.data, bytes.size);
    return copy;
}

void target_run(const struct target *target, struct view input)
{
    uint8_t number = 0;
    for (const struct subject *subject = target->subjects; subject->run; subject++, number++)
        if (input.size > 0 && input.data[0] == number)
            subject->run(view_from(input, 1));
}

void target_seed(const struct target *target, struct seeds *out)
{
    for (out->subject = 0; target->subjects[out->subject].run != NULL; out->subject++)
        target->subjects[out->subject].seed(out);
}

void seeds_free(struct seeds *seeds)
{
    vec_each(input, &seeds->inputs)
        buf_free(input);
    vec_free(&seeds->inputs);
}

void seed_bytes(struct seeds *seeds, struct view input)
{
    struct buf whole = {0};
    buf_put_u8(&whole, seeds->subject);
    buf_put_view(&whole, input);
    vec_push(&seeds->inputs, whole);
}

void seed_each_text(struct seeds *seeds, const char *const *texts)
{
    for (; *texts != NULL; texts++)
        seed_bytes(seeds, view_text(*texts));
}
