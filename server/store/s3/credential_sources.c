#include "server/store/s3/credential_sources.h"

#include "server/base/system.h"
#include "server/store/s3/aws_endpoints.h"
#include "server/store/s3/xml.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>

struct fetch {
    const struct credential_sources *sources;
    struct aws_call call;
    struct aws_profile profile;
    struct aws_session found;
};

static enum status from_web_identity(struct fetch *fetch, const char *token_file, struct error *err)
{
    struct arena *arena = fetch->call.arena;
    const char *role = aws_setting(&fetch->profile, "AWS_ROLE_ARN", "role_arn");
    const char *session =
        aws_setting(&fetch->profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
    if (role == NULL)
        return error_set(err, STATUS_INVALID, "a web identity token needs AWS_ROLE_ARN as well");
    struct aws_endpoint endpoint;
    TRY(aws_endpoint_find(arena, &fetch->profile, AWS_STS, &endpoint, err));
    char *token = NULL;
    TRY(aws_read_file(arena, token_file, &token, err));
    struct sts_role request = {.arn = role,
                               .session_name = session != NULL ? session : "lance-commitd"};
    return sts_assume_with_token(&fetch->call, &endpoint, &request, token, &fetch->found, err);
}

static const char *copy_member(struct arena *arena, const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL && *text != '\0' ? arena_strdup(arena, text) : NULL;
}

static enum status ask_for_keys(struct fetch *fetch, const char *who, struct exchange *exchange,
                                struct error *err)
{
    TRY(aws_ask(&fetch->call, who, exchange, err));
    json_t *reply = json_loadb((const char *)exchange->body.data, exchange->body.len, 0, NULL);
    fetch->found.keys = (struct aws_keys){copy_member(fetch->call.arena, reply, "AccessKeyId"),
                                          copy_member(fetch->call.arena, reply, "SecretAccessKey"),
                                          copy_member(fetch->call.arena, reply, "Token")};
    fetch->found.expires_ns = xml_time_ns(copy_member(fetch->call.arena, reply, "Expiration"));
    json_decref(reply);
    return STATUS_OK;
}

/* The hosts to which AWS's own tools send a container's token in the clear. */
static bool is_container_host(const struct url *url)
{
    return url_is_loopback(url) || text_equal(url->name, "169.254.170.2") ||
           text_equal(url->name, "169.254.170.23") || text_equal(url->name, "[fd00:ec2::23]");
}

static enum status from_container(struct fetch *fetch, const char *url, struct error *err)
{
    struct arena *arena = fetch->call.arena;
    const char *who = "the container's credential service";
    struct url parts;
    TRY(url_parse(arena, url, who, &parts, err));
    if (text_equal(parts.scheme, "http") && !is_container_host(&parts))
        return error_set(err, STATUS_INVALID, "%s must use https, or be local", who);
    const char *token = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const char *token_file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (token_file != NULL) {
        char *text = NULL;
        TRY(aws_read_file(arena, token_file, &text, err));
        token = text;
    }
    struct exchange exchange = {.method = "GET", .url = url, .direct = true};
    if (token != NULL && strpbrk(token, "\r\n") != NULL)
        return error_set(err, STATUS_INVALID, "the container's token has a line break");
    if (token != NULL)
        LIST_PUSH(arena, &exchange.headers, arena_printf(arena, "authorization:%s", token));
    return ask_for_keys(fetch, who, &exchange, err);
}

static const char *first_line(struct arena *arena, struct bytes body)
{
    char *text = arena_strndup(arena, (const char *)body.data, body.len);
    text[strcspn(text, "\r\n")] = '\0';
    return text;
}

static enum status from_instance(struct fetch *fetch, struct error *err)
{
    struct arena *arena = fetch->call.arena;
    const char *who = "the instance metadata service";
    const char *disabled = aws_variable("AWS_EC2_METADATA_DISABLED");
    if (disabled != NULL && strcasecmp(disabled, "true") == 0)
        return error_set(err, STATUS_INVALID, "AWS_EC2_METADATA_DISABLED forbids asking %s", who);
    const char *url = aws_setting(&fetch->profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                  "ec2_metadata_service_endpoint");
    struct url parts;
    TRY(url_parse(arena, url != NULL ? url : "http://169.254.169.254", who, &parts, err));
    url = arena_printf(arena, "%s://%s%s/latest", parts.scheme, parts.host, parts.path);

    struct exchange token = {
        .method = "PUT", .url = arena_printf(arena, "%s/api/token", url), .direct = true};
    LIST_PUSH(arena, &token.headers, "x-aws-ec2-metadata-token-ttl-seconds:60");
    TRY(aws_ask(&fetch->call, who, &token, err));

    struct exchange role = {.method = "GET",
                            .url =
                                arena_printf(arena, "%s/meta-data/iam/security-credentials/", url),
                            .direct = true};
    LIST_PUSH(arena, &role.headers,
              arena_printf(arena, "x-aws-ec2-metadata-token:%s", first_line(arena, token.body)));
    struct exchange keys = role;
    TRY(aws_ask(&fetch->call, who, &role, err));
    keys.url = arena_printf(arena, "%s%s", role.url, first_line(arena, role.body));
    return ask_for_keys(fetch, who, &keys, err);
}

/* Going on to the next source would act under an identity that the operator did not choose. */
static enum status refuse_other_profiles(const struct aws_profile *profile, struct error *err)
{
    static const char *const keys[] = {"role_arn", "credential_process", "sso_session",
                                       "sso_start_url"};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (aws_profile_get(profile, keys[i]) != NULL)
            return error_set(err, STATUS_INVALID,
                             "the profile \"%s\" uses %s, which is not supported; export its keys",
                             profile->name, keys[i]);
    }
    return STATUS_OK;
}

static enum status from_first_source(struct fetch *fetch, struct error *err)
{
    fetch->found.keys =
        (struct aws_keys){aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                          aws_variable("AWS_SESSION_TOKEN")};
    if (credential_sources_are_fixed())
        return STATUS_OK;

    const struct aws_profile *profile = &fetch->profile;
    TRY(aws_profile_read(fetch->call.arena, &fetch->profile, err));
    const char *token_file =
        aws_setting(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (token_file != NULL)
        return from_web_identity(fetch, token_file, err);

    TRY(refuse_other_profiles(profile, err));
    fetch->found.keys = (struct aws_keys){aws_profile_get(profile, "aws_access_key_id"),
                                          aws_profile_get(profile, "aws_secret_access_key"),
                                          aws_profile_get(profile, "aws_session_token")};
    if (fetch->found.keys.id != NULL || fetch->found.keys.secret != NULL)
        return STATUS_OK;

    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = path != NULL ? arena_printf(fetch->call.arena, "http://169.254.170.2%s", path)
                                   : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (url != NULL)
        return from_container(fetch, url, err);
    if (fetch->sources->instance_metadata)
        return from_instance(fetch, err);
    return error_set(err, STATUS_INVALID,
                     "none found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, use a profile, "
                     "a web identity or a container's role, or pass --s3-instance-metadata");
}

bool credential_sources_are_fixed(void)
{
    return aws_variable("AWS_ACCESS_KEY_ID") != NULL ||
           aws_variable("AWS_SECRET_ACCESS_KEY") != NULL;
}

enum status credential_sources_fetch(const struct credential_sources *sources, struct arena *arena,
                                     struct aws_session *out, struct error *err)
{
    struct fetch fetch = {
        .sources = sources,
        .call = {sources->transport, arena, system_monotonic_ns() + sources->patience_ns}};
    TRY(from_first_source(&fetch, err));
    *out = fetch.found;
    return aws_session_check(out, err);
}
