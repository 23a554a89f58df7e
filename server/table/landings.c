#include "server/table/landings.h"

#include "server/catalog/refs.h"

/* The first version after ours that exists. It has no manifest if ours is the head. */
static enum status read_later(struct landing_reader *reader, struct arena *scratch,
                              const struct version *ours, struct version *later, struct error *err)
{
    version_list all;
    TRY(versions_list(&reader->log, scratch, false, &all, err));
    *later = (struct version){0};
    for (size_t i = 0; i < all.count && later->manifest == NULL; i++) {
        if (all.items[i].version <= ours->number)
            continue;
        enum status status = versions_read_one(&reader->log, scratch, ours->manifest,
                                               all.items[i].version, later, err);
        /* A cleanup can overtake us, and a torn manifest says nothing. */
        if ((status != STATUS_VERSION_NOT_FOUND && status != STATUS_DAMAGED) || i + 1 == all.count)
            TRY(status);
    }
    return STATUS_OK;
}

static enum status is_spared(struct landing_reader *reader, uint64_t version, bool *out,
                             struct error *err)
{
    for (enum ref_kind kind = REF_TAG; !reader->knows_spared && kind <= REF_BRANCH; kind++) {
        ref_list refs;
        TRY(refs_list(reader->log.store, reader->arena, reader->table, kind, NULL, 0, &refs, err));
        for (size_t i = 0; i < refs.count; i++) {
            const char *on = refs.items[i].branch;
            if (on == NULL || reader->branch == NULL ? on == reader->branch
                                                     : text_equal(on, reader->branch))
                LIST_PUSH(reader->arena, &reader->spared, refs.items[i].version);
        }
    }
    reader->knows_spared = true;
    *out = false;
    for (size_t i = 0; i < reader->spared.count; i++)
        *out |= reader->spared.items[i] == version;
    return STATUS_OK;
}

static enum status decide(struct landing_reader *reader, struct arena *scratch,
                          const struct version *ours, const struct version *next, enum landing *out,
                          struct error *err)
{
    struct version later = next != NULL ? *next : (struct version){.number = ours->number + 1};
    if (next == NULL)
        versions_read(&reader->log, scratch, ours->manifest, &later, 1);
    if (later.status == STATUS_UNAVAILABLE)
        return error_set(err, later.status, "%s", later.failure);
    if (later.status != STATUS_OK)
        TRY(read_later(reader, scratch, ours, &later, err));
    struct landing_facts facts = {.ours = {ours->manifest, ours->transaction},
                                  .later = {later.manifest, later.transaction}};
    *out = landing_of(scratch, &facts);
    if (*out == LANDING_BUILT_ON || later.number != ours->number + 1)
        return STATUS_OK;

    /* The contents nearly always settle it, so the parent is read only now. */
    struct version parent;
    bool spared;
    enum status status =
        versions_read_one(&reader->log, scratch, ours->manifest, ours->number - 1, &parent, err);
    if (status == STATUS_VERSION_NOT_FOUND || status == STATUS_DAMAGED)
        return STATUS_OK;
    TRY(status);
    TRY(is_spared(reader, parent.number, &spared, err));
    if (!spared)
        facts.parent = (struct landing_version){parent.manifest, parent.transaction};
    *out = landing_of(scratch, &facts);
    return STATUS_OK;
}

enum status landing_read(struct landing_reader *reader, const struct version *ours,
                         const struct version *next, enum landing *out, struct error *err)
{
    struct arena *scratch = arena_new();
    enum status status = decide(reader, scratch, ours, next, out, err);
    arena_free(scratch);
    return status;
}
