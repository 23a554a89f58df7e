#include "server/store/s3/aws_endpoints.h"

/* The last one takes every other region, as in the SDKs. */
static const struct partition {
    const char *region_prefix, *domain, *dual_stack_domain;
} partitions[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
    {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
    {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud"},
    {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
    {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
    {"", "amazonaws.com", "api.aws"},
};

static const struct service_settings {
    const char *title, *variables, *profile_key;
} services[] = {
    [AWS_S3] = {"the S3 endpoint", "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL AWS_ENDPOINT",
                "services.s3.endpoint_url"},
    [AWS_STS] = {"the STS endpoint", "AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL",
                 "services.sts.endpoint_url"},
};

const char *aws_host(struct arena *arena, enum aws_service service, const char *region, bool fips,
                     bool dual_stack)
{
    const struct partition *partition = partitions;
    while (text_after(region, partition->region_prefix) == NULL)
        partition++;
    if (service == AWS_S3) {
        if (fips && text_after(region, "cn-") != NULL)
            return NULL;
        return arena_printf(arena, "s3%s%s.%s.%s", fips ? "-fips" : "",
                            dual_stack ? ".dualstack" : "", region, partition->domain);
    }
    /* In GovCloud the ordinary STS endpoint is the FIPS one. */
    fips &= dual_stack || text_after(region, "us-gov-") == NULL;
    return arena_printf(arena, "sts%s.%s.%s", fips ? "-fips" : "", region,
                        dual_stack ? partition->dual_stack_domain : partition->domain);
}

static enum status read_switch(const struct aws_profile *profile, const char *variable,
                               const char *key, bool *out, struct error *err)
{
    return aws_switch(aws_setting(profile, variable, key), aws_variable(variable) ? variable : key,
                      out, err);
}

enum status aws_endpoint_find(struct arena *arena, const struct aws_profile *profile,
                              enum aws_service service, struct aws_endpoint *out, struct error *err)
{
    const char *region = aws_setting(profile, "AWS_REGION AWS_DEFAULT_REGION", "region");
    out->region = aws_word(region != NULL ? region : "us-east-1");
    if (out->region == NULL)
        return error_set(err, STATUS_INVALID, "AWS_REGION: expected a name such as us-east-1");

    const struct service_settings *settings = &services[service];
    const char *url = aws_setting(profile, settings->variables, settings->profile_key);
    url = url != NULL ? url : aws_profile_get(profile, "endpoint_url");
    bool ignore = false, fips = false, dual_stack = false;
    TRY(read_switch(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                    "ignore_configured_endpoint_urls", &ignore, err));
    out->is_amazon = url == NULL || ignore;
    if (!out->is_amazon)
        return url_parse(arena, url, settings->title, &out->url, err);

    TRY(read_switch(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint", &fips, err));
    TRY(read_switch(profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint", &dual_stack,
                    err));
    if (service == AWS_S3)
        TRY(read_switch(profile, "", "s3.use_dualstack_endpoint", &dual_stack, err));
    const char *host = aws_host(arena, service, out->region, fips, dual_stack);
    if (host == NULL)
        return error_set(err, STATUS_INVALID, "%s: the region %s has no FIPS endpoint",
                         settings->title, out->region);
    out->url = (struct url){.scheme = "https", .name = host, .host = host, .path = ""};
    return STATUS_OK;
}
