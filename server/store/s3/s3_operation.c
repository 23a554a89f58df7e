/* No failed reply proves that a conditional PUT did not land, not even a 412, which our own earlier
 * sending can cause. So a CREATE that fails reads the name back:
 *
 *   our bytes    it succeeded
 *   other bytes  it lost, and no sending that is still under way can land
 *   nothing      it is sent again; if that never settles it, the outcome is unknown */
#include "server/store/s3/s3_operation.h"

#include "server/base/system.h"
#include "server/store/s3/aws_config.h"
#include "server/store/s3/xml.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>

enum { page_bytes_max = 16 << 20, other_bytes_max = 1 << 16 };
static const uint64_t object_bytes_max = 5ULL << 30; /* the most that one PUT can write */

const char s3_condition_failed[] = "it already exists";
const char s3_access_denied[] = "the credentials do not allow this";

struct s3_operation s3_operation_begin(struct arena *arena, struct s3_dialect *dialect,
                                       const struct store_task *task)
{
    return (struct s3_operation){.task = task,
                                 .arena = arena,
                                 .dialect = dialect,
                                 .listing = {.order = dialect->order},
                                 .with_checksum = dialect->needs_checksum};
}

static void add_headers(struct arena *arena, struct sigv4_request *request,
                        const text_list *headers)
{
    for (size_t i = 0; i < headers->count; i++)
        LIST_PUSH(arena, &request->headers, headers->items[i]);
}

void s3_operation_request(const struct s3_operation *operation, struct sigv4_request *request,
                          struct exchange *exchange)
{
    static const char *const methods[] = {
        [STORE_GET] = "GET", [STORE_STAT] = "HEAD",     [STORE_CREATE] = "PUT",
        [STORE_PUT] = "PUT", [STORE_DELETE] = "DELETE", [STORE_LIST] = "GET"};
    struct arena *arena = exchange->arena;
    const struct store_call *call = operation->task->call;
    uint64_t tail = 0;
    *request = (struct sigv4_request){.method = methods[call->verb], .query = ""};
    exchange->bytes_max = other_bytes_max;
    if (operation->reading_back) {
        request->method = "GET";
        exchange->bytes_max = tail = MAX(call_content_size(call), 1);
    } else if (call->verb == STORE_GET) {
        tail = call->tail;
        exchange->bytes_max = call->bytes_max > 0 ? call->bytes_max : object_bytes_max;
        exchange->body_arena = operation->arena;
    } else if (call->verb == STORE_LIST) {
        request->query = s3_listing_query(arena, &operation->listing, operation->task);
        exchange->bytes_max = page_bytes_max;
    } else if (call->verb == STORE_CREATE || call->verb == STORE_PUT) {
        request->parts = call->parts;
        request->part_count = call->part_count;
        request->with_checksum = operation->with_checksum;
        add_headers(arena, request, &operation->dialect->write_headers);
        if (call->verb == STORE_CREATE)
            LIST_PUSH(arena, &request->headers, "if-none-match:*");
    }
    add_headers(arena, request, &operation->dialect->common_headers);
    if (operation->reading_back || call->verb <= STORE_STAT)
        add_headers(arena, request, &operation->dialect->read_headers);
    if (tail > 0)
        LIST_PUSH(arena, &request->headers, arena_printf(arena, "range:bytes=-%" PRIu64, tail));
}

static const char *advice_for(const char *code, long status)
{
    static const char *const advice[][2] = {
        {"NoSuchBucket", "the bucket does not exist"},
        {"InvalidAccessKeyId", "the store does not know the access key id"},
        {"SignatureDoesNotMatch", "the secret access key is wrong"},
        {"RequestTimeTooSkewed", "this machine's clock is too far from the store's"},
        {"ExpiredToken", "the session token has expired"},
        {"InvalidToken", "the session token is wrong"},
        {"InvalidTokenId", "the session token is wrong"},
        {"AuthorizationHeaderMalformed", "the region is wrong; set AWS_REGION"},
        {"NotImplemented", "the store lacks something we need, such as create-if-absent"},
    };
    for (size_t i = 0; i < ARRAY_LEN(advice); i++) {
        if (text_equal(code, advice[i][0]))
            return advice[i][1];
    }
    if (aws_is_throttling(status, code))
        return "the store is too busy";
    if (status == 507)
        return "the store is full";
    return status / 100 == 3 ? "the region or the endpoint is wrong" : "the request failed";
}

