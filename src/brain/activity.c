#include "brain/activity.h"

/* Below this an average is 0, so that it never decays into the slow subnormal numbers. */
#define NEGLIGIBLE 1e-6F

float space_utilisation(struct space space)
{
    return space.blocks > 0 ? (float)space.bytes / ((float)space.blocks * BLOCK_BYTES) : 1;
}

void small_files_add(struct small_files *files, int64_t bytes)
{
    if (files->count >= SMALL_FILES_KEPT && bytes >= files->items[SMALL_FILES_KEPT - 1])
        return;
    size_t at = files->count < SMALL_FILES_KEPT ? files->count++ : SMALL_FILES_KEPT - 1;
    for (; at > 0 && files->items[at - 1] > bytes; at--)
        files->items[at] = files->items[at - 1];
    files->items[at] = bytes;
}

static float blend(float average, float value, float weight)
{
    average += (value - average) * weight;
    return average < NEGLIGIBLE ? 0 : average;
}

void activity_end_round(struct activity *activity, struct usage round)
{
    struct usage *average = &activity->average;
    activity->rounds++;
    activity->quiet_rounds = round.files > 0 ? 0 : activity->quiet_rounds + 1;
    float weight = 1 / (float)MIN(activity->rounds, AVERAGE_ROUNDS);
    average->files = blend(average->files, round.files, weight);
    average->bytes = blend(average->bytes, round.bytes, weight);
    average->scans = blend(average->scans, round.scans, weight);
    average->edits = blend(average->edits, round.edits, weight);
}
