#include "access/kafka/sasl.h"

#include "access/auth/caller.h"
#include "access/kafka/connection.h"
#include "access/kafka/handlers.h"

#include <stdio.h>

#define PLAIN "PLAIN"

enum {
    SASL_AUTHENTICATE_KEY = 36,
    FAILURE_DELAY_MS = 100, /* as in Kafka; it slows down guessing */
};

const char *login_admit(struct request *request)
{
    const struct connection *connection = request->connection;
    const struct login *login = &connection->login;
    struct caller *caller = request->caller = caller_new(
        request->options->auth, connection->host + 1, request->api->name, &request->arena);
    if (login->stage == LOGIN_DONE) {
        caller->user = directory_user(caller->directory, view_text(login->user));
        return caller->user != NULL && caller->user->stamp == login->stamp
                   ? NULL
                   : "its user is gone, or has a new secret";
    }
    void (*handle)(struct request *) = request->api->handle;
    if (handle == handle_api_versions || handle == handle_sasl_handshake ||
        handle == handle_sasl_authenticate)
        return NULL;
    caller_audit_failed_login(caller, (struct view){0}, "it did not log in");
    return "it did not log in; authentication is on, so clients need SASL";
}

void login_decode_bare(struct request *request)
{
    struct kafka_sasl_authenticate_request *body = arena_alloc(&request->arena, sizeof *body);
    body->token = buf_view(&request->frame);
    request->api = kafka_api_find(SASL_AUTHENTICATE_KEY);
    request->body = body;
    request->response = arena_alloc(&request->arena, request->api->response_type()->size);
    request->is_bare = true;
}

void handle_sasl_handshake(struct request *request)
{
    const struct kafka_sasl_handshake_request *body = request->body;
    struct kafka_sasl_handshake_response *response = request->response;
    struct login *login = &request->connection->login;
    if (request->caller == NULL || login->stage != LOGIN_AWAITS_MECHANISM) {
        response->error = KAFKA_ILLEGAL_SASL_STATE;
        return;
    }
    arena_array(&request->arena, &response->mechanisms, SCRAM_HASHES + 1);
    response->mechanisms.items[SCRAM_HASHES] = view_text(PLAIN);
    bool is_known = login->is_plain = view_is(body->mechanism, PLAIN);
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++) {
        response->mechanisms.items[hash] = view_text(scram_name(hash));
        if (view_is(body->mechanism, scram_name(hash))) {
            login->scram.hash = hash;
            is_known = true;
        }
    }
    response->error = is_known ? KAFKA_NONE : KAFKA_UNSUPPORTED_SASL_MECHANISM;
    login->stage = is_known ? LOGIN_AWAITS_TOKEN : LOGIN_FAILED;
    login->has_bare_tokens = request->format.version == 0;
}

static void accept_user(struct request *request, struct view name, int64_t stamp)
{
    struct login *login = &request->connection->login;
    snprintf(login->user, sizeof login->user, "%.*s", VIEW_ARGS(name));
    login->stamp = stamp;
    login->stage = LOGIN_DONE;
}

static void refuse(struct request *request, struct view name)
{
    struct kafka_sasl_authenticate_response *response = request->response;
    caller_audit_failed_login(request->caller, name, "wrong user or secret");
    response->error = KAFKA_SASL_AUTHENTICATION_FAILED;
    response->message = view_text("Authentication failed: wrong user or secret");
    request->connection->login.stage = LOGIN_FAILED;
    request->mute_ms = FAILURE_DELAY_MS;
    request->answer_after_mute = true;
    request->hang_up = request->is_bare; /* which has no room for an error */
}

static void take_plain(struct request *request, struct view token)
{
    struct view acting_as = view_split(&token, 0);
    struct view name = view_split(&token, 0);
    const struct user *user = directory_check_secret(request->caller->directory, name, token);
    if (user != NULL && (acting_as.size == 0 || view_equal(acting_as, name)))
        accept_user(request, name, user->stamp);
    else
        refuse(request, name);
}

static void take_scram(struct request *request, struct view token)
{
    struct kafka_sasl_authenticate_response *response = request->response;
    struct scram *scram = &request->connection->login.scram;
    OWNED(buf_free) struct buf answer = {0};
    bool is_first = scram->transcript.size == 0;
    if (!(is_first ? scram_first(scram, request->caller->directory, token, &answer)
                   : scram_final(scram, token, &answer)))
        refuse(request, buf_view(&scram->user));
    else if (!is_first)
        accept_user(request, buf_view(&scram->user), scram->stamp);
    response->token = arena_copy(&request->arena, buf_view(&answer));
}

void handle_sasl_authenticate(struct request *request)
{
    const struct kafka_sasl_authenticate_request *body = request->body;
    struct kafka_sasl_authenticate_response *response = request->response;
    const struct login *login = &request->connection->login;
    if (login->stage != LOGIN_AWAITS_TOKEN) {
        response->error = KAFKA_ILLEGAL_SASL_STATE;
        response->message = view_text("this connection is not logging in");
    } else if (login->is_plain) {
        take_plain(request, body->token);
    } else {
        take_scram(request, body->token);
    }
}
