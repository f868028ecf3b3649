#include "table/transaction.h"

#include "base/hex.h"
#include "table/commit.h"
#include "table/file_index.h"
#include "table/fresher.h"
#include "table/lifecycle.h"
#include "table/table_lock.h"

enum {
    ATTEMPTS = 4
};

struct member {
    struct table_request *request;
    struct uuid id; /* zero for a table that is to be made */
    struct table_turn *turn;
    struct table_edit edit;
};

struct attempt {
    struct tables *tables;
    struct transaction *transaction;
    struct meta_batch batch;
    VEC(struct member) members;
    bool overtaken; /* by something that takes no turn, so another attempt may do */
};

static void attempt_free(struct attempt *attempt)
{
    vec_each(member, &attempt->members) {
        edit_free(&member->edit);
        table_turn_end(&member->turn);
    }
    vec_free(&attempt->members);
    batch_free(&attempt->batch);
}

struct file_change {
    struct table_change change;
    struct specs specs;
    struct inspector inspector;
};

static void file_change_free(struct file_change *files)
{
    vec_free(&files->change.added);
    vec_free(&files->change.removed);
    inspector_free(&files->inspector);
}

static enum status add_file(struct table_edit *edit, struct file_change *files, const json_t *json,
                            struct error *err)
{
    const json_t *spec_id = json_object_get(json, "spec-id");
    const struct partition_spec *spec;
    TRY(specs_find(&files->specs, spec_id ? json_integer_value(spec_id) : edit->table.spec_id,
                   &spec, err));
    OWNED(buf_free) struct buf partition = {0};
    if (!partition_from_json(spec, json_object_get(json, "partition"), &partition))
        return error_set(err, ERR_INVALID, "a file's partition does not suit its spec");
    struct data_file file = {view_text(json_get_text(json, "path")), .spec_id = spec->id,
                             .partition = buf_view(&partition)};
    TRY(edit_admit(edit, file.path, err));
    TRY(inspector_describe(&files->inspector, &file, err));
    if (file.rows > 0)
        vec_push(&files->change.added, file);
    return OK;
}

/* Its id is its key in the index, less the table. */
static enum status remove_file(struct table_edit *edit, struct file_change *files, struct view id,
                               struct error *err)
{
    OWNED(buf_free) struct buf bytes = {0};
    if (id.size == 0 || !hex_decode(id, &bytes) || bytes.size > KEY_MAX_BYTES - INDEX_SPEC_AT)
        return error_set(err, ERR_INVALID, "a file to remove must be an id from a plan");
    struct key key = key_of_uuid(KEY_INDEXED_FILE, edit->table.id);
    key_add(&key, buf_view(&bytes));
    bool found;
    TRY(batch_find(edit->batch, key, &bytes, &found, err));
    struct data_file file;
    if (!found || !data_file_decode(arena_copy(&edit->arena, buf_view(&bytes)), NULL, &file))
        return error_set(err, ERR_CONFLICT, "another commit has removed a file that this one does");
    vec_push(&files->change.removed, file);
    return OK;
}

static enum status choose_operation(const json_t *json, struct table_change *change,
                                    struct error *err)
{
    change->operation = json_get_text(json, "operation");
    bool adds = change->added.count > 0;
    bool removes = change->removed.count > 0;
    /* Engines trust the word: they take a "replace" to change no row, and skip it. */
    if (!json_text_is(json, "operation", "replace"))
        change->operation = !removes ? "append" : adds ? "overwrite" : "delete";
    if (removes && !json_is_integer(json_object_get(json, "base-version")))
        return error_set(err, ERR_INVALID, "a commit that removes files needs a base-version");
    change->base_version = json_get_integer(json, "base-version");
    return OK;
}

