#include "core/history/horizon.h"

#include <inttypes.h>
#include <stdlib.h>

const struct branch_horizon *horizon_of_branch(const struct horizon *horizon, const char *branch)
{
    for (size_t i = 0; horizon != NULL && i < horizon->branches.count; i++) {
        const char *name = horizon->branches.items[i].branch;
        if (name == NULL || branch == NULL ? name == branch : text_equal(name, branch))
            return &horizon->branches.items[i];
    }
    return NULL;
}

bool horizon_expires(const struct branch_horizon *horizon, uint64_t version)
{
    return horizon != NULL && version < horizon->first_version &&
           (horizon->spared.count == 0 ||
            bsearch(&version, horizon->spared.items, horizon->spared.count, sizeof(version),
                    compare_u64) == NULL);
}

enum status horizon_check_version(const struct horizon *horizon, const char *branch,
                                  const struct manifest *version, struct error *err)
{
    const struct branch_horizon *own = horizon_of_branch(horizon, branch);
    if (!horizon_expires(own, version->version) || manifest_time_ns(version) > own->recorded_ns)
        return STATUS_OK;
    return error_set(err, STATUS_VERSION_NOT_FOUND,
                     "version %" PRIu64 " has been expired by cleanup, so its files may be gone; "
                     "versions from %" PRIu64 " on are kept",
                     version->version, own->first_version);
}
