/* ACLs against a plain model, and what must hold between nodes and over time. */
#include "access/auth/folders.h"
#include "access/auth/token.h"
#include "access/auth/users.h"
#include "base/thread.h"
#include "rig.h"
#include "server/security.h"

#include <unistd.h>

enum {
    NAME_LETTERS = 3,
    RACING_USERS = 20,
};

static struct view pick(uint64_t *seed, const char *const *choices, size_t count)
{
    return view_text(choices[seeded_below(seed, count)]);
}

#define PICK(seed, ...) \
    pick(seed, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))

static bool model_allows(const struct acl_list *acls, enum right right, struct view name)
{
    bool allowed = false;
    vec_each(acl, acls) {
        bool named = acl->is_prefix ? view_starts_with(name, acl->name)
                                    : view_is(acl->name, "*") || view_equal(acl->name, name);
        if (!named || view_is(acl->user, "bob") || view_is(acl->host, "there") ||
            acl->resource != RESOURCE_TOPIC)
            continue;
        bool exact = acl->right == right || acl->right == RIGHT_ALL;
        if (exact && acl->denies)
            return false;
        allowed |=
            !acl->denies && (exact || (right == RIGHT_DESCRIBE && acl->right != RIGHT_CREATE));
    }
    return allowed;
}

/* Counts the names that start with the first `size` of these letters, and those that are allowed.
 * No ACL has a 'c', so one stands for all the names that none mentions. */
static void count_below(const struct acl_list *acls, enum right right, char *name, size_t size,
                        size_t counts[2])
{
    counts[model_allows(acls, right, view_of(name, size))]++;
    for (char letter = 'a'; letter <= 'c' && size <= NAME_LETTERS; letter++) {
        name[size] = letter;
        count_below(acls, right, name, size + 1, counts);
    }
}

static void the_index_agrees_with_a_plain_search(void **state)
{
    (void)state;
    static const enum right rights[] = {RIGHT_READ, RIGHT_CREATE, RIGHT_DESCRIBE, RIGHT_ALL};
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round;
        OWNED(vec_free) struct acl_list acls = {0};
        for (uint64_t left = seeded_below(&seed, 12); left > 0; left--) {
            struct acl acl = {.user = PICK(&seed, "ann", "ann", "*", "bob")};
            acl.host = PICK(&seed, "*", "*", "here", "there");
            acl.resource = seeded_below(&seed, 5) ? RESOURCE_TOPIC : RESOURCE_GROUP;
            acl.name = PICK(&seed, "*", "a", "b", "aa", "ab", "aab", "aba");
            acl.is_prefix = seeded_below(&seed, 2) && !view_is(acl.name, "*");
            acl.right = rights[seeded_below(&seed, 4)];
            acl.denies = seeded_below(&seed, 4) == 0;
            vec_push(&acls, acl);
        }
        OWNED(acl_index_free) struct acl_index index = {0};
        vec_each(acl, &acls)
            acl_index_add(&index, acl);
        struct acl_question question = {rights[seeded_below(&seed, 3)], RESOURCE_TOPIC};
        question.name = PICK(&seed, "a", "aa", "ab", "aab", "b", "c");
        char name[NAME_LETTERS + 1];
        size_t counts[2] = {0};
        memcpy(name, question.name.data, question.name.size);
        count_below(&acls, question.right, name, question.name.size, counts);
        const bool expected[] = {[REACH_NAME] = model_allows(&acls, question.right, question.name),
                                 [REACH_SOME_BELOW] = counts[true] > 0,
                                 [REACH_ALL_BELOW] = counts[false] == 0};
        for (question.reach = 0; question.reach < COUNT_OF(expected); question.reach++)
            if (acl_index_allows(&index, view_text("ann"), view_text("here"), question) !=
                expected[question.reach])
                fail_msg("round %d, reach %d", (int)round, question.reach);
    }
}

static struct auth *open_node(struct rig *rig)
{
    struct auth *auth;
    struct auth_options options = {rig->lake.meta, &rig->clock, true, HOUR_MS,
                                   scratch_path(&rig->scratch, "audit.log")};
    assert_ok(auth_open(&options, &auth, &err));
    return auth;
}

static enum status log_in(struct auth *auth, const char *text)
{
    OWNED(arena_free) struct arena arena = {0};
    struct caller *caller = caller_new(auth, "here", "test", &arena);
    struct token token;
    struct error err;
    enum status status = token_read(caller, view_text(text), &arena, &token, &err);
    if (status == OK)
        status = token_log_in(caller, &token, &err);
    assert_int_equal(caller_is_admin(caller), status == OK);
    caller_release(caller);
    return status;
}