static const char *permission_for(const struct s3_operation *operation)
{
    enum store_verb verb = operation->reading_back ? STORE_GET : operation->task->call->verb;
    if (verb == STORE_LIST)
        return "s3:ListBucket, and AWS_REQUEST_PAYER if the requester pays";
    if (verb == STORE_DELETE)
        return "s3:DeleteObject";
    if (verb <= STORE_STAT)
        return "s3:GetObject, and s3:ListBucket to learn that an object is missing";
    return "s3:PutObject, and AWS_SERVER_SIDE_ENCRYPTION if the bucket demands encryption";
}

/* The server's own message is left out: it can quote the request, token and all. */
static const char *describe_failure(const struct s3_operation *operation,
                                    const struct exchange *reply, const struct xml *error,
                                    const char *code)
{
    struct arena *arena = operation->arena;
    if (reply->status == 0)
        return arena_printf(arena, "no answer from the store: %s", reply->failure);
    const char *advice = advice_for(code, reply->status);
    if (text_equal(code, "AccessDenied") || (reply->status == 403 && *code == '\0'))
        advice =
            arena_printf(arena, "%s; it takes %s", s3_access_denied, permission_for(operation));
    const char *region = aws_word(exchange_header(reply, "x-amz-bucket-region"));
    region = region != NULL ? region : aws_word(xml_text(error, "Region"));
    if (region != NULL && strstr(advice, "region") != NULL)
        advice = arena_printf(arena, "%s (the bucket is in %s)", advice, region);
    return arena_printf(arena, "%s (HTTP %ld%s%s)", advice, reply->status, *code ? " " : "", code);
}

static bool may_pass(const struct exchange *reply, const char *code)
{
    long status = reply->status;
    return status == 0
               ? !reply->hopeless
               : status == 408 || status == 409 ||
                     (status >= 500 && status != 501 && status != 507) ||
                     text_after(code, "RequestTimeout") != NULL ||
                     text_equal(code, "PriorRequestNotComplete") || text_equal(code, "BadDigest");
}

/* The reply to a HEAD has no body, so there Amazon's ExpiredToken is a bare 400. */
static bool blames_keys(const struct exchange *reply, const char *code)
{
    return text_equal(code, "ExpiredToken") || text_equal(code, "TokenRefreshRequired") ||
           text_after(code, "InvalidToken") != NULL || text_equal(code, "InvalidAccessKeyId") ||
           (reply->status == 400 && text_equal(reply->method, "HEAD"));
}

/* A bucket with Object Lock refuses a write without one. Some other stores refuse a write with
 * one, so it is sent only where it has been asked for. */
static bool may_want_checksum(const struct s3_operation *operation, const struct exchange *reply,
                              const char *code)
{
    return !operation->with_checksum && text_equal(reply->method, "PUT") &&
           (text_equal(code, "InvalidRequest") || text_equal(code, "MissingContentMD5"));
}

static void read_identity(const struct s3_operation *operation, const struct exchange *reply)
{
    struct store_call *call = operation->task->call;
    const char *tag = exchange_header(reply, "etag");
    const char *date = exchange_header(reply, "last-modified");
    time_t seconds = date != NULL ? curl_getdate(date, NULL) : -1;
    call->modified_ns = seconds >= 0 && seconds < INT64_MAX / NS_PER_SECOND
                            ? (int64_t)seconds * NS_PER_SECOND
                            : system_now_ns();
    tag = tag != NULL ? tag + strspn(tag, "\"") : "";
    call->tag =
        bytes_to_text(operation->arena, (struct bytes){(const uint8_t *)tag, strcspn(tag, "\"")});
}

/* The whole object's size, from the reply to a GET or a HEAD. */
static bool read_size(const struct exchange *reply, uint64_t *size)
{
    const char *text = exchange_header(reply, "content-length");
    if (reply->status == 206) {
        const char *range = exchange_header(reply, "content-range");
        text = range != NULL && strchr(range, '/') != NULL ? strchr(range, '/') + 1 : NULL;
    } else if (!text_equal(reply->method, "HEAD")) {
        *size = reply->status == 416 ? 0 : reply->body.len; /* an empty object has no range */
        return true;
    }
    return text != NULL && text_to_u64(text, strlen(text), size);
}

static enum s3_step malformed(struct s3_operation *operation)
{
    operation->cause = "the answer is not one that S3 would give; check the endpoint";
    return S3_RETRY;
}

static enum s3_step accept_object(struct s3_operation *operation, const struct exchange *reply)
{
    struct store_call *call = operation->task->call;
    if (!read_size(reply, &call->size))
        return malformed(operation);
    read_identity(operation, reply);
    if (call->verb != STORE_GET)
        return S3_DONE;
    uint64_t length = call->tail > 0 ? MIN(call->tail, call->size) : call->size;
    if (reply->body.len < length)
        return malformed(operation);
    call->content = length > 0 ? (struct bytes){reply->body.data + reply->body.len - length, length}
                               : bytes_of_text("");
    return S3_DONE;
}