static enum status stage_files(struct table_edit *edit, struct table_request *request,
                               struct error *err)
{
    const char *uuid = json_get_text(request->files, "uuid");
    if (uuid != NULL && strcasecmp(uuid, uuid_format(edit->table.uuid).text) != 0)
        return error_set(err, ERR_CONFLICT, "the table has been replaced by another of its name");
    OWNED(file_change_free) struct file_change files = {
        .inspector = {edit->tables, edit->batch, &edit->table, edit->definition}};
    TRY(specs_load(edit->definition, &edit->arena, &files.specs, err));
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(request->files, "remove"), i, item)
        TRY(remove_file(edit, &files, json_view(item), err));
    json_array_foreach(json_object_get(request->files, "add"), i, item)
        TRY(add_file(edit, &files, item, err));
    vec_each(file, &files.change.added)
        request->added_rows += file->rows;
    vec_each(file, &files.change.removed)
        request->removed_rows += file->rows;
    if (files.change.added.count + files.change.removed.count == 0)
        return OK;
    edit->removed_files += (int64_t)files.change.removed.count;
    TRY(choose_operation(request->files, &files.change, err));
    return table_stage_change(edit->batch, &edit->table, &files.change, edit->now_ms, err);
}

static bool has_item(const json_t *array, const char *key, const char *part)
{
    size_t i;
    const json_t *item;
    json_array_foreach(array, i, item)
        if (json_get_text(item, key) != NULL && strstr(json_get_text(item, key), part) != NULL)
            return true;
    return false;
}

static bool is_new(const struct member *member)
{
    return view_equal(MAP_KEY(member->id), MAP_KEY(CATALOG_TURN));
}

