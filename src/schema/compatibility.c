#include "schema/compatibility.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    FAULTS_MAX = 20
};

bool comparison_fail(struct comparison *comparison, const char *format, ...)
{
    if (comparison->quiet > 0 || json_array_size(comparison->faults) >= FAULTS_MAX)
        return false;
    char why[256];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    json_append_text(comparison->faults, comparison->path.size ? buf_text(&comparison->path) : "/",
                     why);
    return false;
}

bool comparison_descend(struct comparison *comparison, const char *name, const void *reader_key,
                        const void *writer_key, bool (*compare)(void *context), void *context)
{
    static char compatible;
    static char incompatible;
    const void *pair[] = {reader_key, writer_key};
    struct view key = view_of((const void *)pair, sizeof pair);
    const char *known = map_get(&comparison->pairs, key);
    if (known == &compatible || (known != NULL && comparison->quiet > 0))
        return known == &compatible;
    if (known != NULL && json_array_size(comparison->faults) > 0)
        return false;
    if (comparison->depth == COMPATIBILITY_DEPTH_MAX ||
        ++comparison->steps > COMPATIBILITY_STEPS_MAX)
        return comparison_fail(comparison, "the schemas are too deep or too involved to compare");
    size_t path_size = comparison->path.size;
    if (name != NULL)
        buf_printf(&comparison->path, "/%s", name);
    map_put(&comparison->pairs, key, &compatible);
    comparison->depth++;
    bool result = compare(context);
    comparison->depth--;
    if (!result)
        map_put(&comparison->pairs, key, &incompatible);
    comparison->path.size = path_size;
    return result;
}

void compatibility_check(const struct wire_schema *reader, const struct wire_schema *writer,
                         json_t *faults)
{
    struct comparison comparison = {json_array(), json_array()};
    if (reader->format != writer->format)
        comparison_fail(&comparison, "one schema is %s, and the other %s",
                        wire_format_name(reader->format), wire_format_name(writer->format));
    else if (reader->format == WIRE_AVRO)
        compare_avro(&comparison, reader, writer);
    else if (reader->format == WIRE_PROTOBUF)
        compare_protobuf(&comparison, reader, writer);
    else
        compare_json(&comparison, reader, writer);
    json_array_extend(faults, comparison.faults);
    json_decref(comparison.faults);
    json_decref(comparison.kept);
    buf_free(&comparison.path);
    map_free(&comparison.pairs);
}
