/* The PostgreSQL store when its network, its server or another client misbehaves. */
#include "base/thread.h"
#include "meta/postgres.h"
#include "meta/postgres_link.h"
#include "meta_tools.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* What befalls the next request. */
enum fault {
    NO_FAULT,
    LOSE_REPLY,
    DELAY_REQUEST,   /* the client is cut off, and the request waits in `held` */
    HOLD_LAST_BYTES, /* as when the client is stopped in the middle of sending */
};

enum {
    SYNC_BYTES = 5, /* the message that ends a request */
    PAIRS_MAX = 32
};

/* Stands between the store and the server. Sockets 2n and 2n + 1 are a client's and its server's;
 * the last one listens. */
struct relay {
    struct pollfd sockets[2 * PAIRS_MAX + 1];
    size_t used;
    struct sockaddr_in server;
    char url[256];
    pthread_t thread;
    struct meta *meta;  /* through the relay */
    struct meta *other; /* not */

    _Atomic enum fault fault;
    _Atomic bool down_after_fault;
    _Atomic bool down;
    _Atomic bool stopping;
    _Atomic int held_socket;
    struct buf held;
    int doomed; /* the socket whose next bytes are lost */
};

static void hang_up(struct pollfd *socket)
{
    if (socket->fd >= 0)
        close(socket->fd);
    socket->fd = -1;
}

static void admit(struct relay *relay, int client)
{
    if (relay->down) {
        close(client);
        return;
    }
    int server = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT(server >= 0 && relay->used + 2 < COUNT_OF(relay->sockets));
    ASSERT(connect(server, &relay->server, sizeof relay->server) == 0);
    relay->sockets[relay->used++].fd = client;
    relay->sockets[relay->used++].fd = server;
}

static void pass_on(struct relay *relay, size_t index)
{
    struct pollfd *from = &relay->sockets[index];
    struct pollfd *to = &relay->sockets[index ^ 1];
    uint8_t bytes[65536];
    ssize_t size = read(from->fd, bytes, sizeof bytes);
    if (size <= 0 || from->fd == relay->doomed) {
        if (from->fd == relay->doomed)
            relay->doomed = -1;
        hang_up(from);
        hang_up(to);
        return;
    }
    enum fault fault = index % 2 == 0 ? relay->fault : NO_FAULT;
    if (fault != NO_FAULT) {
        relay->fault = NO_FAULT;
        relay->down = relay->down_after_fault;
    }
    if (fault == LOSE_REPLY)
        relay->doomed = to->fd;
    if (fault == DELAY_REQUEST) {
        buf_put(&relay->held, bytes, (size_t)size);
        relay->held_socket = to->fd;
        to->fd = -1;
        hang_up(from);
        return;
    }
    if (to->fd >= 0)
        send(to->fd, bytes, (size_t)size - (fault == HOLD_LAST_BYTES ? SYNC_BYTES : 0),
             MSG_NOSIGNAL);
}

static void *run_relay(void *argument)
{
    struct relay *relay = argument;
    struct pollfd *listener = &relay->sockets[COUNT_OF(relay->sockets) - 1];
    while (!relay->stopping) {
        if (poll(relay->sockets, COUNT_OF(relay->sockets), 10) <= 0)
            continue;
        for (size_t i = 0; i < relay->used; i++)
            if (relay->sockets[i].fd >= 0 && relay->sockets[i].revents != 0)
                pass_on(relay, i);
        if (listener->revents != 0)
            admit(relay, accept(listener->fd, NULL, NULL));
    }
    return NULL;
}

static int set_up(void **state)
{
    struct relay *relay = *state = mem_zeroed(sizeof *relay);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    relay->server = address;
    relay->server.sin_port = htons((uint16_t)strtol(strrchr(postgres_url(), ':') + 1, NULL, 10));
    relay->doomed = -1;
    for (size_t i = 0; i < COUNT_OF(relay->sockets); i++)
        relay->sockets[i] = (struct pollfd){-1, POLLIN};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    relay->sockets[COUNT_OF(relay->sockets) - 1].fd = listener;
    assert_int_equal(bind(listener, &address, sizeof address), 0);
    assert_int_equal(listen(listener, PAIRS_MAX), 0);
    assert_int_equal(getsockname(listener, &address, &(socklen_t){sizeof address}), 0);
    snprintf(relay->url, sizeof relay->url, "%s&port=%d", postgres_url(), ntohs(address.sin_port));
    relay->thread = thread_start("relay", run_relay, relay);
    relay->meta = postgres_open_empty(relay->url);
    assert_ok(postgres_open(postgres_url(), &relay->other, &err));
    return 0;
}

