#include "server/store/s3/sts.h"

#include "server/base/system.h"
#include "server/store/s3/xml.h"

#include <string.h>

enum { reply_bytes_max = 1 << 18, tries_max = 6, pause_ms_first = 50 };

enum status aws_ask(const struct aws_call *call, const char *who, struct exchange *exchange,
                    struct error *err)
{
    exchange->arena = call->arena;
    exchange->bytes_max = reply_bytes_max;
    const struct exchange request = *exchange;
    for (unsigned tries = 1;; tries++) {
        *exchange = request;
        transport_run(call->transport, exchange, call->deadline_ns);
        long status = exchange->status;
        if (status == 200)
            return STATUS_OK;
        const struct xml *reply = xml_parse(call->arena, exchange->body);
        const char *code = aws_word(xml_text(xml_child(reply, "Error"), "Code"));
        code = code != NULL ? code : "";
        bool may_pass = status == 0 ? !exchange->hopeless
                                    : status >= 500 || aws_is_throttling(status, code) ||
                                          text_equal(code, "IDPCommunicationError");
        uint32_t random;
        system_random(&random, sizeof(random));
        unsigned shortest_ms = pause_ms_first << (tries - 1);
        unsigned pause_ms = shortest_ms + random % shortest_ms;
        if (may_pass && tries < tries_max &&
            system_monotonic_ns() + (int64_t)pause_ms * NS_PER_MS < call->deadline_ns)
            system_sleep_ms(pause_ms);
        else if (status == 0)
            return error_set(err, STATUS_UNAVAILABLE, "cannot reach %s: %s", who,
                             exchange->failure);
        else
            return error_set(err, STATUS_UNAVAILABLE, "%s answered %ld%s%s", who, status,
                             *code != '\0' ? " " : "", code);
    }
}

enum status aws_session_check(const struct aws_session *session, struct error *err)
{
    const struct aws_keys *keys = &session->keys;
    if (keys->id == NULL || keys->secret == NULL)
        return error_set(err, STATUS_UNAVAILABLE, "the %s is missing",
                         keys->id == NULL ? "access key id" : "secret access key");
    if (strpbrk(keys->id, "\r\n") || (keys->token != NULL && strpbrk(keys->token, "\r\n")))
        return error_set(err, STATUS_UNAVAILABLE,
                         "the access key id or the token has a line break");
    if (session->expires_ns != 0 && session->expires_ns <= system_now_ns())
        return error_set(err, STATUS_UNAVAILABLE, "they have expired; check this machine's clock");
    return STATUS_OK;
}

static void add_field(struct arena *arena, const char **form, const char *name, const char *value)
{
    if (value != NULL)
        *form = arena_printf(arena, "%s&%s=%s", *form, name, sigv4_encode(arena, value, false));
}

/* With a web identity `token`, or else signed with `keys`. */
static enum status assume(const struct aws_call *call, const struct aws_endpoint *endpoint,
                          const struct sts_role *role, const char *token,
                          const struct aws_keys *keys, struct aws_session *out, struct error *err)
{
    struct arena *arena = call->arena;
    const char *action = token != NULL ? "AssumeRoleWithWebIdentity" : "AssumeRole";
    const char *form = arena_printf(arena, "Action=%s&Version=2011-06-15", action);
    add_field(arena, &form, "RoleArn", role->arn);
    add_field(arena, &form, "RoleSessionName", role->session_name);
    add_field(arena, &form, "Policy", role->policy);
    add_field(arena, &form, "WebIdentityToken", token);
    if (role->duration_s > 0)
        form = arena_printf(arena, "%s&DurationSeconds=%u", form, role->duration_s);

    const struct url *url = &endpoint->url;
    struct bytes body = bytes_of_text(form);
    struct sigv4_request request = {.service = "sts",
                                    .method = "POST",
                                    .host = url->host,
                                    .path = *url->path != '\0' ? url->path : "/",
                                    .query = "",
                                    .parts = &body,
                                    .part_count = 1};
    LIST_PUSH(arena, &request.headers, "content-type:application/x-www-form-urlencoded");
    if (keys != NULL)
        sigv4_sign(arena, &request, keys, endpoint->region, system_now_ns());
    struct exchange exchange = {
        .method = request.method,
        .url = arena_printf(arena, "%s://%s%s", url->scheme, url->host, request.path),
        .headers = request.headers,
        .parts = &body,
        .part_count = 1};
    TRY(aws_ask(call, "STS", &exchange, err));

    const struct xml *result =
        xml_child(xml_parse(arena, exchange.body), arena_printf(arena, "%sResult", action));
    const struct xml *found = xml_child(result, "Credentials");
    if (found == NULL)
        return error_set(err, STATUS_UNAVAILABLE, "the answer has no keys; is that endpoint STS?");
    out->keys =
        (struct aws_keys){xml_text(found, "AccessKeyId"), xml_text(found, "SecretAccessKey"),
                          xml_text(found, "SessionToken")};
    out->expires_ns = xml_time_ns(xml_text(found, "Expiration"));
    return aws_session_check(out, err);
}

enum status sts_assume(const struct aws_call *call, const struct aws_endpoint *endpoint,
                       const struct sts_role *role, const struct aws_keys *keys,
                       struct aws_session *out, struct error *err)
{
    return assume(call, endpoint, role, NULL, keys, out, err);
}

enum status sts_assume_with_token(const struct aws_call *call, const struct aws_endpoint *endpoint,
                                  const struct sts_role *role, const char *token,
                                  struct aws_session *out, struct error *err)
{
    return assume(call, endpoint, role, token, NULL, out, err);
}
