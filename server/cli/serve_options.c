#include "server/cli/serve_options.h"

#include "core/history/retention.h"
#include "server/base/log.h"
#include "server/cli/options.h"

#include <limits.h>
#include <sys/resource.h>
#include <uv.h>

/* The options that are not stored as they are read. */
struct raw_options {
    text_list roots;
    uint64_t storage_timeout_ms, vend_duration_ms, idempotency_window_ms;
    const char *log_level;
    bool allow_anonymous;
};

static const char description[] =
    "Runs the daemon. Once it is ready it prints `listening on URL`; logs go to standard error.\n"
    "SIGTERM finishes what is queued and exits. SIGHUP reloads tokens and the TLS certificate.\n"
    "S3 uses the usual AWS_* variables, AWS_ENDPOINT_URL among them.\n";

static const char examples[] =
    "  lance-commitd serve --warehouse ./warehouse\n"
    "  lance-commitd serve --ephemeral --load schemas --listen 127.0.0.1:0\n"
    "  lance-commitd serve --warehouse s3://bucket/lake --listen 0.0.0.0:2333 \\\n"
    "      --token-file tokens.json --tls-certificate cert.pem --tls-key key.pem\n";

static bool read_options(struct arena *arena, int argc, char **argv, struct serve_settings *out,
                         struct raw_options *raw, int *exit_code)
{
    const struct cli_option options[] = {
        {"warehouse", "LOCATION", "Where the tables live: a directory or s3://bucket/prefix",
         .text = &out->store.warehouse},
        {"ephemeral", NULL, "Use a temporary warehouse, without syncs, and remove it at exit",
         .flag = &out->ephemeral},
        {"load", "DIR", "With --ephemeral: start with this folder's schemas and policies",
         .text = &out->load},
        {"listen", "HOST:PORT", "The address to serve; port 0 picks a free one", "127.0.0.1:2333",
         .text = &out->http.listen},
        {"allow-root", "LOCATION",
         "A further place where tables and base paths may lie; may be repeated",
         .list = &raw->roots},
        {"log-level", "LEVEL", "debug (every request), info (refusals), warn or error", "info",
         .text = &raw->log_level},

        {"token-file", "FILE", "Require the tokens in this file, made by `lance-commitd token`",
         .text = &out->router.token_file},
        {"oidc-issuer", "URL",
         "Also accept JWTs from this OpenID Connect provider; may be repeated",
         .list = &out->router.oidc.issuers},
        {"oidc-audience", "NAME", "The audience that those JWTs must name; may be repeated",
         .list = &out->router.oidc.audiences},
        {"oidc-client-id", "ID",
         "The console's client at the provider; otherwise the first audience",
         .text = &out->router.oidc.client_id},
        {"oidc-groups-claim", "NAME", "The claim that holds a caller's groups", "groups",
         .text = &out->router.oidc.groups_claim},
        {"oidc-ca-file", "FILE", "Trust these certificates for the providers",
         .text = &out->router.oidc.ca_file},
        {"allow-anonymous", NULL, "Listen beyond loopback although there are no tokens",
         .flag = &raw->allow_anonymous},
        {"allow-host", "NAME", "A host name by which clients reach the daemon; may be repeated",
         .list = &out->router.allowed_hosts},
        {"tls-certificate", "FILE", "Serve HTTPS with this PEM certificate chain",
         .text = &out->http.tls_certificate},
        {"tls-key", "FILE", "The certificate's private key", .text = &out->http.tls_key},

        {"storage-timeout", "TIME", "For a batch of storage calls, retries included", "30s",
         .milliseconds = &raw->storage_timeout_ms, .min = 1, .max = INT_MAX},
        {"s3-addressing", "STYLE", "path or virtual; otherwise chosen from the endpoint",
         .text = &out->store.s3_addressing},
        {"s3-ca-file", "FILE", "Trust these certificates for S3", .text = &out->store.s3_ca_file},
        {"s3-instance-metadata", NULL, "Ask the instance metadata service for S3 credentials",
         .flag = &out->store.s3_instance_metadata},
        {"s3-vend-role", "ARN", "Give clients this role's keys, limited to one table",
         .text = &out->store.s3_vend_role},
        {"s3-vend-duration", "TIME", "How long those keys last, from 15m to 12h", "1h",
         .milliseconds = &raw->vend_duration_ms, .min = 15 * 60000UL, .max = 12 * 3600000UL},

        {"idempotency-window", "TIME", "How long a commit's key is remembered", "24h",
         .milliseconds = &raw->idempotency_window_ms, .min = 1000},
        {"cleanup-interval", "TIME", "How often retention policies are applied; 0s for never", "1h",
         .milliseconds = &out->cleanup_interval_ms},
        {"audit-retention", "TIME",
         "Remove audit events once they are this old; without it they stay",
         .milliseconds = &out->audit_retention_ms, .min = 1000, .max = RETENTION_MS_MAX},
        {"sweep-interval", "TIME",
         "How often every table is searched for versions written around the daemon; 0s for never",
         "15m", .milliseconds = &out->sweep_interval_ms, .max = RETENTION_MS_MAX},
        {"table-metrics", "N", "Serve metrics for each of up to this many tables",
         .number = &out->table_metrics_max, .max = 100000},
        {"cache-size", "SIZE", "Memory for tables that are not in use", "48MiB",
         .bytes = &out->cache_bytes},
        {"max-queue", "N", "Commits that may wait for one table", "1024",
         .number = &out->queues.length_max, .min = 1},
        {"max-workers", "N", "Threads that may run requests at once", "256",
         .number = &out->workers_max, .min = 1},
        {"max-connections", "N", "Clients that may be connected", "4096",
         .number = &out->http.connections_max, .min = 1},
        {"max-commit-body", "SIZE", "The largest body of a commit", "64MiB",
         .bytes = &out->router.large_body_bytes_max, .min = 1, .max = 1 << 30},
        {"max-body", "SIZE", "The largest body of any other request", "1MiB",
         .bytes = &out->router.body_bytes_max, .min = 1, .max = 1 << 30},
        {"max-buffered", "SIZE",
         "Memory for requests and replies under way; a limit on the process's memory lowers the "
         "default (default: 256MiB)",
         .bytes = &out->http.buffer_bytes_max},
        {"client-timeout", "TIME", "For a client to send a request or take a reply, or to idle",
         "60s", .milliseconds = &out->http.timeout_ms, .min = 1, .max = INT_MAX},
    };
    const struct cli_usage usage = {
        .synopsis = "serve --warehouse LOCATION [OPTIONS]",
        .description = description,
        .examples = examples,
        .options = options,
        .option_count = ARRAY_LEN(options),
        .configurable = true,
    };
    return options_parse(arena, &usage, argc, argv, NULL, exit_code);
}

