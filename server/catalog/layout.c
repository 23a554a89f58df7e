#include "server/catalog/layout.h"

#include "server/base/system.h"

#include <inttypes.h>

enum { branch_hash_bytes = 16 };

const char layout_catalog_name[] = "_catalog";

static const char *under(const struct store *store, struct arena *arena, const char *folder,
                         const char *name)
{
    return arena_printf(arena, "%s/%s/%s%s", store_warehouse(store), layout_catalog_name, folder,
                        name);
}

static const char *of_table(const struct store *store, struct arena *arena, const char *uid,
                            const char *name)
{
    return arena_printf(arena, "%s/%s", layout_table(store, arena, uid), name);
}

const char *layout_catalog(const struct store *store, struct arena *arena)
{
    return arena_printf(arena, "%s/%s", store_warehouse(store), layout_catalog_name);
}

const char *layout_names(const struct store *store, struct arena *arena)
{
    return under(store, arena, "names", "");
}

const char *layout_location(const struct store *store, struct arena *arena, const char *hash)
{
    return under(store, arena, "locations/", hash);
}

const char *layout_dropped(const struct store *store, struct arena *arena)
{
    return under(store, arena, "dropped", "");
}

const char *layout_audit(const struct store *store, struct arena *arena)
{
    return under(store, arena, "audit", "");
}

const char *layout_tokens(const struct store *store, struct arena *arena)
{
    return under(store, arena, "tokens", "");
}

const char *layout_readiness(const struct store *store, struct arena *arena)
{
    return under(store, arena, "readiness", "");
}

const char *layout_namespace_policies(const struct store *store, struct arena *arena)
{
    return under(store, arena, "policies/namespaces", "");
}

const char *layout_table_policy(const struct store *store, struct arena *arena, const char *uid)
{
    return under(store, arena, "policies/tables/", uid);
}

const char *layout_name_policy(const struct store *store, struct arena *arena, const char *hash)
{
    return under(store, arena, "policies/names/", hash);
}

const char *layout_tables(const struct store *store, struct arena *arena)
{
    return under(store, arena, "tables", "");
}

const char *layout_table(const struct store *store, struct arena *arena, const char *uid)
{
    return under(store, arena, "tables/", uid);
}

static const char *of_branch(const struct store *store, struct arena *arena, const char *uid,
                             const char *branch, const char *name)
{
    if (branch == NULL)
        return of_table(store, arena, uid, name);
    uint8_t digest[32];
    system_sha256(bytes_of_text(branch), digest);
    const char *hash = bytes_hex(arena, (struct bytes){digest, branch_hash_bytes});
    return of_table(store, arena, uid, arena_printf(arena, "%s-%s", name, hash));
}

const char *layout_journal(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch)
{
    return of_branch(store, arena, uid, branch, "journal");
}

const char *layout_authors(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch)
{
    return of_branch(store, arena, uid, branch, "authors");
}

const char *layout_readers(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch)
{
    return of_branch(store, arena, uid, branch, "readers");
}

const char *layout_upkeep_lease(const struct store *store, struct arena *arena, const char *uid)
{
    return of_table(store, arena, uid, "upkeep");
}

const char *layout_lease(const struct store *store, struct arena *arena, const char *uid,
                         const char *branch_path)
{
    uint64_t hash = bytes_hash(bytes_of_text(branch_path));
    return of_table(store, arena, uid, arena_printf(arena, "turn-%" PRIx64, hash));
}

const char *layout_horizon(const struct store *store, struct arena *arena, const char *uid)
{
    return of_table(store, arena, uid, "horizon");
}

const char *layout_applied(const struct store *store, struct arena *arena, const char *uid)
{
    return of_table(store, arena, uid, "applied");
}

const char *layout_pins(const struct store *store, struct arena *arena, const char *uid)
{
    return of_table(store, arena, uid, "holds");
}

const char *layout_receipts(const struct store *store, struct arena *arena, const char *uid)
{
    return under(store, arena, "receipts/", uid);
}
