/* Where S3 and STS are: the endpoint that the operator set, or else Amazon's for the region.
 * Nothing here uses the network. Any thread. */
#pragma once

#include "server/base/url.h"
#include "server/store/s3/aws_config.h"

enum aws_service { AWS_S3, AWS_STS };

struct aws_endpoint {
    struct url url;
    const char *region;
    bool is_amazon; /* the operator set no endpoint */
};

MUST_USE enum status aws_endpoint_find(struct arena *arena, const struct aws_profile *profile,
                                       enum aws_service service, struct aws_endpoint *out,
                                       struct error *err);
/* Amazon's own host, or NULL if the region has no such endpoint. */
const char *aws_host(struct arena *arena, enum aws_service service, const char *region, bool fips,
                     bool dual_stack);