/* Without the table's turn: a commit that comes between only costs an attempt. */
static enum status stage_drop(struct attempt *attempt, const struct table_name *name,
                              struct error *err)
{
    struct table table;
    enum status status = table_find(attempt->tables->meta, name, &table, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    TRY(table_get(&attempt->batch, table.id, &table, err));
    return table_stage_drop(&attempt->batch, &table, clock_now_ms(attempt->tables->clock), err);
}

static enum status open_member(struct attempt *attempt, struct member *member, struct error *err)
{
    struct table_edit *edit = &member->edit;
    const struct table_request *request = member->request;
    *edit = (struct table_edit){attempt->tables, &attempt->batch, attempt->transaction->guard};
    if (request->overwrite)
        TRY(stage_drop(attempt, &request->name, err));
    if (is_new(member))
        return edit_create(edit, &request->name, err);
    TRY(edit_open(edit, member->id, err));
    if (edit->table.dropped_ms != 0 || !table_name_equal(&edit->table.name, &request->name))
        return name_error(err, ERR_NOT_FOUND, NO_SUCH_TABLE, &request->name);
    TRY(edit_require(edit, request->requirements, err));
    /* Updates go on from the manifests, and may remove the spec that one is to be written with. */
    if (has_item(request->updates, "action", "snapshot") ||
        has_item(request->updates, "action", "remove-partition-specs"))
        TRY(fresher_write_snapshots(attempt->tables, &edit->table, err));
    return OK;
}

static enum status stage_member(struct attempt *attempt, struct member *member, struct error *err)
{
    struct table_edit *edit = &member->edit;
    struct table_request *request = member->request;
    request->added_rows = request->removed_rows = 0;
    if (request->creation != NULL)
        return edit_define(edit, request->creation, err);
    if (request->registered_path != NULL)
        return edit_import(edit, request->registered_path, err);
    TRY(edit_apply(edit, request->updates, err));
    TRY(table_lock_check_properties(edit, err));
    TRY(edit_finish(edit, err));
    if (request->files != NULL)
        TRY(stage_files(edit, request, err));
    if (edit->creating || (edit->table.schema_id == edit->before.schema_id &&
                           edit->table.spec_id == edit->before.spec_id))
        return OK;
    const struct transaction *transaction = attempt->transaction;
    if (transaction->review != NULL)
        TRY(transaction->review(transaction->context, edit, err));
    return edit_check_evolution(edit, err);
}

static int compare_members(const void *a, const void *b)
{
    return memcmp(&((const struct member *)a)->id, &((const struct member *)b)->id,
                  sizeof(struct uuid));
}

static enum status take_turns(struct attempt *attempt, struct error *err)
{
    vec_each(request, attempt->transaction) {
        struct table table = {.id = CATALOG_TURN};
        if (request->creation == NULL && request->registered_path == NULL &&
            !has_item(request->requirements, "type", "assert-create"))
            TRY(table_find(attempt->tables->meta, &request->name, &table, err));
        vec_push(&attempt->members, (struct member){request, table.id});
    }
    INVARIANT(attempt->members.items != NULL);
    qsort(attempt->members.items, attempt->members.count, sizeof(struct member), compare_members);
    vec_each(member, &attempt->members) {
        if (member == attempt->members.items || compare_members(member - 1, member) != 0)
            member->turn = table_turn_take(attempt->tables, member->id, WRITER_USER);
        else if (!is_new(member))
            return name_error(err, ERR_INVALID, "a transaction has a table twice",
                              &member->request->name);
    }
    return OK;
}

static enum status stage_all(struct attempt *attempt, struct error *err)
{
    vec_each(member, &attempt->members) {
        enum status status = open_member(attempt, member, err);
        if (status == ERR_EXISTS && member->request->requirements != NULL &&
            strncmp(err->message, "Table", strlen("Table")) == 0)
            return name_error(err, ERR_CONFLICT, "Requirement failed: table already exists",
                              &member->request->name);
        TRY(status);
    }
    vec_each(member, &attempt->members) {
        TRY(stage_member(attempt, member, err));
        TRY(edit_admit(&member->edit, (struct view){0}, err));
    }
    return OK;
}

static void pass_on_outcome(struct attempt *attempt, enum status status)
{
    vec_each(member, &attempt->members) {
        const struct table *before = &member->edit.before;
        member->request->table = member->edit.table;
        if (is_new(member))
            continue;
        if (status == OK)
            table_turn_stop_yielding(member->turn);
        else if (status == ERR_CONFLICT && before->sequence > 0 &&
                 before->background_sequence == before->sequence)
            table_turn_yield(member->turn, attempt->transaction->client);
    }
}

static enum status try_once(struct attempt *attempt, struct error *err)
{
    TRY(take_turns(attempt, err));
    enum status status = stage_all(attempt, err);
    if (status == OK) {
        status = batch_commit(&attempt->batch, err);
        attempt->overtaken = status == ERR_CONFLICT;
    }
    pass_on_outcome(attempt, status);
    struct transaction *transaction = attempt->transaction;
    if (status != OK || transaction->result == NULL)
        return status;
    batch_free(&attempt->batch);
    struct uuid id = transaction->items[0].table.id;
    OWNED(table_turn_end) struct table_turn *turn = attempt->members.items[0].edit.creating
                                        ? table_turn_take(attempt->tables, id, WRITER_USER)
                                        : NULL;
    if (metadata_publish(attempt->tables, id, transaction->result, err) == OK)
        return OK;
    /* A client that is told that its commit failed deletes the files. */
    err->code = ERR_UNKNOWN_OUTCOME;
    return error_prefix(err, "the commit was made, but its metadata file was not");
}

enum status transaction_commit(struct tables *tables, struct transaction *transaction,
                               struct error *err)
{
    if (transaction->count == 0 || transaction->count > TRANSACTION_TABLES_MAX)
        return error_set(err, ERR_INVALID, "a transaction has 1 to %d tables",
                         TRANSACTION_TABLES_MAX);
    for (int i = 1;; i++) {
        OWNED(attempt_free) struct attempt attempt = {tables, transaction, {tables->meta}};
        enum status status = try_once(&attempt, err);
        if (!attempt.overtaken || i == ATTEMPTS)
            return status;
    }
}

enum status transaction_stage_create(struct tables *tables, const struct table_name *name,
                                     const json_t *creation, json_t **metadata, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    OWNED(edit_free) struct table_edit edit = {tables, &batch};
    TRY(edit_create(&edit, name, err));
    TRY(edit_define(&edit, creation, err));
    json_auto_t *schema = NULL;
    TRY(batch_get_json(&batch, table_key(KEY_SCHEMA, edit.table.id, 0), &schema, err));
    *metadata = metadata_outline(&edit.table, edit.definition);
    json_object_set_new(*metadata, "schemas", json_pack("[O]", schema));
    return OK;
}
