/* The calls about users: their SCRAM credentials, and their quotas, of which there are none. */
#include "access/auth/caller.h"
#include "access/auth/users.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"

enum {
    FIRST_MECHANISM = 1, /* Kafka's number for SCRAM_SHA_256 */
    ALTERATIONS_MAX = 2 * USERS_MAX,
};

void handle_describe_client_quotas(struct request *request)
{
    struct kafka_describe_client_quotas_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_DESCRIBE_CONFIGS);
}

void handle_alter_client_quotas(struct request *request)
{
    const struct kafka_alter_client_quotas_request *body = request->body;
    struct kafka_alter_client_quotas_response *response = request->response;
    struct kafka_altered_quota refusal = {request_check_cluster(request, RIGHT_ALTER_CONFIGS)};
    if (refusal.error == KAFKA_NONE)
        refusal = (struct kafka_altered_quota){
            KAFKA_INVALID_REQUEST,
            view_text("quotas belong to topics here: set quota.records.per.second on one")};
    arena_array(&request->arena, &response->entries, body->entries.count);
    struct kafka_altered_quota *out = response->entries.items;
    vec_each(entry, &body->entries)
        *out++ = (struct kafka_altered_quota){refusal.error, refusal.message, entry->entity};
}

static struct kafka_described_user
describe_user(struct request *request, const struct directory *directory, struct view name)
{
    const struct user *user = directory_user(directory, name);
    struct kafka_described_user out = {arena_copy(&request->arena, name)};
    if (user == NULL)
        return (struct kafka_described_user){out.name, KAFKA_RESOURCE_NOT_FOUND,
                                             view_text("there is no such user")};
    struct kafka_scram_credential_array *found = &out.credentials;
    found->items = arena_alloc(&request->arena, SCRAM_HASHES * sizeof *found->items);
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
        if (user->verifiers[hash].iterations > 0)
            found->items[found->count++] = (struct kafka_scram_credential){
                (int8_t)(FIRST_MECHANISM + hash), user->verifiers[hash].iterations};
    return out;
}

void handle_describe_user_scram_credentials(struct request *request)
{
    const struct kafka_describe_user_scram_credentials_request *body = request->body;
    struct kafka_describe_user_scram_credentials_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_DESCRIBE);
    if (response->error != KAFKA_NONE)
        return;
    OWNED(directory_release) struct directory *directory = auth_directory(request->options->auth);
    bool all = body->users.count == 0;
    arena_array(&request->arena, &response->users,
                all ? directory->users.count : body->users.count);
    for (size_t i = 0; i < response->users.count; i++)
        response->users.items[i] = describe_user(request, directory,
                                                 all ? view_text(directory->users.items[i].name)
                                                     : body->users.items[i].name);
}

/* A user with all of one request's changes, which are made together or not at all. */
struct altered {
    struct user user;
    struct kafka_altered_user *result;
    bool touched[SCRAM_HASHES];
};

struct altering {
    struct request *request;
    const struct directory *directory;
    struct map users; /* of struct altered */
};

static void fail(struct altered *altered, int16_t error, const char *why)
{
    if (altered->result->error == KAFKA_NONE)
        *altered->result =
            (struct kafka_altered_user){altered->result->name, error, view_text(why)};
}

/* Whoever sets a user's secret gets that user's rights, which must then be Kafka's alone. */
static bool has_rights_beyond_kafka(const struct directory *directory, const struct user *user)
{
    bool found = user->is_admin;
    for (enum resource resource = RESOURCE_TABLE; resource < RESOURCES_END; resource++)
        found |= acl_index_mentions(&directory->index, view_text(user->name), resource);
    return found;
}

static struct altered *find_altered(struct altering *altering, struct view name)
{
    struct request *request = altering->request;
    struct altered *altered = map_get(&altering->users, name);
    if (altered != NULL)
        return altered;
    struct kafka_altered_user_array *results =
        &((struct kafka_alter_user_scram_credentials_response *)request->response)->users;
    altered = arena_alloc(&request->arena, sizeof *altered);
    altered->result = &results->items[results->count++];
    *altered->result = (struct kafka_altered_user){name};
    map_put(&altering->users, name, altered);
    const struct user *known = directory_user(altering->directory, name);
    struct error err;
    if (known != NULL)
        altered->user = *known;
    else if (user_init(&altered->user, name, &err) != OK)
        fail(altered, KAFKA_UNACCEPTABLE_CREDENTIAL,
             arena_printf(&request->arena, "%s", err.message));
    if (!caller_is_admin(request->caller) &&
        has_rights_beyond_kafka(altering->directory, &altered->user)) {
        caller_refuse(request->caller, &err, "set the secret of %s", altered->user.name);
        fail(altered, KAFKA_CLUSTER_AUTHORIZATION_FAILED,
             "that user has rights beyond Kafka's, so only an administrator may do this");
    }
    return altered;
}

