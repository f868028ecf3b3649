#include "access/auth/certificate.h"

#include "base/settings_file.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static enum status add_line(void *text, struct view line, struct error *err)
{
    (void)err;
    buf_printf(text, "%.*s\n", VIEW_ARGS(line));
    return OK;
}

static enum status refuse(const char *path, const char *wanted, struct error *err)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    return error_set(err, ERR_INVALID, "%s must be %s: %s", path, wanted,
                     reason ? reason : "it is not");
}

enum status certificate_load(struct certificate *certificate, const char *chain_path,
                             const char *key_path, struct error *err)
{
    TRY(settings_file_read(chain_path, add_line, &certificate->chain, err));
    TRY(settings_file_read(key_path, add_line, &certificate->key, err));
    SSL_CTX *context = certificate->context = SSL_CTX_new(TLS_server_method());
    ASSERT(context != NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or it would ask at the terminal */
    if (SSL_CTX_use_certificate_chain_file(context, chain_path) != 1)
        return refuse(chain_path, "certificates in PEM", err);
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse(key_path, "the certificate's key, in PEM and not encrypted", err);
    return OK;
}

void certificate_free(struct certificate *certificate)
{
    buf_free(&certificate->chain);
    buf_free(&certificate->key);
    SSL_CTX_free(certificate->context);
}
