#include "server/store/s3/s3_dialect.h"

#include "server/store/s3/aws_config.h"
#include "server/store/s3/sigv4.h"

#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

enum { customer_key_bytes = 32, customer_key_base64_bytes = 44 };

static void add_option(struct arena *arena, struct s3_dialect *dialect, const char *key,
                       const char *value)
{
    LIST_PUSH(arena, &dialect->client_options, key);
    LIST_PUSH(arena, &dialect->client_options, value);
}

static void add_encryption_header(struct arena *arena, text_list *headers, const char *suffix,
                                  const char *value)
{
    LIST_PUSH(arena, headers,
              arena_printf(arena, "x-amz-server-side-encryption%s:%s", suffix, value));
}

/* The key is a secret, so clients must have it already. */
static enum status read_customer_key(struct arena *arena, struct s3_dialect *dialect,
                                     struct error *err)
{
    const char *text = aws_variable("AWS_SSE_CUSTOMER_KEY_BASE64");
    uint8_t key[customer_key_bytes + 1], digest[EVP_MAX_MD_SIZE];
    if (text == NULL || strlen(text) != customer_key_base64_bytes ||
        EVP_DecodeBlock(key, (const uint8_t *)text, customer_key_base64_bytes) != sizeof(key))
        return error_set(err, STATUS_INVALID,
                         "AWS_SSE_CUSTOMER_KEY_BASE64: sse-c needs a key of 32 bytes, in base64");
    unsigned digest_bytes = 0;
    if (!EVP_Digest(key, customer_key_bytes, digest, &digest_bytes, EVP_md5(), NULL))
        return error_set(err, STATUS_UNSUPPORTED, "sse-c needs MD5, which OpenSSL here refuses");
    text_list *lists[] = {&dialect->read_headers, &dialect->write_headers};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        add_encryption_header(arena, lists[i], "-customer-algorithm", "AES256");
        add_encryption_header(arena, lists[i], "-customer-key", text);
        add_encryption_header(arena, lists[i], "-customer-key-md5",
                              sigv4_base64(arena, (struct bytes){digest, digest_bytes}));
    }
    return STATUS_OK;
}

static enum status read_encryption(struct arena *arena, struct s3_dialect *dialect,
                                   struct error *err)
{
    const char *kind = aws_variable("AWS_SERVER_SIDE_ENCRYPTION");
    if (kind == NULL)
        return STATUS_OK;
    add_option(arena, dialect, "aws_server_side_encryption", kind);
    if (text_equal(kind, "sse-c"))
        return read_customer_key(arena, dialect, err);
    bool uses_kms = text_equal(kind, "aws:kms") || text_equal(kind, "aws:kms:dsse");
    if (!uses_kms && !text_equal(kind, "AES256"))
        return error_set(err, STATUS_INVALID,
                         "AWS_SERVER_SIDE_ENCRYPTION: expected AES256, aws:kms, aws:kms:dsse or "
                         "sse-c, found %s",
                         kind);
    add_encryption_header(arena, &dialect->write_headers, "", kind);

    const char *key_id = aws_variable("AWS_SSE_KMS_KEY_ID");
    if (key_id != NULL && (!uses_kms || strpbrk(key_id, " \t\r\n") != NULL))
        return error_set(err, STATUS_INVALID,
                         "AWS_SSE_KMS_KEY_ID: expected a key's id, alias or ARN with no white "
                         "space, beside AWS_SERVER_SIDE_ENCRYPTION=aws:kms");
    if (key_id != NULL) {
        add_encryption_header(arena, &dialect->write_headers, "-aws-kms-key-id", key_id);
        add_option(arena, dialect, "aws_sse_kms_key_id", key_id);
    }
    const char *variable = "AWS_SSE_BUCKET_KEY_ENABLED";
    bool bucket_key = false;
    TRY(aws_switch(aws_variable(variable), variable, &bucket_key, err));
    if (aws_variable(variable) != NULL) {
        const char *value = bucket_key ? "true" : "false";
        add_encryption_header(arena, &dialect->write_headers, "-bucket-key-enabled", value);
        add_option(arena, dialect, "aws_sse_bucket_key_enabled", value);
    }
    return STATUS_OK;
}

enum status s3_dialect_read(struct arena *arena, struct s3_dialect *out, struct error *err)
{
    /* Until a probe has shown more. A store that is opened read-only is never probed. */
    *out = (struct s3_dialect){.order = ORDER_OF_NAMES};
    TRY(read_encryption(arena, out, err));

    const char *payer = aws_variable("AWS_REQUEST_PAYER");
    bool pays = payer != NULL && strcasecmp(payer, "requester") == 0;
    if (!pays)
        TRY(aws_switch(payer, "AWS_REQUEST_PAYER", &pays, err));
    if (pays) {
        LIST_PUSH(arena, &out->common_headers, "x-amz-request-payer:requester");
        add_option(arena, out, "aws_request_payer", "true");
    }
    /* Any checksum satisfies a bucket, and the signature has computed SHA-256 already. */
    out->needs_checksum = aws_variable("AWS_CHECKSUM_ALGORITHM") != NULL;
    return STATUS_OK;
}