/* NULL if the mechanism is unknown, or has been named before. */
static struct verifier *find_verifier(struct altered *altered, int8_t mechanism)
{
    int hash = mechanism - FIRST_MECHANISM;
    if (hash < 0 || hash >= SCRAM_HASHES) {
        fail(altered, KAFKA_UNSUPPORTED_SASL_MECHANISM, "the SCRAM mechanism is unknown");
        return NULL;
    }
    if (altered->touched[hash]) {
        fail(altered, KAFKA_DUPLICATE_RESOURCE, "a credential is altered twice in one request");
        return NULL;
    }
    altered->touched[hash] = true;
    return &altered->user.verifiers[hash];
}

static void delete_credential(struct altered *altered, const struct kafka_scram_deletion *sent)
{
    struct verifier *verifier = find_verifier(altered, sent->mechanism);
    if (verifier != NULL && verifier->iterations == 0)
        fail(altered, KAFKA_RESOURCE_NOT_FOUND, "the user has no such credential");
    else if (verifier != NULL)
        *verifier = (struct verifier){0};
}

static void put_credential(struct altered *altered, const struct kafka_scram_upsertion *sent)
{
    struct verifier *verifier = find_verifier(altered, sent->mechanism);
    if (verifier == NULL)
        return;
    if (sent->iterations < SCRAM_ITERATIONS_MIN || sent->iterations > SCRAM_ITERATIONS_MAX ||
        sent->salt.size == 0 || sent->salt.size > DIGEST_MAX_BYTES ||
        sent->salted_password.size == 0) {
        fail(altered, KAFKA_UNACCEPTABLE_CREDENTIAL,
             "a credential needs 4096 to 16384 iterations, and a salt of up to 64 bytes");
        return;
    }
    struct digest salt = {sent->salt.size};
    memcpy(salt.bytes, sent->salt.data, salt.size);
    *verifier = verifier_of_salted((enum scram_hash)(sent->mechanism - FIRST_MECHANISM),
                                   sent->iterations, salt, sent->salted_password);
    verifier->is_separate = true;
    /* The secret that this replaces must not live on under another mechanism. */
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
        if (!altered->user.verifiers[hash].is_separate)
            altered->user.verifiers[hash] = (struct verifier){0};
}

static void stage_altered(struct request *request, struct auth_change *change,
                          struct altered *altered)
{
    struct user *user = &altered->user;
    bool has_secret = false;
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
        has_secret |= user->verifiers[hash].iterations > 0;
    user_renew_stamp(user);
    struct error err;
    if ((has_secret ? change_put_user : change_delete_user)(change, user, &err) != OK)
        fail(altered, KAFKA_INVALID_REQUEST, arena_printf(&request->arena, "%s", err.message));
}

static enum status alter_all(void *context, struct auth_change *change, struct error *err)
{
    struct request *request = context;
    const struct kafka_alter_user_scram_credentials_request *body = request->body;
    ((struct kafka_alter_user_scram_credentials_response *)request->response)->users.count = 0;
    if (body->deletions.count + body->upsertions.count > ALTERATIONS_MAX)
        return error_set(err, ERR_TOO_LARGE, "a request alters up to %d credentials",
                         ALTERATIONS_MAX);
    struct altering altering = {request, change->directory};
    vec_each(sent, &body->deletions)
        delete_credential(find_altered(&altering, sent->name), sent);
    vec_each(sent, &body->upsertions)
        put_credential(find_altered(&altering, sent->name), sent);
    for (struct map_walk walk = {0}; map_next(&altering.users, &walk);)
        if (((struct altered *)walk.value)->result->error == KAFKA_NONE)
            stage_altered(request, change, walk.value);
    map_free(&altering.users);
    return OK;
}

void handle_alter_user_scram_credentials(struct request *request)
{
    const struct kafka_alter_user_scram_credentials_request *body = request->body;
    struct kafka_altered_user_array *out =
        &((struct kafka_alter_user_scram_credentials_response *)request->response)->users;
    out->items = arena_alloc(&request->arena,
                             (body->deletions.count + body->upsertions.count) * sizeof *out->items);
    struct kafka_altered_user refusal = {.error = request_check_cluster(request, RIGHT_ALTER)};
    if (refusal.error == KAFKA_NONE) {
        struct error err;
        enum status status =
            auth_change(request->options->auth, request->caller, alter_all, request, &err);
        if (status == OK)
            return;
        refusal.error = kafka_directory_error_of(status);
        refusal.message = request_message(request, status, &err);
    }
    out->count = 0;
    vec_each(sent, &body->deletions)
        out->items[out->count++] =
            (struct kafka_altered_user){sent->name, refusal.error, refusal.message};
    vec_each(sent, &body->upsertions)
        out->items[out->count++] =
            (struct kafka_altered_user){sent->name, refusal.error, refusal.message};
}
