#include "server/store/s3/credentials.h"

#include "server/base/system.h"
#include "server/store/s3/aws_config.h"
#include "server/store/s3/xml.h"

#include <jansson.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const int64_t renewal_margin_ns = 300LL * NS_PER_SECOND;
static const int64_t reread_interval_ns = 60LL * NS_PER_SECOND; /* for keys that name no expiry */
static const int64_t retry_interval_ns = NS_PER_SECOND;
enum { reply_bytes_max = 1 << 18 };

struct credentials {
    struct transport *transport;
    const char *region;
    bool instance_metadata;

    pthread_mutex_t mutex;
    pthread_cond_t fetched;
    bool fetching;
    struct arena *arena; /* holds `keys` */
    struct aws_keys keys;
    int64_t expires_ns, renew_ns, tried_ns; /* on the wall clock */
    struct error failure;                   /* of the last try */
};

struct fetch {
    const struct credentials *credentials;
    struct arena *arena;
    int64_t deadline_ns;
    struct aws_profile profile;
    struct aws_keys keys;
    int64_t expires_ns;
};

static enum status ask(const struct fetch *fetch, const char *who, struct exchange *exchange,
                       struct error *err)
{
    exchange->arena = fetch->arena;
    exchange->bytes_max = reply_bytes_max;
    transport_run(fetch->credentials->transport, exchange, fetch->deadline_ns);
    if (exchange->status == 200)
        return STATUS_OK;
    if (exchange->status == 0)
        return error_set(err, STATUS_UNAVAILABLE, "cannot reach %s: %s", who, exchange->failure);
    const struct xml *reply = xml_parse(fetch->arena, exchange->body);
    const char *code = aws_word(xml_text(xml_child(reply, "Error"), "Code"));
    return error_set(err, STATUS_UNAVAILABLE, "%s answered %ld%s%s", who, exchange->status,
                     code != NULL ? " " : "", code != NULL ? code : "");
}

