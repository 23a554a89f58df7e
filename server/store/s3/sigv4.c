#include "server/store/s3/sigv4.h"

#include "server/base/system.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { digest_bytes = 32 };

char *sigv4_encode(struct arena *arena, const char *text, bool keep_slashes)
{
    char *encoded = arena_reserve(arena, 3 * strlen(text) + 1), *at = encoded;
    for (; *text != '\0'; text++) {
        unsigned char c = (unsigned char)*text;
        if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
            strchr("-._~", c) != NULL || (c == '/' && keep_slashes)) {
            *at++ = *text;
        } else {
            *at++ = '%';
            *at++ = "0123456789ABCDEF"[c >> 4];
            *at++ = "0123456789ABCDEF"[c & 15];
        }
    }
    *at = '\0';
    return encoded;
}

char *sigv4_base64(struct arena *arena, struct bytes bytes)
{
    unsigned char *text = arena_reserve(arena, (bytes.len + 2) / 3 * 4 + 1);
    EVP_EncodeBlock(text, bytes.data, (int)bytes.len);
    return (char *)text;
}

static struct bytes hash(struct arena *arena, const struct bytes *parts, size_t count)
{
    uint8_t *digest = arena_reserve(arena, digest_bytes);
    system_sha256_of_parts(parts, count, digest);
    return (struct bytes){digest, digest_bytes};
}

static struct bytes authenticate(struct arena *arena, struct bytes key, const char *text)
{
    uint8_t *code = arena_reserve(arena, digest_bytes);
    if (HMAC(EVP_sha256(), key.data, (int)key.len, (const uint8_t *)text, strlen(text), code,
             NULL) == NULL)
        abort();
    return (struct bytes){code, digest_bytes};
}

/* By name alone: ':' sorts after '-', which would misplace a name that begins another. */
static int compare_headers(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    size_t a_length = strcspn(a, ":"), b_length = strcspn(b, ":");
    int order = memcmp(a, b, MIN(a_length, b_length));
    return order != 0 ? order : (a_length > b_length) - (a_length < b_length);
}

void sigv4_sign(struct arena *arena, struct sigv4_request *request, const struct aws_keys *keys,
                const char *region, int64_t now_ns)
{
    char moment[32];
    struct tm parts;
    gmtime_r(&(time_t){now_ns / NS_PER_SECOND}, &parts);
    (void)strftime(moment, sizeof(moment), "%Y%m%dT%H%M%SZ", &parts);
    const char *day = arena_strndup(arena, moment, strlen("YYYYMMDD"));
    const char *service = request->service != NULL ? request->service : "s3";
    struct bytes digest = hash(arena, request->parts, request->part_count);
    const char *content_hash = bytes_hex(arena, digest);

    text_list *headers = &request->headers;
    LIST_PUSH(arena, headers, arena_printf(arena, "host:%s", request->host));
    LIST_PUSH(arena, headers, arena_printf(arena, "x-amz-content-sha256:%s", content_hash));
    LIST_PUSH(arena, headers, arena_printf(arena, "x-amz-date:%s", moment));
    if (request->with_checksum)
        LIST_PUSH(arena, headers,
                  arena_printf(arena, "x-amz-checksum-sha256:%s", sigv4_base64(arena, digest)));
    if (keys->token != NULL)
        LIST_PUSH(arena, headers, arena_printf(arena, "x-amz-security-token:%s", keys->token));
    qsort(headers->items, headers->count, sizeof(*headers->items), compare_headers);

    const char *lines = "", *names = "";
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i];
        lines = arena_printf(arena, "%s%s\n", lines, header);
        names = arena_printf(arena, "%s%s%.*s", names, i > 0 ? ";" : "", (int)strcspn(header, ":"),
                             header);
    }
    struct bytes canonical =
        bytes_of_text(arena_printf(arena, "%s\n%s\n%s\n%s\n%s\n%s", request->method, request->path,
                                   request->query, lines, names, content_hash));
    const char *scope = arena_printf(arena, "%s/%s/%s/aws4_request", day, region, service);
    const char *statement = arena_printf(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", moment, scope,
                                         bytes_hex(arena, hash(arena, &canonical, 1)));

    const char *chain[] = {day, region, service, "aws4_request", statement};
    struct bytes code = bytes_of_text(arena_printf(arena, "AWS4%s", keys->secret));
    for (size_t i = 0; i < ARRAY_LEN(chain); i++)
        code = authenticate(arena, code, chain[i]);
    LIST_PUSH(arena, headers,
              arena_printf(arena,
                           "authorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, "
                           "Signature=%s",
                           keys->id, scope, names, bytes_hex(arena, code)));
}
