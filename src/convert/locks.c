#include "convert/locks.h"

#include "convert/binding.h"
#include "stream/topic_tables.h"
#include "table/lifecycle.h"
#include "table/names.h"

enum {
    ATTEMPTS = 8
};

/* One attempt at a change. */
struct attempt {
    struct locking *locking;
    struct table_turn *turn;
    struct meta_batch batch;
    struct topics topics; /* that the lock covers */
    int64_t last_arrival_ms;
};

static void attempt_free(struct attempt *attempt)
{
    topics_release(&attempt->topics);
    batch_free(&attempt->batch);
    table_turn_end(&attempt->turn);
}

static enum status check_topic(struct attempt *attempt, struct topic *topic, struct error *err)
{
    TRY(topic_require(topic, &attempt->batch, err));
    struct topic_options options = topic_options(topic);
    const char *setting = topic_replacing_setting(&options);
    if (setting == NULL)
        return OK;
    return error_set(err, ERR_INVALID, "topic %s has %s, which replaces records; change that first",
                     topic_name(topic), setting);
}

static enum status commit(struct attempt *attempt, struct uuid owner, struct error *err)
{
    struct locking *locking = attempt->locking;
    int64_t now_ms = clock_now_ms(locking->tables->clock);
    vec_each(topic, &attempt->topics)
        attempt->last_arrival_ms = MAX(attempt->last_arrival_ms, topic_last_arrival_ms(*topic));
    locking->after = locking->before;
    TRY(record_lock_apply(&locking->after, &locking->change, attempt->last_arrival_ms, now_ms,
                          err));
    if (record_lock_is_on(locking->after, now_ms))
        vec_each(topic, &attempt->topics)
            TRY(check_topic(attempt, *topic, err));
    record_lock_stage(&attempt->batch, owner, locking->after);
    return batch_commit(&attempt->batch, err);
}

/* Conversion waits until a dropped table is back or purged, and a lock rules out the purge. */
static enum status check_dropped(const struct locking *locking, const struct table *table,
                                 struct error *err)
{
    struct record_lock wanted = locking->change.wanted;
    int64_t now_ms = clock_now_ms(locking->tables->clock);
    if (table->dropped_ms == 0 || record_lock_is_on(locking->before, now_ms) ||
        !record_lock_is_on(wanted, now_ms) ||
        table_check_restorable(locking->tables->meta, table, err) == OK)
        return OK;
    return error_prefix(err, "purge the dropped table %s first", name_dotted(&table->name).text);
}

static enum status try_table(struct locking *locking, struct uuid id, struct error *err)
{
    struct meta *meta = locking->tables->meta;
    OWNED(attempt_free) struct attempt attempt = {
        locking, table_turn_take(locking->tables, id, WRITER_USER), {meta}};
    struct table table;
    TRY(table_get(&attempt.batch, id, &table, err));
    if (table.purging)
        return name_error(err, ERR_NOT_FOUND, NO_SUCH_TABLE, &table.name);
    TRY(record_lock_get(&attempt.batch, id, &locking->before, err));
    TRY(check_dropped(locking, &table, err));
    TRY(topics_bound_to(locking->streams, id, &attempt.topics, err));
    if (locking->change.sets_period && locking->change.wanted.period_ms == 0)
        TRY(table_last_arrival(meta, &table, locking->before, &attempt.last_arrival_ms, err));
    return commit(&attempt, id, err);
}

static enum status try_topic(struct locking *locking, struct topic *topic, struct error *err)
{
    OWNED(attempt_free) struct attempt attempt = {locking, .batch.meta = locking->tables->meta};
    struct table table;
    enum status status = binding_get(&attempt.batch, topic, &table, err);
    if (status == OK && !table.purging)
        return try_table(locking, table.id, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    TRY(topic_require(topic, &attempt.batch, err));
    vec_push(&attempt.topics, topic_retain(topic));
    TRY(record_lock_get(&attempt.batch, topic_id(topic), &locking->before, err));
    return commit(&attempt, topic_id(topic), err);
}

enum status lock_topic(struct locking *locking, struct topic *topic, struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_topic(locking, topic, err);
    return status;
}

enum status lock_table(struct locking *locking, struct uuid table, struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_table(locking, table, err);
    return status;
}

enum status locks_stage_binding(struct table_edit *edit, struct topic *topic, struct error *err)
{
    struct record_lock own;
    struct record_lock shared;
    TRY(topic_require(topic, edit->batch, err));
    TRY(record_lock_get(edit->batch, topic_id(topic), &own, err));
    TRY(record_lock_get(edit->batch, edit->table.id, &shared, err));
    struct topic_options options = topic_options(topic);
    const char *setting = topic_replacing_setting(&options);
    if (setting != NULL && record_lock_is_on(shared, edit->now_ms))
        return error_set(err, ERR_INVALID, "table %s is locked, so its topic cannot have %s",
                         name_dotted(&edit->table.name).text, setting);
    record_lock_stage(edit->batch, edit->table.id, record_lock_merge(own, shared));
    record_lock_stage(edit->batch, topic_id(topic), (struct record_lock){0});
    return OK;
}