static const char *find_mistake(const struct serve_settings *settings,
                                const struct raw_options *raw)
{
    if (settings->store.warehouse == NULL && !settings->ephemeral)
        return "--warehouse is required, or --ephemeral for a temporary one";
    if (settings->store.warehouse != NULL && settings->ephemeral)
        return "--warehouse and --ephemeral exclude each other";
    if (settings->load != NULL && !settings->ephemeral)
        return "--load needs --ephemeral";
    if (settings->audit_retention_ms != 0 && settings->cleanup_interval_ms == 0)
        return "--audit-retention is applied by cleanup, which --cleanup-interval 0s turns off";
    if (!log_set_level(raw->log_level))
        return "--log-level: expected debug, info, warn or error";
    if ((settings->http.tls_certificate == NULL) != (settings->http.tls_key == NULL))
        return "--tls-certificate and --tls-key go together";
    if (raw->allow_anonymous && settings->router.token_file != NULL)
        return "--allow-anonymous and --token-file exclude each other";
    const struct oidc_settings *oidc = &settings->router.oidc;
    if ((oidc->issuers.count == 0) != (oidc->audiences.count == 0))
        return "--oidc-issuer and --oidc-audience go together";
    if (raw->allow_anonymous && oidc->issuers.count > 0)
        return "--allow-anonymous and --oidc-issuer exclude each other";
    return NULL;
}

/* Bodies and replies, parsed requests, and manifests may each take this much. */
static size_t default_buffer_bytes(void)
{
    uint64_t limit = uv_get_constrained_memory();
    limit = limit != 0 ? limit : UINT64_MAX;
    struct rlimit found;
    if (getrlimit(RLIMIT_AS, &found) == 0)
        limit = MIN(limit, found.rlim_cur);
    if (getrlimit(RLIMIT_DATA, &found) == 0)
        limit = MIN(limit, found.rlim_cur);
    return MIN(limit / 8, 256 << 20);
}

bool serve_options_parse(struct arena *arena, int argc, char **argv, struct serve_settings *out,
                         int *exit_code)
{
    *out = (struct serve_settings){.http.buffer_bytes_max = default_buffer_bytes()};
    struct raw_options raw = {0};
    if (!read_options(arena, argc, argv, out, &raw, exit_code))
        return false;
    const char *mistake = find_mistake(out, &raw);
    if (mistake != NULL) {
        *exit_code = cli_fail(EXIT_USAGE, "%s", mistake);
        return false;
    }
    out->store.roots = raw.roots.items;
    out->store.s3_vend_duration_s = (unsigned)(raw.vend_duration_ms / 1000);
    out->store.root_count = raw.roots.count;
    out->store.deadline_ms = (unsigned)raw.storage_timeout_ms;
    out->queues.idempotency_window_s = raw.idempotency_window_ms / 1000;
    out->http.loopback_only = out->router.token_file == NULL &&
                              out->router.oidc.issuers.count == 0 && !raw.allow_anonymous;
    out->router.parsed_bytes_max = out->http.buffer_bytes_max;
    out->http.body_bytes_max = out->router.large_body_bytes_max;
    return true;
}