static void nodes_share_users_and_tokens(void **state)
{
    struct rig *rig = *state;
    struct auth *one = open_node(rig);
    struct auth *other = open_node(rig);
    struct digest_text made_up[2];
    assert_ok(users_ensure_admin(one, (struct view){0}, &made_up[0], &err));
    assert_ok(users_ensure_admin(other, (struct view){0}, &made_up[1], &err));
    assert_string_equal(made_up[1].text, "");

    OWNED(arena_free) struct arena arena = {0};
    struct caller *admin = caller_new(one, "here", "test", &arena);
    admin->user = directory_check_secret(admin->directory, view_text(FIRST_ADMIN),
                                         view_text(made_up[0].text));
    struct token token = token_for(admin, TOKEN_BEARER);
    const char *text = token_sign(admin->directory, &token, &arena);
    caller_release(admin);
    assert_int_equal(log_in(other, token_of_relay(one, "there", &arena)), ERR_INVALID);
    rig->now_ms += HOUR_MS;
    assert_int_equal(log_in(other, text), ERR_FENCED);
    rig->now_ms -= 1;
    assert_int_equal(log_in(other, text), OK);

    assert_ok(users_ensure_admin(one, view_text("another secret"), &made_up[0], &err));
    assert_int_equal(log_in(one, text), ERR_INVALID);
    for (int64_t deadline_ms = steady_ms() + MINUTE_MS; log_in(other, text) == OK; usleep(10000))
        assert_true(steady_ms() < deadline_ms);
    auth_close(one);
    auth_close(other);
}

static bool at_first(void *context, struct view folder, const struct folder_owner *owner)
{
    (void)context, (void)folder, (void)owner;
    return true;
}

static void a_claim_lapses(void **state)
{
    struct rig *rig = *state;
    struct folders *folders = folders_new(rig->lake.meta, &rig->clock);
    struct table_name name = {"shop", "staged"};
    assert_ok(folders_claim(folders, &name, view_text("open/staged"), &err));
    for (int days = 4; days <= 8; days += 4) {
        rig->now_ms += 4 * DAY_MS;
        OWNED(buf_free) struct buf prefix = {0};
        assert_ok(folders_find_claim(folders, &name, &prefix, &err));
        assert_int_equal(prefix.size > 0, days < 7);
        assert_ok(folders_update(folders, steady_us() + 1, &err));
        assert_int_equal(folders_visit_around(folders, view_text("open/staged/a"), at_first, NULL),
                         days < 7);
    }
    folders_free(folders);
}

/* Adds the user whose number is the count of users. */
static enum status add_next_user(void *context, struct auth_change *change, struct error *err)
{
    (void)context;
    struct user user = {.stamp = 1};
    snprintf(user.name, sizeof user.name, "user%zu", change->directory->users.count);
    return change_put_user(change, &user, err);
}

static void *add_users(void *auth)
{
    for (int added = 0; added < RACING_USERS;)
        added += auth_change(auth, NULL, add_next_user, NULL, &(struct error){0}) == OK;
    return NULL;
}

static void no_change_is_made_on_a_stale_directory(void **state)
{
    struct auth *one = open_node(*state);
    struct auth *other = open_node(*state);
    pthread_t thread = thread_start("other", add_users, other);
    add_users(one);
    pthread_join(thread, NULL);
    assert_ok(auth_refresh(one, &err));
    OWNED(directory_release) struct directory *directory = auth_directory(one);
    assert_int_equal(directory->users.count, 2 * RACING_USERS);
    auth_close(one);
    auth_close(other);
}

static void old_claims_are_dropped(void **state)
{
    struct rig *rig = *state;
    struct folders *folders = folders_new(rig->lake.meta, &rig->clock);
    const struct table_name names[] = {{"n", "old"}, {"n", "recent"}, {"n", "new"}};
    for (size_t i = 0; i < COUNT_OF(names); i++, rig->now_ms += 4 * DAY_MS)
        assert_ok(folders_claim(folders, &names[i], view_text(names[i].name), &err));
    rig->now_ms -= 12 * DAY_MS; /* so that none has lapsed, and only a dropped one is missing */
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED(buf_free) struct buf prefix = {0};
        assert_ok(folders_find_claim(folders, &names[i], &prefix, &err));
        assert_string_equal(buf_text(&prefix), i > 0 ? names[i].name : "");
    }
    folders_free(folders);
}

/* No socket is opened. */
static void authentication_is_on_unless_every_listener_is_loopback(void **state)
{
    struct rig *rig = *state;
    static const struct {
        const char *settings;
        bool is_on;
    } cases[] = {
        {"kafka.listen=127.0.0.1:1,[::1]:1", false},
        {"kafka.listen=127.0.0.1:1,0.0.0.0:1", true},
        {"http.listen=[::]:1", true},
        {"s3.listen=192.0.2.1:1", true},
        {"s3.listen=0.0.0.0:1 auth.enable=false", false},
        {"auth.enable=true", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(config_free) struct config config;
        OWNED(security_close) struct security security = {0};
        config_init(&config);
        for (struct view rest = view_text(cases[i].settings); rest.data != NULL;)
            assert_ok(config_set(&config, view_split(&rest, ' '), &err));
        assert_ok(security_open(&security, &config, rig->lake.meta, rig->scratch.folder, &err));
        assert_int_equal(security.auth->options.enabled, cases[i].is_on);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_plain_search),
        RIG_TEST(nodes_share_users_and_tokens),
        RIG_TEST(a_claim_lapses),
        RIG_TEST(no_change_is_made_on_a_stale_directory),
        RIG_TEST(old_claims_are_dropped),
        RIG_TEST(authentication_is_on_unless_every_listener_is_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
