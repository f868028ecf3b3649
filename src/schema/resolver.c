#include "schema/resolver.h"

#include "schema/internal.h"

struct resolved {
    struct wire_schema schema;
    struct error failure;
};

static void resolved_free(void *value)
{
    wire_schema_free(&((struct resolved *)value)->schema);
    free(value);
}

static bool note_registered(void *context, struct view key, struct view guid)
{
    struct resolver *resolver = context;
    map_put(&resolver->registered, view_from(key, key.size - sizeof(uint32_t)), resolver);
    map_put(&resolver->registered, guid, resolver);
    return true;
}

static enum status not_registered(struct view name, struct error *err)
{
    struct cursor in = cursor_of(name);
    struct uuid guid;
    if (name.size != sizeof guid)
        return error_set(err, ERR_NOT_FOUND, "schema %u is not in the registry", cursor_u32(&in));
    cursor_copy(&in, &guid, sizeof guid);
    return error_set(err, ERR_NOT_FOUND, "schema %s is not in the registry",
                     uuid_format(guid).text);
}

static enum status load(struct meta *meta, struct view name, struct wire_schema *out,
                        struct error *err)
{
    OWNED(registry_call_free) struct registry_call call = {.batch.meta = meta, .err = err};
    struct cursor in = cursor_of(name);
    if (name.size == sizeof call.guid)
        cursor_copy(&in, &call.guid, sizeof call.guid);
    else
        TRY(content_guid(&call, cursor_u32(&in), &call.guid));
    TRY(content_load(&call, call.guid, &call.result));
    return content_compile(&call, call.result, false, out);
}

enum status resolver_find(struct resolver *resolver, struct view name,
                          const struct wire_schema **out, struct error *err)
{
    struct resolved *resolved = map_get(&resolver->schemas, name);
    if (resolved == NULL) {
        if (resolver->is_listed && map_get(&resolver->registered, name) == NULL)
            return not_registered(name, err);
        resolved = mem_zeroed(sizeof *resolved);
        map_put(&resolver->schemas, name, resolved);
        struct error *failure = &resolved->failure;
        failure->code = load(resolver->meta, name, &resolved->schema, failure);
        /* Bytes that only look like the wire format could name another id in every record. */
        if (failure->code == ERR_NOT_FOUND && !resolver->is_listed)
            resolver->is_listed = meta_scan(resolver->meta, key_of(KEY_SCHEMA_ID), note_registered,
                                            resolver, failure) == OK;
    }
    *out = &resolved->schema;
    if (resolved->failure.code == ERR_NOT_FOUND)
        return not_registered(name, err);
    if (resolved->failure.code != OK)
        *err = resolved->failure;
    return resolved->failure.code;
}

void resolver_free(struct resolver *resolver)
{
    map_free_with(&resolver->schemas, resolved_free);
    map_free(&resolver->registered);
    resolver->is_listed = false;
}
