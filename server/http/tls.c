#include "server/http/internal.h"

#include <openssl/err.h>

static enum status refuse(SSL_CTX *context, const char *what, const char *path, struct error *err)
{
    unsigned long code = ERR_get_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    SSL_CTX_free(context);
    return error_set(err, STATUS_INVALID, "cannot use %s as the TLS %s: %s", path, what,
                     cause != NULL ? cause : "it does not match");
}

/* No ALPN protocols are offered, which keeps HTTP/2 off. */
enum status tls_load(const char *certificate, const char *key, SSL_CTX **out, struct error *err)
{
    static char no_passphrase[] = ""; /* a daemon has no terminal to ask on */
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (context == NULL)
        return refuse(context, "certificate", certificate, err);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return refuse(context, "certificate", certificate, err);
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse(context, "key", key, err);
    *out = context;
    return STATUS_OK;
}
