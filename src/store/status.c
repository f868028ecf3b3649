#include "store/status.h"

#include "store/move.h"

#include <inttypes.h>
#include <stdio.h>

struct tally {
    int spare;
    uint64_t plogs;
    uint64_t data_bytes;
    uint64_t degraded;
    uint64_t unreadable;
    uint64_t holed;
};

struct census {
    struct members *members;
    struct tally tiers[TIERS];
};

static bool count_plog(void *context, const struct plog_record *record)
{
    struct census *census = context;
    if (record->info.state == PLOG_DEAD || record->info.state == PLOG_CREATING)
        return true;
    struct tally *tally = &census->tiers[record->layout.tier];
    int spare = layout_spare(census->members, &record->layout);
    tally->spare = MIN(tally->spare, spare);
    tally->plogs++;
    tally->data_bytes += record->info.size;
    tally->degraded += spare < members_redundancy(census->members, record->layout.tier).spare;
    tally->unreadable += spare < 0;
    tally->holed += record->has_hole;
    return true;
}

static const char *state_of(const struct member *member)
{
    if (member->health != MEMBER_UP)
        return member->health == MEMBER_MISSING ? "missing" : "failing";
    return member->role == MEMBER_LEAVING ? "leaving" : "ok";
}

static void add_to(json_t *object, const char *key, uint64_t bytes)
{
    json_set_integer(object, key, json_get_integer(object, key) + (int64_t)bytes);
}

/* Adds its figures to its pool's, too. S3 has no size to tell. */
static json_t *describe_disk(struct member *member, json_t *pool)
{
    char id[16];
    snprintf(id, sizeof id, "%08" PRIx32, member->id);
    json_t *disk = json_pack("{ss ss ss sb}", "pool", tier_name(member->tier), "id", id, "state",
                             state_of(member), "leaving", member->role == MEMBER_LEAVING);
    json_set_text(disk, "path", member->path);
    json_t *const totals[] = {disk, pool};
    uint64_t free_bytes = member_free_bytes(member);
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        add_to(totals[i], "used_bytes", member->used_bytes);
        if (member->capacity_bytes == REMOTE_CAPACITY_BYTES || (i > 0 && !member_is_sound(member)))
            continue;
        add_to(totals[i], "capacity_bytes", member->capacity_bytes);
        add_to(totals[i], "free_bytes", free_bytes);
    }
    return disk;
}

static void note_disk_problem(const struct member *member, json_t *problems)
{
    if (member->health == MEMBER_UP)
        return;
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, "disk %s is %s", member->path, state_of(member));
    const char *advice = "bring it back, or use 'streamlake pool replace-disk'";
    if (member->role == MEMBER_LEAVING)
        advice = "what it held is being rebuilt";
    else if (member->vacated)
        advice = "nothing needs it now; bring it back, replace it, or remove it";
    json_append_text(problems, buf_text(&text), advice);
}

static void note_pool_problems(struct members *members, enum tier tier, const struct tally *tally,
                               json_t *problems)
{
    const struct {
        uint64_t count;
        const char *what;
    } kinds[] = {
        {tally->unreadable, "PLogs that have lost more pieces than they can spare"},
        {tally->holed, "PLogs with bytes that are damaged in every copy"},
        {tally->degraded - tally->unreadable, "PLogs short of their redundancy"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].count > 0)
            json_array_append_new(problems,
                                  json_sprintf("the %s pool has %s: %" PRIu64, tier_name(tier),
                                               kinds[i].what, kinds[i].count));
    struct error err;
    if (tier == TIER_HOT &&
        members_choose_replicas(members, 0, CLAIM_NEW, 0, &(struct member_list){0}, &err) != OK)
        json_append_text(problems, "writes are refused", err.message);
}

static void describe_tier(const struct census *census, enum tier tier, json_t *status)
{
    const struct tally *tally = &census->tiers[tier];
    json_t *problems = json_object_get(status, "problems");
    size_t problems_before = json_array_size(problems);
    json_auto_t *pool =
        json_pack("{ss ss si sI sI}", "pool", tier_name(tier), "redundancy",
                  redundancy_format(members_redundancy(census->members, tier)).text,
                  "failures_tolerated", MAX(tally->spare, 0), "plogs", (json_int_t)tally->plogs,
                  "data_bytes", (json_int_t)tally->data_bytes);
    struct member_roll roll = members_roll(census->members);
    vec_each(member, &roll) {
        if ((*member)->tier != tier || (*member)->role == MEMBER_GONE)
            continue;
        add_to(pool, "disks", 1);
        json_array_append_new(json_object_get(status, "disks"), describe_disk(*member, pool));
        note_disk_problem(*member, problems);
    }
    if (json_get_integer(pool, "disks") == 0)
        return;
    if (members_are_shared(census->members))
        json_set_integer(pool, "used_bytes", (int64_t)tally->data_bytes);
    note_pool_problems(census->members, tier, tally, problems);
    const char *health = json_array_size(problems) > problems_before ? "degraded" : "ok";
    json_set_text(pool, "health", tally->unreadable + tally->holed > 0 ? "damaged" : health);
    json_array_append(json_object_get(status, "pools"), pool);
}

static json_t *describe_jobs(const struct keeper_report *report)
{
    json_t *jobs = json_array();
    for (enum pool_job job = 0; job < JOBS; job++) {
        struct job_progress progress = report->jobs[job];
        uint64_t total = progress.done_bytes + progress.pending_bytes;
        json_array_append_new(jobs,
                              json_pack("{ss ss si sI sI}", "job", pool_job_name(job), "state",
                                        progress.pending_bytes > 0 ? "running" : "idle", "percent",
                                        total > 0 ? (int)(100 * progress.done_bytes / total) : 100,
                                        "done_bytes", (json_int_t)progress.done_bytes,
                                        "pending_bytes", (json_int_t)progress.pending_bytes));
    }
    return jobs;
}

/* A missing hot disk counts against the next start until the labels say that nothing needs it. */
static int hot_spare(struct pool *pool)
{
    struct meta_survey survey = {0};
    meta_survey(pool->meta, &survey);
    vec_free(&survey.disk_ids);
    int spare = members_redundancy(pool->members, TIER_HOT).spare;
    struct member_roll roll = members_roll(pool->members);
    vec_each(member, &roll)
        spare -= (*member)->tier == TIER_HOT && (*member)->role != MEMBER_GONE &&
                 (*member)->health != MEMBER_UP && !(*member)->vacated;
    return MIN(spare, survey.spare_replicas);
}

enum status pool_status(struct pool *pool, struct keeper *keeper, json_t **out, struct error *err)
{
    struct keeper_report report = keeper_report(keeper);
    struct census census = {pool->members};
    census.tiers[TIER_HOT].spare = hot_spare(pool);
    census.tiers[TIER_COLD].spare = members_redundancy(pool->members, TIER_COLD).spare;
    TRY(plog_records_scan(pool->meta, 0, count_plog, &census, err));
    *out = json_pack(
        "{s[] s[] so s[] s[] sI sI sI}", "pools", "disks", "jobs", describe_jobs(&report),
        "problems", "warnings", "answered", (json_int_t)report.answered, "damaged_pieces_found",
        (json_int_t)report.pieces_found, "scrubbed_ms", (json_int_t)report.scrubbed_ms);
    for (enum tier tier = 0; tier < TIERS; tier++)
        describe_tier(&census, tier, *out);
    if (report.failure.code != OK)
        json_append_text(json_object_get(*out, "problems"), "pool upkeep", report.failure.message);
    members_list_warnings(pool->members, json_object_get(*out, "warnings"));
    return OK;
}