static enum status from_web_identity(struct fetch *fetch, const char *token_file, struct error *err)
{
    struct arena *arena = fetch->arena;
    const char *role = aws_setting(&fetch->profile, "AWS_ROLE_ARN", "role_arn");
    const char *session =
        aws_setting(&fetch->profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
    const char *url =
        aws_setting(&fetch->profile, "AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL", "endpoint_url");
    if (role == NULL)
        return error_set(err, STATUS_INVALID, "a web identity token needs AWS_ROLE_ARN as well");
    char *token = NULL;
    TRY(aws_read_file(arena, token_file, &token, err));
    struct bytes form = bytes_of_text(arena_printf(
        arena,
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&RoleSessionName=%s"
        "&WebIdentityToken=%s",
        sigv4_encode(arena, role, false),
        sigv4_encode(arena, session != NULL ? session : "lance-commitd", false),
        sigv4_encode(arena, token, false)));
    struct exchange exchange = {
        .method = "POST",
        .url = url != NULL ? url : aws_service_url(arena, "sts", fetch->credentials->region),
        .parts = &form,
        .part_count = 1};
    LIST_PUSH(arena, &exchange.headers, "content-type:application/x-www-form-urlencoded");
    TRY(ask(fetch, "STS", &exchange, err));
    const struct xml *reply = xml_parse(arena, exchange.body);
    const struct xml *keys =
        xml_child(xml_child(reply, "AssumeRoleWithWebIdentityResult"), "Credentials");
    fetch->keys =
        (struct aws_keys){xml_text(keys, "AccessKeyId"), xml_text(keys, "SecretAccessKey"),
                          xml_text(keys, "SessionToken")};
    fetch->expires_ns = xml_time_ns(xml_text(keys, "Expiration"));
    return STATUS_OK;
}

static const char *copy_member(struct arena *arena, const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL && *text != '\0' ? arena_strdup(arena, text) : NULL;
}

static enum status ask_for_keys(struct fetch *fetch, const char *who, struct exchange *exchange,
                                struct error *err)
{
    TRY(ask(fetch, who, exchange, err));
    json_t *reply = json_loadb((const char *)exchange->body.data, exchange->body.len, 0, NULL);
    fetch->keys = (struct aws_keys){copy_member(fetch->arena, reply, "AccessKeyId"),
                                    copy_member(fetch->arena, reply, "SecretAccessKey"),
                                    copy_member(fetch->arena, reply, "Token")};
    fetch->expires_ns = xml_time_ns(copy_member(fetch->arena, reply, "Expiration"));
    json_decref(reply);
    return STATUS_OK;
}

/* The hosts to which AWS's own tools send a container's token in the clear. */
static bool is_container_host(const char *name)
{
    static const char *const hosts[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    bool listed = text_after(name, "127.") != NULL && name[strspn(name, "0123456789.")] == '\0';
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
        listed |= text_equal(name, hosts[i]);
    return listed;
}

static enum status from_container(struct fetch *fetch, const char *url, struct error *err)
{
    struct arena *arena = fetch->arena;
    const char *who = "the container's credential service";
    struct aws_url parts;
    TRY(aws_url_parse(arena, url, who, &parts, err));
    if (text_equal(parts.scheme, "http") && !is_container_host(parts.name))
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
    struct arena *arena = fetch->arena;
    const char *who = "the instance metadata service";
    const char *disabled = aws_variable("AWS_EC2_METADATA_DISABLED");
    if (disabled != NULL && strcasecmp(disabled, "true") == 0)
        return error_set(err, STATUS_INVALID, "AWS_EC2_METADATA_DISABLED forbids asking %s", who);
    const char *url = aws_setting(&fetch->profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                  "ec2_metadata_service_endpoint");
    struct aws_url parts;
    TRY(aws_url_parse(arena, url != NULL ? url : "http://169.254.169.254", who, &parts, err));
    url = arena_printf(arena, "%s://%s%s/latest", parts.scheme, parts.host, parts.path);

    struct exchange token = {
        .method = "PUT", .url = arena_printf(arena, "%s/api/token", url), .direct = true};
    LIST_PUSH(arena, &token.headers, "x-aws-ec2-metadata-token-ttl-seconds:60");
    TRY(ask(fetch, who, &token, err));

    struct exchange role = {.method = "GET",
                            .url =
                                arena_printf(arena, "%s/meta-data/iam/security-credentials/", url),
                            .direct = true};
    LIST_PUSH(arena, &role.headers,
              arena_printf(arena, "x-aws-ec2-metadata-token:%s", first_line(arena, token.body)));
    struct exchange keys = role;
    TRY(ask(fetch, who, &role, err));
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
    fetch->keys =
        (struct aws_keys){aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                          aws_variable("AWS_SESSION_TOKEN")};
    if (fetch->keys.id != NULL || fetch->keys.secret != NULL)
        return STATUS_OK;

    const struct aws_profile *profile = &fetch->profile;
    TRY(aws_profile_read(fetch->arena, &fetch->profile, err));
    const char *token_file =
        aws_setting(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (token_file != NULL)
        return from_web_identity(fetch, token_file, err);

    TRY(refuse_other_profiles(profile, err));
    fetch->keys = (struct aws_keys){aws_profile_get(profile, "aws_access_key_id"),
                                    aws_profile_get(profile, "aws_secret_access_key"),
                                    aws_profile_get(profile, "aws_session_token")};
    if (fetch->keys.id != NULL || fetch->keys.secret != NULL)
        return STATUS_OK;

    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = path != NULL ? arena_printf(fetch->arena, "http://169.254.170.2%s", path)
                                   : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (url != NULL)
        return from_container(fetch, url, err);
    if (fetch->credentials->instance_metadata)
        return from_instance(fetch, err);
    return error_set(err, STATUS_INVALID,
                     "none found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, use a profile, "
                     "a web identity or a container's role, or pass --s3-instance-metadata");
}

static enum status fetch_keys(struct fetch *fetch, struct error *err)
{
    TRY(from_first_source(fetch, err));
    const struct aws_keys *keys = &fetch->keys;
    if (keys->id == NULL || keys->secret == NULL)
        return error_set(err, STATUS_INVALID, "the %s is missing",
                         keys->id == NULL ? "access key id" : "secret access key");
    if (strpbrk(keys->id, "\r\n") || (keys->token != NULL && strpbrk(keys->token, "\r\n")))
        return error_set(err, STATUS_INVALID, "the access key id or the token has a line break");
    if (fetch->expires_ns != 0 && fetch->expires_ns <= system_now_ns())
        return error_set(err, STATUS_INVALID, "they have expired; check this machine's clock");
    return STATUS_OK;
}

/* Called with the mutex held, which it lets go of meanwhile. */
static void renew(struct credentials *credentials, int64_t deadline_ns)
{
    struct fetch fetch = {credentials, arena_new(), .deadline_ns = deadline_ns};
    struct error failure = {0};
    credentials->fetching = true;
    pthread_mutex_unlock(&credentials->mutex);
    enum status status = fetch_keys(&fetch, &failure);
    pthread_mutex_lock(&credentials->mutex);

    int64_t now_ns = credentials->tried_ns = system_now_ns();
    if (status == STATUS_OK) {
        arena_free(credentials->arena);
        credentials->arena = fetch.arena;
        credentials->keys = fetch.keys;
        credentials->expires_ns = fetch.expires_ns != 0 ? fetch.expires_ns : INT64_MAX;
        credentials->renew_ns =
            fetch.expires_ns != 0
                ? fetch.expires_ns - MIN(renewal_margin_ns, (fetch.expires_ns - now_ns) / 2)
                : now_ns + reread_interval_ns;
        error_set(&failure, STATUS_UNAVAILABLE, "they have expired");
    } else {
        arena_free(fetch.arena);
        credentials->renew_ns = now_ns + retry_interval_ns;
    }
    credentials->failure = failure;
    credentials->fetching = false;
    pthread_cond_broadcast(&credentials->fetched);
}

enum status credentials_get(struct credentials *credentials, struct arena *arena,
                            int64_t deadline_ns, struct aws_keys *out, struct error *err)
{
    pthread_mutex_lock(&credentials->mutex);
    /* While one thread renews, the others go on with the old keys for as long as those last. */
    if (!credentials->fetching && system_now_ns() >= credentials->renew_ns)
        renew(credentials, deadline_ns);
    while (credentials->fetching && system_now_ns() >= credentials->expires_ns)
        pthread_cond_wait(&credentials->fetched, &credentials->mutex);

    enum status status = STATUS_OK;
    const struct aws_keys *keys = &credentials->keys;
    if (system_now_ns() < credentials->expires_ns)
        *out = (struct aws_keys){arena_strdup(arena, keys->id), arena_strdup(arena, keys->secret),
                                 keys->token != NULL ? arena_strdup(arena, keys->token) : NULL};
    else
        status =
            error_set(err, STATUS_UNAVAILABLE, "S3 credentials: %s", credentials->failure.message);
    pthread_mutex_unlock(&credentials->mutex);
    return status;
}

void credentials_refused(struct credentials *credentials)
{
    pthread_mutex_lock(&credentials->mutex);
    credentials->renew_ns = MIN(credentials->renew_ns, credentials->tried_ns + retry_interval_ns);
    pthread_mutex_unlock(&credentials->mutex);
}

struct credentials *credentials_open(struct transport *transport, const char *region,
                                     bool instance_metadata)
{
    struct credentials *credentials = heap_alloc(1, sizeof(*credentials));
    credentials->transport = transport;
    credentials->region = region;
    credentials->instance_metadata = instance_metadata;
    pthread_mutex_init(&credentials->mutex, NULL);
    pthread_cond_init(&credentials->fetched, NULL);
    return credentials;
}

void credentials_close(struct credentials *credentials)
{
    pthread_cond_destroy(&credentials->fetched);
    pthread_mutex_destroy(&credentials->mutex);
    arena_free(credentials->arena);
    free(credentials);
}
