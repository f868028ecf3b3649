/* Loads a schema's content, and compiles it together with all that it refers to. */
#include "schema/internal.h"

#include <inttypes.h>

#define SOURCES_MAX_BYTES (32 * MIB)

enum {
    REFERENCES_MAX = 1000,
    MENTIONS_MAX = 20000, /* of them, by each other too */
};

struct gathering {
    struct registry_call *call;
    const char *format;
    struct wire_sources sources;
    struct map seen; /* by name for Protobuf and JSON, and by GUID for Avro, which ignores names */
    json_t *kept;
    size_t bytes;
};

enum status content_guid(struct registry_call *call, int64_t id, struct uuid *out)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status =
        meta_get(call->batch.meta, key_of_u64(KEY_SCHEMA_ID, (uint64_t)id), &value, call->err);
    if (status == ERR_NOT_FOUND)
        return registry_refuse(call, REGISTRY_NO_SCHEMA, "Schema %" PRId64 " not found", id);
    struct cursor in = cursor_of(buf_view(&value));
    cursor_copy(&in, out, sizeof *out);
    return status;
}

enum status content_load(struct registry_call *call, struct uuid guid, json_t **out)
{
    enum status status = meta_get_json(call->batch.meta, content_key(guid), out, call->err);
    if (status == ERR_NOT_FOUND)
        return registry_refuse(call, REGISTRY_NO_SCHEMA, "Schema %s not found",
                               uuid_format(guid).text);
    return status;
}

enum status content_of_id(struct registry_call *call, int64_t id, json_t **out)
{
    struct uuid guid;
    TRY(content_guid(call, id, &guid));
    return content_load(call, guid, out);
}

static void gathering_free(struct gathering *gathering)
{
    vec_free(&gathering->sources);
    map_free(&gathering->seen);
    json_decref(gathering->kept);
}

static enum status load_referenced(struct gathering *gathering, json_t *reference, json_t **out)
{
    struct registry_call *call = gathering->call;
    const char *subject = json_get_text(reference, "subject");
    int64_t number = json_get_integer(reference, "version");
    json_auto_t *record = NULL;
    TRY(subject_load(call, subject, &record));
    const json_t *version = subject_find(record, number, number != VERSION_LATEST);
    if (version == NULL)
        return registry_refuse(call, REGISTRY_BAD_SCHEMA,
                               "Invalid schema: it refers to version %" PRId64
                               " of subject '%s', which does not exist",
                               number, subject);
    json_object_set(reference, "version", json_object_get(version, "version"));
    TRY(content_of_id(call, json_get_integer(version, "id"), out));
    json_array_append_new(gathering->kept, *out);
    if (!json_text_is(*out, "schemaType", gathering->format))
        return registry_refuse(call, REGISTRY_BAD_SCHEMA,
                               "Invalid schema: it refers to subject '%s', which is not %s",
                               subject, gathering->format);
    return OK;
}

static enum status gather(struct gathering *gathering, const char *name, const json_t *content)
{
    const json_t *text = json_object_get(content, "serialized");
    struct wire_source source = {name, json_view(text ? text : json_object_get(content, "schema"))};
    gathering->bytes += source.text.size;
    size_t i;
    json_t *reference;
    json_array_foreach(json_object_get(content, "references"), i, reference) {
        json_t *other;
        const char *as = json_get_text(reference, "name");
        if (gathering->seen.count >= REFERENCES_MAX || gathering->bytes > SOURCES_MAX_BYTES ||
            json_array_size(gathering->kept) >= MENTIONS_MAX)
            return registry_refuse(gathering->call, REGISTRY_TOO_LARGE,
                                   "A schema may refer to %d others, of 32 MiB in all",
                                   REFERENCES_MAX);
        TRY(load_referenced(gathering, reference, &other));
        bool is_avro = json_text_is(other, "schemaType", wire_format_name(WIRE_AVRO));
        struct view key = view_text(is_avro ? json_get_text(other, "guid") : as);
        if (map_put(&gathering->seen, key, other) == NULL)
            TRY(gather(gathering, as, other));
        else
            json_object_clear(other); /* it is not needed twice */
    }
    vec_push(&gathering->sources, source);
    return OK;
}

enum status content_compile(struct registry_call *call, const json_t *content, bool normalize,
                            struct wire_schema *out)
{
    OWNED(gathering_free) struct gathering gathering = {call, json_get_text(content, "schemaType"),
                                        .kept = json_array()};
    enum wire_format format;
    if (!wire_format_parse(gathering.format, &format))
        return registry_refuse(call, REGISTRY_BAD_SCHEMA,
                               "Invalid schema type; the types are AVRO, PROTOBUF and JSON");
    TRY(gather(&gathering, "", content));
    struct error why;
    if (wire_schema_compile(format, &gathering.sources, normalize, out, &why) != OK)
        return registry_refuse(call, REGISTRY_BAD_SCHEMA, "Invalid schema: %s", why.message);
    return OK;
}

void content_show(const struct registry_call *call, json_t *content, const char *subject,
                  const json_t *version)
{
    if (call->serialized && json_object_get(content, "serialized") != NULL)
        json_object_set(content, "schema", json_object_get(content, "serialized"));
    json_object_del(content, "serialized");
    /* Clients from before there were other types know no such member. */
    if (json_text_is(content, "schemaType", wire_format_name(WIRE_AVRO)))
        json_object_del(content, "schemaType");
    json_object_del(content, "id");
    if (version == NULL)
        return;
    json_set_text(content, "subject", subject);
    json_object_update(content, (json_t *)version);
}
