/* Workloads: files of SQL, and the filters that tables are laid out for. */
#include "brain/demand.h"
#include "fuzz.h"
#include "sql/script.h"

#define SCHEMA                                                                \
    "{\"type\":\"struct\",\"fields\":["                                       \
    "{\"id\":1,\"name\":\"a\",\"required\":true,\"type\":\"decimal(9, 2)\"}," \
    "{\"id\":2,\"name\":\"s\",\"required\":false,\"type\":\"string\"},"       \
    "{\"id\":3,\"name\":\"x\",\"required\":false,\"type\":\"double\"},"       \
    "{\"id\":4,\"name\":\"m\",\"required\":false,\"type\":\"date\"},"         \
    "{\"id\":5,\"name\":\"n\",\"required\":false,\"type\":\"date\"}]}"

static enum status respell(void *context, const struct script_query *query, struct error *err)
{
    (void)err;
    size_t *line = context;
    ASSERT(query->line >= *line && query->text.size > 0);
    *line = query->line;
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf text = {0};
    script_drop_catalog((struct script_table){"default", "t"}, query->text, &arena, &text);
    ASSERT(text.size <= query->text.size);
    ASSERT(strlen(script_only_scan(buf_view(&text), &arena)) <= text.size);
    return OK;
}

static void run_script(struct view input)
{
    enum status status = script_each_query(input, respell, &(size_t){1}, &(struct error){0});
    ASSERT(status == OK || status == ERR_INVALID);
}

static void seed_scripts(struct seeds *seeds)
{
    seed_texts(seeds, "USE a.b;\nselect f(`x`) from c.default.t where x < 1 group by 1\nGO\n\\q",
               "insert into u with w as (from t) select 1\nunion select 2\nselect (3))`",
               "delete from t where s = ';' -- ;\n; (select 1) /* open",
               "select 1 from c.default.& join c.default.t");
}

static void run_filters(struct view input)
{
    json_auto_t *columns = json_from_view(view_text(SCHEMA));
    OWNED(schema_free) struct schema schema = {0};
    OWNED(workload_free) struct workload workload = {0};
    OWNED(demand_free) struct demand demand = {0};
    OWNED(buf_free) struct buf text = {0};
    ASSERT(schema_from_json(columns, &schema, &(struct error){0}) == OK);
    vec_push(&workload.recorded, (struct query){view_to_text(input), 1});
    demand_init(&demand, &workload, &schema);
    struct extents all = {box_everything(), UINT32_MAX};
    struct extents none = extents_empty();
    ASSERT(demand_on_extents(&demand, &none) <= demand_on_extents(&demand, &all));
    vec_each(cut, &demand.cuts) {
        ASSERT(cut->at > 0 && cut->dimension < demand.space.count);
        cut_describe(cut, &demand.space, &text);
    }
}

static void seed_filters(struct seeds *seeds)
{
    seed_texts(
        seeds,
        "{\"type\":\"or\",\"left\":{\"type\":\"gt\",\"term\":\"n\",\"other-term\":\"m\"},"
        "\"right\":{\"type\":\"in\",\"term\":\"a\",\"values\":[\"1.5\",\"-2\"]}}",
        "{\"type\":\"and\",\"left\":{\"type\":\"starts-with\",\"term\":\"s\",\"value\":\"\"},"
        "\"right\":{\"type\":\"not-eq\",\"term\":\"x\",\"value\":-0.0}}");
}

const struct subject layout_subjects[] = {
    {run_script, seed_scripts},
    {run_filters, seed_filters},
    {0},
};
