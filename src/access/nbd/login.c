#include "access/nbd/login.h"

#include <inttypes.h>
#include <openssl/ssl.h>
#include <stdio.h>

static struct digest key_of_user(const struct directory *directory, const struct user *user)
{
    OWNED(buf_free) struct buf subject = {0};
    buf_printf(&subject, "%s %" PRId64, user->name, user->stamp);
    return directory_derive(directory, "nbd", buf_view(&subject));
}

struct digest_text nbd_key_of(const struct directory *directory, const struct user *user)
{
    return digest_hex(key_of_user(directory, user));
}

/* The claim that the handshake is checking. */
struct attempt {
    struct directory *directory;
    const struct user *user;
};

/* OpenSSL asks until it has a key, and then fails unless the client proves that one. */
static unsigned find_key(SSL *tls, const char *identity, unsigned char *key, unsigned room)
{
    struct attempt *attempt = SSL_get_app_data(tls);
    attempt->user = directory_user(attempt->directory, view_text(identity));
    if (attempt->user == NULL)
        return 0;
    struct digest found = key_of_user(attempt->directory, attempt->user);
    ASSERT(found.size <= room);
    memcpy(key, found.bytes, found.size);
    return (unsigned)found.size;
}

struct ssl_ctx_st *login_context_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    ASSERT(context != NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    /* A key that comes with no word of its hash goes with SHA-256. */
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_server_callback(context, find_key);
    return context;
}

bool login_start_tls(struct nbd_session *session)
{
    struct caller *caller = session->caller;
    if (caller == NULL)
        return link_start_tls(&session->link, session->service->tls, NULL);
    struct attempt attempt = {auth_directory(caller->auth)};
    bool is_proven = link_start_tls(&session->link, session->service->tls, &attempt) &&
                     attempt.user != NULL && SSL_session_reused(session->link.tls);
    LOCKED(&session->lock);
    directory_release(&caller->directory);
    caller->directory = attempt.directory;
    if (is_proven)
        caller->user = attempt.user;
    else
        caller_audit_failed_login(caller, view_text(attempt.user ? attempt.user->name : ""),
                                  "wrong user or key");
    return is_proven;
}

static struct acl_question question_about(enum right right, struct view name)
{
    return (struct acl_question){right, RESOURCE_VOLUME, volume_name_base(name)};
}

bool login_may(struct nbd_session *session, enum right right, struct view name)
{
    LOCKED(&session->lock);
    return caller_may(session->caller, question_about(right, name));
}

enum status login_require(struct nbd_session *session, enum right right, struct view name,
                          struct error *err)
{
    LOCKED(&session->lock);
    return caller_require(session->caller, question_about(right, name), err);
}

struct volume_writer login_describe(struct nbd_session *session)
{
    struct volume_writer who;
    LOCKED(&session->lock);
    const struct user *user = session->caller ? session->caller->user : NULL;
    snprintf(who.text, sizeof who.text, "%s at %s", user ? user->name : "a client", session->host);
    return who;
}

void login_begin_transmission(struct nbd_session *session)
{
    LOCKED(&session->lock);
    session->is_transmitting = true;
    session->granted = device_volume(session->device)->name;
    session->is_writer = device_is_writable(session->device);
    OWNED(buf_free) struct buf what = {0};
    buf_printf(&what, "%s volume %s", session->is_writer ? "write" : "read", session->granted.text);
    caller_audit_allowed(session->caller, buf_text(&what));
}

static bool keeps_right(const struct nbd_session *session, enum right right)
{
    return caller_require(session->caller, question_about(right, view_text(session->granted.text)),
                          &(struct error){0}) == OK;
}

static bool follow_directory(struct caller *caller)
{
    OWNED(directory_release) struct directory *other = auth_directory(caller->auth);
    if (other == caller->directory)
        return true;
    const struct user *user = directory_user(other, view_text(caller->user->name));
    if (user == NULL || user->stamp != caller->user->stamp) {
        caller_audit_failed_login(caller, view_text(caller->user->name),
                                  "its user is gone, or has a new secret");
        return false;
    }
    directory_release(&caller->directory);
    caller->directory = directory_retain(other);
    caller->user = user;
    return true;
}

bool login_holds(struct nbd_session *session)
{
    LOCKED(&session->lock);
    if (session->caller == NULL || session->caller->user == NULL || session->is_revoked)
        return !session->is_revoked;
    session->is_revoked = !follow_directory(session->caller) ||
                          (session->is_transmitting && !keeps_right(session, RIGHT_READ)) ||
                          (session->is_writer && !keeps_right(session, RIGHT_WRITE));
    return !session->is_revoked;
}
