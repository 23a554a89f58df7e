#include "server/table/origins.h"

static enum status judge(const struct version_log *log, struct arena *arena,
                         const struct policy *policy, const struct version *version,
                         const struct version *earlier, finding_list *out, struct error *err)
{
    struct version before = {0};
    if (earlier != NULL && earlier->number + 1 == version->number) {
        before = *earlier;
    } else if (version->number > 1) {
        enum status status =
            versions_read_one(log, arena, version->manifest, version->number - 1, &before, err);
        if (status == STATUS_UNAVAILABLE)
            return status;
    }
    /* Without the version before it, only the rules about what a table is can be checked. */
    *out = before.manifest == NULL ? policy_faults(arena, policy, version->manifest)
                                   : policy_judge_version(arena, policy, before.manifest,
                                                          version->manifest, version->transaction);
    return STATUS_OK;
}

enum status origins_read(const struct authors *authors, const struct version_log *log,
                         struct arena *arena, const struct policy *policy,
                         const struct version *versions, size_t count, struct version_origin **out,
                         struct error *err)
{
    const struct manifest **memberless = NEW_ARRAY(arena, const struct manifest *, count);
    Pb__Member **found = NEW_ARRAY(arena, Pb__Member *, count);
    for (size_t i = 0; i < count; i++) {
        if (versions[i].status == STATUS_OK &&
            (versions[i].transaction == NULL || versions[i].transaction->n_members == 0))
            memberless[i] = versions[i].manifest;
    }
    TRY(authors_read(authors, arena, memberless, count, found, err));
    struct version_origin *origins = *out = NEW_ARRAY(arena, struct version_origin, count);
    for (size_t i = 0; i < count; i++) {
        origins[i].author = found[i];
        if (memberless[i] != NULL && found[i] == NULL && policy != NULL)
            TRY(judge(log, arena, policy, &versions[i], i > 0 ? &versions[i - 1] : NULL,
                      &origins[i].broken, err));
    }
    return STATUS_OK;
}
