/* AWS Signature Version 4, for S3 and STS. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct aws_keys {
    const char *id, *secret;
    const char *token; /* or NULL */
};

struct sigv4_request {
    const char *service; /* NULL for S3 */
    const char *method, *host;
    const char *path;  /* encoded */
    const char *query; /* encoded and sorted, or empty */
    text_list headers; /* "name:value", with names in lower case */
    const struct bytes *parts;
    size_t part_count;
    bool with_checksum; /* also send the content's hash as a checksum for S3 to keep */
};

/* Percent-encodes as the signature demands, so that the same bytes can go in the URL. */
char *sigv4_encode(struct arena *arena, const char *text, bool keep_slashes);
char *sigv4_base64(struct arena *arena, struct bytes bytes);
/* Adds the host, the time, the content's hash, the token and the signature to the headers. */
void sigv4_sign(struct arena *arena, struct sigv4_request *request, const struct aws_keys *keys,
                const char *region, int64_t now_ns);
