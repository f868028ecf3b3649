/* Who a session's client is, and what it may do.
 *
 * NBD has no login of its own, so TLS is the login: the identity of a pre-shared key is the user's
 * name. Both sides prove that they have the key, so no certificate is needed.
 */
#pragma once

#include "access/nbd/session.h"

/* In hexadecimal, as qemu's and libnbd's key files have it. It changes with the user's secret. */
struct digest_text nbd_key_of(const struct directory *directory, const struct user *user);
/* For TLS 1.3 with those keys, and nothing else. */
struct ssl_ctx_st *login_context_new(void);

/* Starts TLS. With authentication on, it fails unless that shows who the user is. */
MUST_USE bool login_start_tls(struct nbd_session *session);
/* A snapshot goes by its volume's rights. */
bool login_may(struct nbd_session *session, enum right right, struct view name);
/* The same, but a refusal is audited. */
MUST_USE enum status login_require(struct nbd_session *session, enum right right, struct view name,
                                   struct error *err);
/* For people: the user, if there is one, and the host. */
struct volume_writer login_describe(struct nbd_session *session);
/* Notes and audits that the session now uses its device. */
void login_begin_transmission(struct nbd_session *session);
/* Whether the user still has its secret, and the rights that the session relies on. Any thread. */
bool login_holds(struct nbd_session *session);