static int tear_down(void **state)
{
    struct relay *relay = *state;
    meta_close(relay->meta);
    meta_close(relay->other);
    relay->stopping = true;
    pthread_join(relay->thread, NULL);
    for (size_t i = 0; i < COUNT_OF(relay->sockets); i++)
        hang_up(&relay->sockets[i]);
    buf_free(&relay->held);
    free(relay);
    return 0;
}

/* Lets the delayed request reach the server, and waits for its answer. */
static void deliver_held(struct relay *relay)
{
    uint8_t reply;
    assert_int_equal(write(relay->held_socket, relay->held.data, relay->held.size),
                     relay->held.size);
    assert_int_equal(read(relay->held_socket, &reply, 1), 1);
    close(relay->held_socket);
}

static void end_all_sessions(void)
{
    postgres_run("SELECT pg_terminate_backend(pid, 0) FROM pg_stat_activity"
                 " WHERE application_name = 'streamlake' AND pid <> pg_backend_pid()");
    while (postgres_run("SELECT FROM pg_stat_activity WHERE application_name = 'streamlake'") > 1)
        usleep(1000);
}

static void a_commit_whose_reply_is_lost_is_looked_up(void **state)
{
    struct relay *relay = *state;
    OWNED(batch_free) struct meta_batch batch = {.meta = relay->meta};
    uint64_t id;
    assert_ok(batch_take_ids(&batch, "test", 1, &id, &err));
    relay->fault = LOSE_REPLY;
    assert_ok(batch_commit(&batch, &err));
    relay->fault = LOSE_REPLY;
    assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
}

static void a_request_that_arrives_after_its_repetition_does_nothing(void **state)
{
    struct relay *relay = *state;
    relay->fault = DELAY_REQUEST;
    put_value(relay->meta, "key", "first");
    put_value(relay->other, "key", "second");
    deliver_held(relay);
    expect_stored(relay->other, "key", "second");
}

static void an_unknown_outcome_is_settled_before_the_next_call(void **state)
{
    struct relay *relay = *state;
    relay->down_after_fault = true;
    relay->fault = DELAY_REQUEST;
    assert_status(try_put_value(relay->meta, "late", "x", &err), ERR_UNKNOWN_OUTCOME);
    assert_status(try_put_value(relay->meta, "refused", "x", &err), ERR_UNAVAILABLE);
    relay->down = false;
    expect_stored(relay->meta, "late", NULL);
    deliver_held(relay);
    expect_stored(relay->other, "late", NULL);

    put_value(relay->meta, "later", "x");
    relay->fault = LOSE_REPLY;
    assert_status(try_put_value(relay->meta, "applied", "x", &err), ERR_UNKNOWN_OUTCOME);
    relay->down = false;
    expect_stored(relay->meta, "applied", "x");
    expect_stored(relay->meta, "refused", NULL);
}

static void *put_first(void *argument)
{
    struct relay *relay = argument;
    struct error err;
    return try_put_value(relay->meta, "key", "first", &err) == OK ? relay : NULL;
}

static void a_client_that_stops_holds_no_lock_and_a_silent_server_times_out(void **state)
{
    struct relay *relay = *state;
    relay->fault = HOLD_LAST_BYTES;
    pthread_t thread = thread_start("stopped", put_first, relay);
    OWNED(buf_free) struct buf value = {0};
    struct error absent;
    while (meta_get(relay->other, test_key("key"), &value, &absent) != OK)
        usleep(1000);
    put_value(relay->other, "key", "second");
    void *succeeded;
    pthread_join(thread, &succeeded);
    assert_non_null(succeeded);
    expect_stored(relay->meta, "key", "second");
}

static void broken_connections_are_replaced_unnoticed(void **state)
{
    struct relay *relay = *state;
    end_all_sessions();
    put_value(relay->meta, "key", "value");
    for (enum fault fault = NO_FAULT; fault <= LOSE_REPLY; fault++) {
        bool found;
        relay->fault = fault;
        expect_stored(relay->meta, "key", "value");
        relay->fault = fault;
        assert_ok(meta_has_prefix(relay->meta, test_key("k"), &found, &err));
        assert_true(found);
    }
}

static void a_database_that_went_back_in_time_is_not_believed(void **state)
{
    struct relay *relay = *state;
    postgres_run("CREATE TABLE earlier AS TABLE streamlake_writers");
    put_value(relay->meta, "key", "value");
    end_all_sessions();
    postgres_run("TRUNCATE streamlake_meta, streamlake_writers;"
                 "INSERT INTO streamlake_writers TABLE earlier");
    bool found;
    assert_status(meta_has_prefix(relay->meta, test_key("k"), &found, &err), ERR_UNAVAILABLE);
    assert_status(try_put_value(relay->meta, "other", "value", &err), ERR_UNAVAILABLE);
}

struct follower {
    struct meta *meta;
    const char *name;
    _Atomic int commits;
};

