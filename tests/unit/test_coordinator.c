/* Members of one group act at random, in virtual time, while the power is cut now and then. */
#include "base/latch.h"
#include "rig.h"
#include "stream/coordinator.h"

enum {
    CLIENTS = 5,
    STEPS = 1500,
    SESSION_MS = 10000,
    REBALANCE_MS = 3000,
};

struct client {
    struct group_waiter waiter;
    struct arena arena;
    _Atomic bool waiting;
    enum {
        NOTHING,
        JOIN,
        SYNC
    } asked;
    const char *instance; /* NULL for a dynamic member */
    struct buf id;
    int32_t generation;
    bool joined;
    struct named_bytes_list shares; /* each member is assigned its own id */
};

struct world {
    struct rig *rig;
    struct client clients[CLIENTS];
    int64_t now_ms;
    size_t assignments;
};

static struct coordinator *coordinator_of(struct world *world)
{
    return streams_coordinator(world->rig->lake.streams);
}

static struct member_ref who(struct client *client)
{
    return (struct member_ref){view_text("g"), buf_view(&client->id), view_text(client->instance),
                               client->generation};
}

static void on_answer(struct task *task)
{
    CONTAINER_OF(task, struct client, waiter.done)->waiting = false;
}

static struct group_waiter *begin_waiting(struct client *client)
{
    client->waiter = (struct group_waiter){{on_answer}, &client->arena};
    client->waiting = true;
    return &client->waiter;
}

struct marker {
    struct group_waiter waiter;
    struct latch latch;
};

static void on_marker(struct task *task)
{
    latch_open(&CONTAINER_OF(task, struct marker, waiter.done)->latch);
}

static void take_join(struct client *client)
{
    const struct group_waiter *answer = &client->waiter;
    client->joined = answer->result == GROUP_OK;
    client->generation = answer->group.generation;
    client->id.size = 0;
    buf_put_view(&client->id, answer->member_id);
    arena_array(&client->arena, &client->shares, answer->group.members.count);
    for (size_t i = 0; i < client->shares.count; i++) {
        struct view id = answer->group.members.items[i].id;
        client->shares.items[i] = (struct named_bytes){id, id};
    }
    if (client->joined)
        assert_int_equal(client->shares.count > 0,
                         view_equal(answer->group.leader, answer->member_id));
}

/* Answers come in order, so those before a refusal's have all come. */
static void take_answers(struct world *world)
{
    struct marker marker = {.waiter.done.run = on_marker};
    latch_init(&marker.latch);
    coordinator_sync(coordinator_of(world), &(struct sync){0}, &marker.waiter, world->now_ms);
    latch_await(&marker.latch);
    for (struct client *client = world->clients; client < world->clients + CLIENTS; client++) {
        if (client->waiting)
            continue;
        if (client->asked == JOIN)
            take_join(client);
        if (client->asked == SYNC)
            client->joined = client->waiter.result == GROUP_OK;
        /* A static member's share may be named for its older self. */
        if (client->asked == SYNC && client->joined && client->instance == NULL) {
            assert_true(view_equal(client->waiter.assignment, buf_view(&client->id)));
            world->assignments++;
        }
        client->asked = NOTHING;
    }
}

static void act_well(struct world *world, struct client *client)
{
    struct member_ref ref = who(client);
    struct named_bytes range = {view_text("range"), view_text("")};
    if (client->joined &&
        coordinator_heartbeat(coordinator_of(world), &ref, world->now_ms) == GROUP_OK) {
        client->asked = SYNC;
        coordinator_sync(coordinator_of(world), &(struct sync){ref, .assignments = client->shares},
                         begin_waiting(client), world->now_ms);
        return;
    }
    struct join join = {ref,
                        .protocol_type = view_text("test"),
                        .protocols = {&range, 1},
                        .session_timeout_ms = SESSION_MS,
                        .rebalance_timeout_ms = REBALANCE_MS,
                        .id_first = true,
                        .may_keep_assignment = true};
    client->asked = JOIN;
    coordinator_join(coordinator_of(world), &join, begin_waiting(client), world->now_ms);
}

/* A group that had settled comes back as it was. */
static void cut_power(struct world *world)
{
    OWNED(arena_free) struct arena arena = {0};
    struct group_summary before =
        coordinator_describe(coordinator_of(world), view_text("g"), &arena);
    coordinator_dismiss_waiters(coordinator_of(world));
    take_answers(world);
    rig_restart(world->rig);
    world->now_ms = steady_ms();
    struct group_summary after =
        coordinator_describe(coordinator_of(world), view_text("g"), &arena);
    if (before.state != GROUP_STABLE)
        return;
    assert_int_equal(after.state, GROUP_STABLE);
    assert_int_equal(after.generation, before.generation);
    assert_true(view_equal(after.leader, before.leader));
    assert_int_equal(after.members.count, before.members.count);
    for (size_t i = 0; i < after.members.count; i++) {
        assert_true(view_equal(after.members.items[i].id, before.members.items[i].id));
        assert_true(
            view_equal(after.members.items[i].assignment, before.members.items[i].assignment));
    }
}

static void step(struct world *world, struct client *client, uint64_t choice)
{
    struct member_ref ref = who(client);
    if (choice < 1) {
        cut_power(world);
    } else if (choice < 3) {
        coordinator_tick(coordinator_of(world), world->now_ms += REBALANCE_MS);
    } else if (choice < 5) {
        coordinator_leave(coordinator_of(world), &ref, world->now_ms);
    } else if (choice < 8 && !client->waiting) {
        client->id.size = 0; /* it restarts */
        client->joined = false;
    } else if (!client->waiting) {
        act_well(world, client);
    }
    take_answers(world);
}

static void a_group_always_settles_and_is_forgotten_once_unused(void **state)
{
    struct world world = {*state, {{.instance = "one"}, {.instance = "two"}}, steady_ms()};
    uint64_t random = 1;
    for (int i = 0; i < STEPS; i++) {
        struct client *client = &world.clients[seeded_below(&random, CLIENTS)];
        step(&world, client, seeded_below(&random, 100));
    }
    assert_true(world.assignments > 20);

    for (int i = 0; i < 40 * CLIENTS; i++) {
        coordinator_tick(coordinator_of(&world), world.now_ms += 100);
        take_answers(&world);
        step(&world, &world.clients[i % CLIENTS], 99);
    }
    OWNED(arena_free) struct arena arena = {0};
    struct group_summary group =
        coordinator_describe(coordinator_of(&world), view_text("g"), &arena);
    assert_int_equal(group.state, GROUP_STABLE);
    assert_int_equal(group.members.count, CLIENTS);

    for (int i = 0; i < 2; i++)
        coordinator_tick(coordinator_of(&world), world.now_ms += HOUR_MS);
    cut_power(&world);
    assert_int_equal(coordinator_list(coordinator_of(&world), &arena).count, 0);
    for (int i = 0; i < CLIENTS; i++) {
        assert_false(world.clients[i].waiting);
        arena_free(&world.clients[i].arena);
        buf_free(&world.clients[i].id);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_group_always_settles_and_is_forgotten_once_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
