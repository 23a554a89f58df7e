/* Reads the S3 settings, and tells clients the same. */
#include "server/store/s3/s3.h"

#include "server/base/system.h"
#include "server/store/s3/s3_batch.h"
#include "server/store/s3/s3_probe.h"
#include "server/store/s3/s3_state.h"
#include "server/store/s3/s3_vending.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    deadline_ms_default = 30000,
    stalls_per_deadline = 4, /* leaves time to read back and to send again */
    fetch_ms_max = 10000,    /* for the daemon's keys; shutdown waits for a fetch */
};

static enum status read_addressing(const char *given, struct s3 *s3, struct error *err)
{
    const char *style =
        given != NULL ? given : aws_profile_get(&s3->profile, "s3.addressing_style");
    if (style == NULL || strcasecmp(style, "auto") == 0)
        s3->addressing = ADDRESSING_CHOOSE;
    else if (strcasecmp(style, "path") == 0)
        s3->addressing = ADDRESSING_PATH;
    else if (strcasecmp(style, "virtual") == 0)
        s3->addressing = ADDRESSING_VIRTUAL;
    else
        return error_set(err, STATUS_INVALID, "S3 addressing: expected path or virtual, found %s",
                         style);
    return STATUS_OK;
}

static void close_s3(void *object)
{
    struct s3 *s3 = object;
    credentials_close(s3->credentials);
    transport_close(s3->transport);
}

static enum status open_s3(struct arena *arena, const struct store_settings *settings, void **out,
                           struct error *err)
{
    struct s3 *s3 = NEW(arena, struct s3);
    TRY(aws_profile_read(arena, &s3->profile, err));
    TRY(aws_endpoint_find(arena, &s3->profile, AWS_S3, &s3->endpoint, err));
    TRY(read_addressing(settings->s3_addressing, s3, err));
    TRY(s3_dialect_read(arena, &s3->dialect, err));
    const char *ca_file = settings->s3_ca_file != NULL
                              ? arena_strdup(arena, settings->s3_ca_file)
                              : aws_setting(&s3->profile, "AWS_CA_BUNDLE", "ca_bundle");
    if (ca_file != NULL && access(ca_file, R_OK) != 0)
        return error_set(err, STATUS_INVALID, "cannot read the S3 CA file %s", ca_file);

    unsigned deadline_ms = settings->deadline_ms > 0 ? settings->deadline_ms : deadline_ms_default;
    s3->deadline_ns = (int64_t)deadline_ms * NS_PER_MS;
    s3->transport = transport_open(ca_file, MAX(deadline_ms / stalls_per_deadline, 1));
    s3->credentials = credentials_open(&(struct credential_sources){
        .transport = s3->transport,
        .instance_metadata = settings->s3_instance_metadata,
        .patience_ns = (int64_t)MIN(deadline_ms / 3, fetch_ms_max) * NS_PER_MS});
    arena_defer(arena, close_s3, s3);
    *out = s3;
    return s3_vending_open(arena, settings, s3, err);
}

static void add_option(struct arena *arena, text_list *options, const char *key, const char *value)
{
    LIST_PUSH(arena, options, key);
    LIST_PUSH(arena, options, value);
}

static text_list client_options(void *state, struct arena *arena, const struct store_root *root)
{
    const struct s3 *s3 = state;
    const char *bucket = root->bucket;
    const struct url *url = &s3->endpoint.url;
    text_list options = {0};
    add_option(arena, &options, "aws_region", s3->endpoint.region);
    for (size_t i = 0; i < s3->dialect.client_options.count; i++)
        LIST_PUSH(arena, &options, s3->dialect.client_options.items[i]);
    if (s3->dialect.needs_checksum)
        add_option(arena, &options, "aws_checksum_algorithm", "sha256");
    /* That is the only one of Amazon's endpoints that Lance finds by itself. */
    if (s3->endpoint.is_amazon &&
        text_equal(url->host, arena_printf(arena, "s3.%s.amazonaws.com", s3->endpoint.region)))
        return options;
    /* With virtual hosts, Lance expects the bucket's name to be in the endpoint already. */
    bool is_virtual = s3_uses_virtual_host(s3, bucket);
    add_option(arena, &options, "aws_endpoint",
               arena_printf(arena, "%s://%s%s%s%s", url->scheme, is_virtual ? bucket : "",
                            is_virtual ? "." : "", url->host, url->path));
    if (is_virtual)
        add_option(arena, &options, "aws_virtual_hosted_style_request", "true");
    if (text_equal(url->scheme, "http"))
        add_option(arena, &options, "allow_http", "true");
    return options;
}

static enum status open_root(struct arena *arena, const char *given, bool make,
                             struct store_root *root, struct error *err)
{
    (void)make;
    const char *bucket = text_after(given, s3_backend.scheme);
    root->location = path_without_end_slashes(arena, given);
    root->bucket = arena_strndup(arena, bucket, strcspn(bucket, "/"));
    if (aws_word(root->bucket) == NULL ||
        path_fault(root->location + strlen(s3_backend.scheme)) != NULL)
        return error_set(err, STATUS_INVALID, "%s: expected s3://bucket/prefix", given);
    if (text_ends_with(root->bucket, "--x-s3") || text_ends_with(root->bucket, "--xa-s3"))
        return error_set(
            err, STATUS_UNSUPPORTED,
            "%s: directory buckets (S3 Express One Zone) are not supported, because "
            "they list in no order and sign in by sessions; use a general purpose bucket",
            given);
    return STATUS_OK;
}

const struct store_backend s3_backend = {
    .scheme = "s3://",
    .open = open_s3,
    .open_root = open_root,
    .probe_root = s3_probe_root,
    .run = s3_batch_run,
    .client_options = client_options,
    .issue_keys = s3_issue_keys,
};
