/* The entry points for libFuzzer. FUZZ_TARGET names the target, and its seeds are written to the
 * folder FUZZ_CORPUS, if that is set. */
#include "fuzz.h"

#include <stdio.h>

static const struct target *chosen;

static void write_seeds(const char *folder)
{
    OWNED(seeds_free) struct seeds seeds = {0};
    target_seed(chosen, &seeds);
    for (size_t i = 0; i < seeds.inputs.count; i++) {
        OWNED(buf_free) struct buf path = {0};
        buf_printf(&path, "%s/seed-%zu", folder, i);
        FILE *file = fopen(buf_text(&path), "wb");
        ASSERT(file != NULL);
        size_t written = fwrite(seeds.inputs.items[i].data, seeds.inputs.items[i].size, 1, file);
        ASSERT(fclose(file) == 0 && written == 1);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the types. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    struct view name = view_text(getenv("FUZZ_TARGET"));
    for (chosen = targets; chosen->name != NULL && !view_is(name, chosen->name);)
        chosen++;
    if (chosen->name == NULL) {
        fprintf(stderr, "Set FUZZ_TARGET to the NAME of a tests/fuzz/fuzz_NAME.c.\n");
        exit(2);
    }
    const char *folder = getenv("FUZZ_CORPUS");
    if (folder != NULL)
        write_seeds(folder);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run(chosen, view_of(data, size));
    return 0;
}