static enum s3_step accept_read_back(struct s3_operation *operation, const struct exchange *reply)
{
    struct store_call *call = operation->task->call;
    if (!read_size(reply, &call->size))
        return malformed(operation);
    bool same_size = call->size == call_content_size(call);
    if (same_size && call->size > 0 && reply->body.len != call->size)
        return malformed(operation);
    if (same_size && (call->size == 0 || call_content_equals(call, reply->body)))
        read_identity(operation, reply);
    else
        call_fail(operation->arena, call, STATUS_EXISTS, "%s",
                  operation->name_taken ? s3_condition_failed : "another writer made it first");
    return S3_DONE;
}

static enum s3_step accept_page(struct s3_operation *operation, const struct exchange *reply)
{
    enum page_result result = s3_listing_accept(operation->arena, reply->arena, &operation->listing,
                                                operation->task, reply->body);
    if (result == PAGE_MALFORMED)
        return malformed(operation);
    if (result == PAGE_UNSORTED)
        operation->dialect->order = ORDER_NONE;
    return result == PAGE_LAST ? S3_DONE : S3_CONTINUE;
}

static enum s3_step accept_success(struct s3_operation *operation, const struct exchange *reply)
{
    struct store_call *call = operation->task->call;
    if (operation->reading_back)
        return accept_read_back(operation, reply);
    if (call->verb == STORE_LIST)
        return accept_page(operation, reply);
    if (!call_writes(call))
        return accept_object(operation, reply);
    if (operation->with_checksum)
        operation->dialect->needs_checksum = true;
    call->size = call_content_size(call);
    read_identity(operation, reply);
    return S3_DONE;
}

static enum s3_step accept_absence(struct s3_operation *operation)
{
    struct store_call *call = operation->task->call;
    if (!operation->reading_back) {
        if (call->verb != STORE_DELETE)
            call_fail(operation->arena, call, STATUS_NOT_FOUND, "no such object");
    } else if (!operation->name_taken) {
        operation->reading_back = false;
        return S3_CONTINUE;
    } else {
        /* Writing it now would put it behind whatever made it obsolete. */
        call_fail(operation->arena, call,
                  operation->in_doubt ? STATUS_OUTCOME_UNKNOWN : STATUS_EXISTS,
                  "it existed a moment ago, and has been deleted");
    }
    return S3_DONE;
}

enum s3_step s3_operation_reply(struct s3_operation *operation, const struct exchange *reply)
{
    struct store_call *call = operation->task->call;
    long status = reply->status;
    bool reads_object = operation->reading_back || call->verb <= STORE_STAT;
    bool wrote = call_writes(call) && !operation->reading_back;
    if (status == 200 || status == 204 || status == 206 || (status == 416 && reads_object))
        return accept_success(operation, reply);
    if (reply->too_large && call->verb == STORE_GET) {
        call_fail(operation->arena, call, STATUS_TOO_LARGE, "it has more than %" PRIu64 " bytes",
                  reply->bytes_max);
        return S3_DONE;
    }

    const struct xml *error = status != 0 ? xml_parse(reply->arena, reply->body) : NULL;
    const char *code = aws_word(xml_text(error, "Code"));
    code = code != NULL ? code : "";
    if (status == 404 && (reads_object || call->verb == STORE_DELETE) &&
        (reply->body.len == 0 || text_equal(code, "NoSuchKey")))
        return accept_absence(operation);

    operation->cause = describe_failure(operation, reply, error, code);
    unsigned refusals = status != 0 && (status < 500 || status == 501 || status == 507);
    operation->in_doubt |= wrote && reply->sendings > refusals;
    if (wrote && call->verb == STORE_CREATE) {
        operation->name_taken = status == 412;
        operation->reading_back = operation->name_taken || operation->in_doubt;
        if (operation->name_taken)
            return S3_CONTINUE;
    }
    if (aws_is_throttling(status, code))
        return S3_SLOW_DOWN;
    if (blames_keys(reply, code))
        return S3_NEW_KEYS;
    if (may_want_checksum(operation, reply, code)) {
        operation->with_checksum = true;
        return S3_CONTINUE;
    }
    if (may_pass(reply, code) || (wrote && operation->reading_back))
        return S3_RETRY;
    s3_operation_give_up(operation);
    return S3_DONE;
}

void s3_operation_give_up(struct s3_operation *operation)
{
    bool unknown = operation->in_doubt || operation->name_taken;
    call_fail(operation->arena, operation->task->call,
              unknown ? STATUS_OUTCOME_UNKNOWN : STATUS_UNAVAILABLE, "%s",
              operation->cause != NULL ? operation->cause : "the store's deadline has passed");
}
