/* AWS Signature Version 4, for S3. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct aws_keys {
    const char *id, *secret;
    const char *token; /* or NULL */
};

struct sigv4_request {
    const char *method, *host;
    const char *path;  /* encoded */
    const char *query; /* encoded and sorted, or empty */
    text_list headers; /* "name:value", with names in lower case */
    const struct bytes *parts;
    size_t part_count;
};

/* Percent-encodes as the signature demands, so that the same bytes can go in the URL. */
char *sigv4_encode(struct arena *arena, const char *text, bool keep_slashes);
/* Adds the host, the time, the content's hash, the token and the signature to the headers. */
void sigv4_sign(struct arena *arena, struct sigv4_request *request, const struct aws_keys *keys,
                const char *region, int64_t now_ns);