/* Commits for as long as the lease is the one that it first read. */
static void *commit_under_lease(void *argument)
{
    struct follower *follower = argument;
    OWNED(batch_free) struct meta_batch batch = {.meta = follower->meta};
    OWNED(buf_free) struct buf value = {0};
    struct error err;
    ASSERT(batch_get(&batch, test_key("lease"), &value, &err) == OK);
    for (;; follower->commits++) {
        value.size = 0;
        buf_printf(&value, "%d", follower->commits + 1);
        batch_put(&batch, test_key(follower->name), buf_view(&value));
        if (batch_commit(&batch, &err) != OK)
            return NULL;
    }
}

static void nothing_lands_after_the_key_that_it_requires_has_changed(void **state)
{
    struct relay *relay = *state;
    /* Some names sort before the lease, and some after. */
    struct follower followers[] = {{.name = "a"}, {.name = "b"}, {.name = "y"}, {.name = "z"}};
    pthread_t threads[COUNT_OF(followers)];
    struct buf seen[COUNT_OF(followers)] = {0};
    put_value(relay->other, "lease", "old");
    for (size_t i = 0; i < COUNT_OF(followers); i++) {
        followers[i].meta = relay->meta;
        threads[i] = thread_start("follower", commit_under_lease, &followers[i]);
        while (followers[i].commits == 0)
            usleep(1000);
    }
    OWNED(batch_free) struct meta_batch batch = {.meta = relay->other};
    assert_ok(batch_get(&batch, test_key("lease"), seen, &err));
    batch_put(&batch, test_key("lease"), view_text("new"));
    assert_ok(batch_commit(&batch, &err));
    for (size_t i = 0; i < COUNT_OF(followers); i++)
        assert_ok(meta_get(relay->other, test_key(followers[i].name), &seen[i], &err));
    for (size_t i = 0; i < COUNT_OF(followers); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(strtol(buf_text(&seen[i]), NULL, 10), followers[i].commits);
        buf_free(&seen[i]);
    }
}

static void commits_that_wait_for_a_lock_keep_no_read_waiting(void **state)
{
    struct relay *relay = *state;
    const char *waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
    OWNED(link_close) struct link holder = {0};
    OWNED(result_free) PGresult *result = NULL;
    pthread_t threads[24]; /* more than there are connections */
    bool found;
    put_value(relay->meta, "key", "old");
    assert_ok(link_open(&holder, postgres_url(), &err));
    assert_ok(link_run(&holder, "BEGIN; SELECT FROM streamlake_meta FOR UPDATE", &result, &err));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start("waiting", put_first, relay);
    while (postgres_run(waiting) < 7)
        usleep(1000);
    assert_ok(meta_has_prefix(relay->meta, test_key("k"), &found, &err));
    expect_stored(relay->meta, "key", "old");
    link_close(&holder);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *succeeded;
        pthread_join(threads[i], &succeeded);
        assert_non_null(succeeded);
    }
}

static void expect_refusal(const char *url, enum status expected, const char *words)
{
    struct meta *meta;
    struct error err;
    assert_int_equal(postgres_open(url, &meta, &err), expected);
    assert_non_null(strstr(err.message, words));
    assert_null(strstr(err.message, "secret"));
    assert_null(strstr(err.message, "test-password"));
}

static void bad_settings_are_refused_without_showing_the_password(void **state)
{
    struct relay *relay = *state;
    const char *const malformed[] = {"secret/x", "x@secret", "secret%zz"};
    char url[512];
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        snprintf(url, sizeof url, "postgresql://lake:%s%s", malformed[i], strchr(relay->url, '@'));
        expect_refusal(url, ERR_INVALID, "expected postgresql://");
    }
    snprintf(url, sizeof url, "%s&password=secret", relay->url);
    expect_refusal(url, ERR_UNAVAILABLE, "authentication failed");
    snprintf(url, sizeof url, "%s&options=-csynchronous_commit%%3Doff", relay->url);
    expect_refusal(url, ERR_INVALID, "synchronous_commit = off");
}

#define RELAY_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RELAY_TEST(a_commit_whose_reply_is_lost_is_looked_up),
        RELAY_TEST(a_request_that_arrives_after_its_repetition_does_nothing),
        RELAY_TEST(an_unknown_outcome_is_settled_before_the_next_call),
        RELAY_TEST(a_client_that_stops_holds_no_lock_and_a_silent_server_times_out),
        RELAY_TEST(broken_connections_are_replaced_unnoticed),
        RELAY_TEST(a_database_that_went_back_in_time_is_not_believed),
        RELAY_TEST(nothing_lands_after_the_key_that_it_requires_has_changed),
        RELAY_TEST(commits_that_wait_for_a_lock_keep_no_read_waiting),
        RELAY_TEST(bad_settings_are_refused_without_showing_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
