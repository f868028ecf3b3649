#include "store/agenda.h"

/* Disks whose fills differ by less than this part of the greater count as even. */
#define BALANCE_SLACK 0.03

struct drawing {
    struct pool *pool;
    const struct agenda_rules *rules;
    struct agenda *agenda;
    struct member_roll roll;
    bool has_cold;
    int64_t hot_excess_bytes;
    uint64_t loads[MEMBERS_MAX]; /* of sealed PLogs, once the agenda so far is done */
};

void agenda_free(struct agenda *agenda)
{
    vec_free(&agenda->items);
}

/* The roll's count for a disk that is not in it. */
static size_t place_of(const struct drawing *drawing, uint32_t disk_id)
{
    size_t at = 0;
    while (at < drawing->roll.count && drawing->roll.items[at]->id != disk_id)
        at++;
    return at;
}

/* What others keep on the same file system counts as neither used nor free. */
static int64_t hot_excess_bytes(const struct drawing *drawing)
{
    double excess = 0;
    vec_each(member, &drawing->roll) {
        if ((*member)->tier != TIER_HOT || !member_is_sound(*member))
            continue;
        double used = (double)(*member)->used_bytes;
        double room = used + (double)member_free_bytes(*member);
        excess += used - room * (double)drawing->rules->hot_fill_percent / 100;
    }
    return (int64_t)MAX(excess, 0);
}

/* PLogs come oldest first, so those are the ones that make room. */
static enum tier choose_tier(struct drawing *drawing, const struct plog_record *record)
{
    const struct plog_layout *layout = &record->layout;
    if (!drawing->has_cold)
        return TIER_HOT;
    if (layout->tier == TIER_COLD)
        return TIER_COLD;
    if (record->sealed_ms > drawing->rules->cold_before_ms && drawing->hot_excess_bytes <= 0)
        return TIER_HOT;
    drawing->hot_excess_bytes -=
        (int64_t)(piece_bytes(record->info.size, layout->shape) * layout_width(layout));
    return TIER_COLD;
}

static bool is_skipped(const struct drawing *drawing, const struct plog_record *record)
{
    return record->info.state != PLOG_SEALED ||
           map_get(drawing->rules->skipped, MAP_KEY(record->info.id)) != NULL;
}

static bool consider(void *context, const struct plog_record *record)
{
    struct drawing *drawing = context;
    const struct plog_layout *layout = &record->layout;
    for (size_t i = 0; record->info.state != PLOG_DEAD && i < layout_width(layout); i++) {
        size_t place = place_of(drawing, layout->pieces[i].disk_id);
        if (place < drawing->roll.count)
            drawing->agenda->holds[place] = true;
    }
    if (is_skipped(drawing, record))
        return true;
    struct move move;
    enum tier tier = choose_tier(drawing, record);
    if (plan_move(drawing->pool, record, tier, drawing->rules->given_up_ms, &move)) {
        vec_push(&drawing->agenda->items,
                 (struct agenda_item){record->info.id, record->info.size, move.job,
                                      layout_spare(drawing->pool->members, layout), tier});
        layout = &move.to;
    }
    for (size_t i = 0; i < layout_width(layout); i++) {
        size_t place = place_of(drawing, layout->pieces[i].disk_id);
        if (place < drawing->roll.count)
            drawing->loads[place] += piece_bytes(record->info.size, layout->shape);
    }
    return true;
}

static double fill_with(const struct drawing *drawing, size_t place, uint64_t more)
{
    return (double)(drawing->loads[place] + more) /
           (double)drawing->roll.items[place]->capacity_bytes;
}

static bool has_piece_on(const struct plog_layout *layout, const struct member *member)
{
    for (size_t i = 0; i < layout_width(layout); i++)
        if (layout->pieces[i].disk_id == member->id)
            return true;
    return false;
}

/* Moves the piece on the PLog's fullest disk to the emptiest that has none, if that evens them. */
static bool consider_shift(void *context, const struct plog_record *record)
{
    struct drawing *drawing = context;
    if (is_skipped(drawing, record))
        return true;
    size_t none = drawing->roll.count;
    size_t from = none;
    size_t to = none;
    for (size_t i = 0; i < drawing->roll.count; i++) {
        const struct member *member = drawing->roll.items[i];
        double fill = fill_with(drawing, i, 0);
        if (member->tier != record->layout.tier || !member_is_sound(member))
            continue;
        if (!has_piece_on(&record->layout, member))
            to = to == none || fill < fill_with(drawing, to, 0) ? i : to;
        else
            from = from == none || fill > fill_with(drawing, from, 0) ? i : from;
    }
    uint64_t bytes = piece_bytes(record->info.size, record->layout.shape);
    if (from == none || to == none ||
        fill_with(drawing, to, bytes) >= fill_with(drawing, from, 0) ||
        fill_with(drawing, to, 0) >= fill_with(drawing, from, 0) * (1 - BALANCE_SLACK))
        return true;
    drawing->loads[from] -= MIN(bytes, drawing->loads[from]);
    drawing->loads[to] += bytes;
    vec_push(&drawing->agenda->items,
             (struct agenda_item){record->info.id, bytes, JOB_BALANCE, 0, record->layout.tier,
                                  drawing->roll.items[from], drawing->roll.items[to]});
    return true;
}

static int compare_items(const void *left, const void *right)
{
    const struct agenda_item *a = left;
    const struct agenda_item *b = right;
    if (a->job != b->job)
        return (int)a->job - (int)b->job;
    if (a->spare != b->spare)
        return a->spare - b->spare;
    return (a->plog > b->plog) - (a->plog < b->plog);
}

enum status agenda_draw(struct pool *pool, const struct agenda_rules *rules, struct agenda *out,
                        struct error *err)
{
    struct drawing drawing = {pool, rules, out, members_roll(pool->members),
                              members_count_active(pool->members, TIER_COLD) > 0};
    drawing.hot_excess_bytes = drawing.has_cold ? hot_excess_bytes(&drawing) : 0;
    TRY(plog_records_scan(pool->meta, 0, consider, &drawing, err));
    if (rules->balances)
        TRY(plog_records_scan(pool->meta, 0, consider_shift, &drawing, err));
    if (out->items.count > 0)
        qsort(out->items.items, out->items.count, sizeof *out->items.items, compare_items);
    return OK;
}

enum status agenda_run(struct pool *pool, const struct agenda_rules *rules,
                       const struct agenda_item *item, struct error *err)
{
    struct plog_record record;
    struct move move;
    TRY(plog_record_get(pool->meta, item->plog, &record, err));
    if (item->job != JOB_BALANCE)
        return plan_move(pool, &record, item->tier, rules->given_up_ms, &move)
                   ? move_run(pool, &record, &move, err)
                   : OK;
    if (record.layout.tier != item->tier || !plan_shift(&record, item->from, item->to, &move))
        return OK;
    if (!member_is_sound(item->to) ||
        !members_has_room(pool->members, item->to, item->bytes, CLAIM_NEW))
        return error_set(err, ERR_FULL, "disk %s can take no more", item->to->path);
    return move_run(pool, &record, &move, err);
}
