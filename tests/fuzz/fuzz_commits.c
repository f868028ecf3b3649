/* What engines ask of the catalog: a new table's definition, then requirements and updates. They
 * are staged in a lake on a simulated disk, and never committed. */
#include "fuzz.h"
#include "rig.h"
#include "table/edit.h"

#define FIELD "{\"id\":1,\"name\":\"a\",\"required\":false,\"type\":\"int\"}"
#define SPEC "{\"fields\":[{\"source-id\":1,\"name\":\"b\",\"transform\":\"bucket[4]\"}]}"
#define ORDER                                                                  \
    "{\"order-id\":1,\"fields\":[{\"source-id\":1,\"transform\":\"identity\"," \
    "\"direction\":\"asc\",\"null-order\":\"nulls-last\"}]}"
#define TABLE "\"schema\":{\"type\":\"struct\",\"fields\":[" FIELD "]}"

static struct rig *rig;

static void close_rig(void)
{
    rig_free(&rig);
}

static enum status stage(struct view input, struct error *err)
{
    if (rig == NULL) {
        rig = rig_new(1);
        ASSERT(rig_open(rig, err) == OK && atexit(close_rig) == 0);
    }
    json_auto_t *request = json_from_view(input);
    if (!json_is_object(request))
        return ERR_INVALID;
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(edit_free) struct table_edit edit = {rig->lake.tables, &batch};
    TRY(edit_create(&edit, &(struct table_name){DEFAULT_NAMESPACE, "table"}, err));
    TRY(edit_define(&edit, request, err));
    TRY(edit_apply(&edit, json_object_get(request, "updates"), err));
    TRY(edit_finish(&edit, err));
    return edit_require(&edit, json_object_get(request, "requirements"), err);
}

/* No request is the server's fault. */
static void run_commit(struct view input)
{
    struct error err;
    enum status status = stage(input, &err);
    ASSERT(status != ERR_CORRUPT && status != ERR_IO);
}

static void seed_commits(struct seeds *seeds)
{
    static const char *const sound = "{" TABLE ",\"partition-spec\":" SPEC ",\"write-order\":" ORDER
                                     ",\"properties\":{\"k\":\"v\"},"
                                     "\"requirements\":[{\"type\":\"assert-create\"}]}";
    ASSERT(stage(view_text(sound), &(struct error){0}) == OK);
    seed_texts(seeds, sound,
               "{" TABLE ",\"updates\":[{\"action\":\"add-schema\",\"schema\":{\"type\":\"struct\","
               "\"identifier-field-ids\":[],\"fields\":[" FIELD ",{\"id\":2,\"name\":\"b\","
               "\"required\":false,\"type\":\"date\"}]}},{\"action\":\"set-current-schema\","
               "\"schema-id\":-1},{\"action\":\"remove-schemas\",\"schema-ids\":[0]}]}",
               "{" TABLE ",\"updates\":[{\"action\":\"add-spec\",\"spec\":" SPEC "},{\"action\":"
               "\"set-default-spec\",\"spec-id\":-1},{\"action\":\"remove-partition-specs\","
               "\"spec-ids\":[0]},{\"action\":\"add-sort-order\",\"sort-order\":" ORDER "},"
               "{\"action\":\"set-default-sort-order\",\"sort-order-id\":-1}]}",
               "{" TABLE
               ",\"updates\":[{\"action\":\"add-snapshot\",\"snapshot\":{\"snapshot-id\":7,"
               "\"sequence-number\":1,\"timestamp-ms\":1728043200000,\"summary\":{\"operation\":"
               "\"append\"},\"manifest-list\":\"s3://warehouse/list.avro\"}},{\"action\":"
               "\"set-snapshot-ref\",\"ref-name\":\"main\",\"type\":\"branch\",\"snapshot-id\":7},"
               "{\"action\":\"remove-snapshot-ref\",\"ref-name\":\"main\"},"
               "{\"action\":\"remove-snapshots\",\"snapshot-ids\":[7]}]}",
               "{" TABLE ",\"updates\":[{\"action\":\"set-properties\",\"updates\":{\"gc.enabled\":"
               "\"false\"}},{\"action\":\"remove-properties\",\"removals\":[\"k\"]},{\"action\":"
               "\"set-location\",\"location\":\"s3://warehouse/t\"},{\"action\":"
               "\"upgrade-format-version\",\"format-version\":2},{\"action\":\"set-statistics\","
               "\"statistics\":{\"snapshot-id\":7}},{\"action\":\"assign-uuid\",\"uuid\":"
               "\"00000000-0000-4000-8000-000000000001\"}],\"requirements\":[{\"type\":"
               "\"assert-ref-snapshot-id\",\"ref\":\"main\",\"snapshot-id\":null}]}");
}

const struct subject commits_subjects[] = {{run_commit, seed_commits}, {0}};
