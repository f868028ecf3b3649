/* Writes a scrape in Prometheus's text format, version 0.0.4, or as JSON. */
#include "base/metrics_internal.h"

#include <ctype.h>
#include <stdio.h>
#include <unistr.h>

void scrape_put(struct scrape *scrape, enum metric metric, struct labels labels, double value)
{
    struct series *series = arena_alloc(&scrape->arena, sizeof *series);
    *series = (struct series){labels, value};
    vec_push(&scrape->series[metric], series);
}

/* One byte that is not UTF-8 would make Prometheus refuse the whole page. '%' is encoded too, so
 * that two names never become one. */
const char *scrape_label(struct scrape *scrape, struct view name)
{
    bool is_text = name.size == 0 || u8_check(name.data, name.size) == NULL;
    OWNED(buf_free) struct buf label = {0};
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.data[i];
        if (byte > 127 ? !is_text : byte == '%' || iscntrl(byte))
            buf_printf(&label, "%%%02X", byte);
        else
            buf_put_u8(&label, byte);
    }
    return arena_text(&scrape->arena, buf_view(&label));
}

void scrape_free(struct scrape *scrape)
{
    for (enum metric metric = 0; metric < METRICS; metric++)
        vec_free(&scrape->series[metric]);
    arena_free(&scrape->arena);
}

static int compare_labels(const void *left, const void *right)
{
    const struct labels *a = &(*(struct series *const *)left)->labels;
    const struct labels *b = &(*(struct series *const *)right)->labels;
    int order = 0;
    for (size_t i = 0; order == 0 && i < LABELS_MAX && a->items[i] != NULL; i++)
        order = strcmp(a->items[i], b->items[i]);
    return order;
}

static int compare_largest_first(const void *left, const void *right)
{
    double a = (*(struct series *const *)left)->value;
    double b = (*(struct series *const *)right)->value;
    return a == b ? compare_labels(left, right) : a < b ? 1 : -1;
}

static void finish(struct scrape *scrape)
{
    size_t left_out = 0;
    for (enum metric metric = 0; metric < METRICS; metric++) {
        metric_collect(metric, scrape);
        void *items = (void *)scrape->series[metric].items;
        size_t *count = &scrape->series[metric].count;
        if (*count > SERIES_MAX) {
            qsort(items, *count, sizeof(struct series *), compare_largest_first);
            left_out += *count - SERIES_MAX;
            *count = SERIES_MAX;
        }
        if (*count > 1)
            qsort(items, *count, sizeof(struct series *), compare_labels);
    }
    scrape_put(scrape, METRIC_LEFT_OUT, NO_LABELS, (double)left_out);
}

static void put_label(struct buf *out, struct view name, const char *value, bool is_first)
{
    buf_printf(out, "%c%.*s=\"", is_first ? '{' : ',', VIEW_ARGS(name));
    for (; *value != 0; value++) {
        if (*value == '"' || *value == '\\')
            buf_put_u8(out, '\\');
        buf_put_u8(out, (uint8_t)*value);
    }
    buf_put_u8(out, '"');
}

/* `bound` is NULL but for a histogram's buckets. */
static void put_sample(struct buf *out, const struct metric_info *info, const struct series *series,
                       const char *ending, const char *bound, double value)
{
    buf_put_text(out, info->name);
    buf_put_text(out, ending);
    size_t count = 0;
    for (struct view names = view_text(info->labels); names.size > 0; count++)
        put_label(out, view_split(&names, ','), series->labels.items[count], count == 0);
    if (bound != NULL)
        put_label(out, view_text("le"), bound, count++ == 0);
    buf_printf(out, "%s %.16g\n", count > 0 ? "}" : "", value);
}

static void put_histogram(struct buf *out, const struct metric_info *info,
                          const struct series *series)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i < BUCKETS)
            snprintf(bound, sizeof bound, "%g", bucket_bounds_s[i]);
        count += series->counts[i];
        put_sample(out, info, series, "_bucket", bound, (double)count);
    }
    put_sample(out, info, series, "_sum", NULL, series->value);
    put_sample(out, info, series, "_count", NULL, (double)count);
}

void scrape_to_text(struct scrape *scrape, struct buf *out)
{
    finish(scrape);
    for (enum metric metric = 0; metric < METRICS; metric++) {
        const struct metric_info *info = &metric_infos[metric];
        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", info->name, info->help, info->name,
                   metric_type_name(info->type));
        vec_each(series, &scrape->series[metric]) {
            if (info->type == TYPE_HISTOGRAM)
                put_histogram(out, info, *series);
            else
                put_sample(out, info, *series, "", NULL, (*series)->value);
        }
    }
}

static json_t *series_to_json(const struct metric_info *info, const struct series *series)
{
    json_t *labels = json_object();
    struct view names = view_text(info->labels);
    for (size_t i = 0; names.size > 0; i++) {
        struct view name = view_split(&names, ',');
        json_object_setn_new(labels, (const char *)name.data, name.size,
                             json_string(series->labels.items[i]));
    }
    json_t *json = json_pack("{so sf}", "labels", labels, "value", series->value);
    for (size_t i = 0; series->counts != NULL && i <= BUCKETS; i++)
        json_set_integer(json, "count",
                         json_get_integer(json, "count") + (int64_t)series->counts[i]);
    return json;
}

json_t *scrape_to_json(struct scrape *scrape)
{
    finish(scrape);
    json_t *all = json_object();
    for (enum metric metric = 0; metric < METRICS; metric++) {
        json_t *list = json_array();
        vec_each(series, &scrape->series[metric])
            json_array_append_new(list, series_to_json(&metric_infos[metric], *series));
        json_object_set_new(all, metric_infos[metric].name, list);
    }
    return all;
}
