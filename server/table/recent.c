#include "server/table/recent.h"

#include "core/base/shared.h"

#include <stdlib.h>
#include <string.h>

enum {
    manifests_max = 128,
    manifest_bytes_min = 4 << 20, /* the budget, or the head's size if that is more */
    changes_max = 4096,
    change_bytes_max = 8 << 20,
};

struct kept_manifest {
    const struct manifest *manifest;
    size_t bytes;
};

struct kept_change {
    struct shared_arena *shared;
    const struct change *change;
};

struct recent {
    struct kept_manifest manifests[manifests_max]; /* the most recently used first */
    size_t manifest_count, manifest_bytes;
    struct kept_change *changes; /* at version % change_slots */
    size_t change_slots, change_bytes;
};

void recent_enable(struct recent **recent)
{
    if (*recent != NULL)
        return;
    *recent = heap_alloc(1, sizeof(**recent));
    (*recent)->change_slots = 16;
    (*recent)->changes = heap_alloc((*recent)->change_slots, sizeof(struct kept_change));
}

static void drop_oldest_manifest(struct recent *recent)
{
    const struct kept_manifest *oldest = &recent->manifests[--recent->manifest_count];
    recent->manifest_bytes -= oldest->bytes;
    manifest_unref(oldest->manifest);
}

static void drop_change(struct recent *recent, struct kept_change *slot)
{
    if (slot->shared != NULL)
        recent->change_bytes -= arena_size(slot->shared->arena);
    shared_unref(slot->shared);
    *slot = (struct kept_change){0};
}

void recent_free(struct recent *recent)
{
    if (recent == NULL)
        return;
    while (recent->manifest_count > 0)
        drop_oldest_manifest(recent);
    for (size_t i = 0; i < recent->change_slots; i++)
        drop_change(recent, &recent->changes[i]);
    free(recent->changes);
    free(recent);
}

size_t recent_memory(const struct recent *recent)
{
    if (recent == NULL)
        return 0;
    return sizeof(*recent) + recent->manifest_bytes + recent->change_bytes +
           recent->change_slots * sizeof(struct kept_change);
}

static void put_first(struct recent *recent, size_t from, struct kept_manifest kept)
{
    memmove(recent->manifests + 1, recent->manifests, from * sizeof(kept));
    recent->manifests[0] = kept;
}

const struct manifest *recent_manifest(struct recent *recent, struct arena *holder,
                                       uint64_t version)
{
    for (size_t i = 0; recent != NULL && i < recent->manifest_count; i++) {
        if (recent->manifests[i].manifest->version == version) {
            put_first(recent, i, recent->manifests[i]);
            return manifest_give(holder, manifest_ref(recent->manifests[0].manifest));
        }
    }
    return NULL;
}

void recent_offer_manifest(struct recent *recent, const struct manifest *manifest,
                           const struct manifest *head)
{
    if (recent == NULL || manifest == NULL || head == NULL)
        return;
    size_t bytes = manifest_memory(manifest, head),
           budget = MAX(manifest_bytes_min, head->file_size);
    if (bytes > budget)
        return;
    while (recent->manifest_count == manifests_max || recent->manifest_bytes + bytes > budget)
        drop_oldest_manifest(recent);
    put_first(recent, recent->manifest_count++,
              (struct kept_manifest){manifest_ref(manifest), bytes});
    recent->manifest_bytes += bytes;
}

const struct change *recent_change(struct recent *recent, struct arena *holder, uint64_t version)
{
    const struct kept_change *slot =
        recent == NULL ? NULL : &recent->changes[version % recent->change_slots];
    if (slot == NULL || slot->change == NULL || slot->change->version != version)
        return NULL;
    shared_keep(holder, slot->shared);
    return slot->change;
}

static void add_change_slots(struct recent *recent)
{
    struct kept_change *old = recent->changes;
    recent->changes = heap_alloc(recent->change_slots * 2, sizeof(*old));
    for (size_t i = 0; i < recent->change_slots; i++) {
        if (old[i].change != NULL)
            recent->changes[old[i].change->version % (recent->change_slots * 2)] = old[i];
    }
    recent->change_slots *= 2;
    free(old);
}

void recent_offer_change(struct recent *recent, const struct manifest *manifest,
                         const Pb__Transaction *transaction)
{
    if (recent == NULL)
        return;
    uint64_t version = manifest->version;
    if (recent->changes[version % recent->change_slots].change != NULL &&
        recent->change_slots < changes_max)
        add_change_slots(recent);
    struct kept_change *slot = &recent->changes[version % recent->change_slots];
    if (slot->change != NULL && slot->change->version >= version)
        return;
    drop_change(recent, slot);
    slot->shared = shared_new();
    slot->change = change_new(slot->shared->arena, manifest, transaction);
    recent->change_bytes += arena_size(slot->shared->arena);
    /* The slots after this one hold the oldest versions. */
    for (size_t i = 1; recent->change_bytes > change_bytes_max && i <= recent->change_slots; i++)
        drop_change(recent, &recent->changes[(version + i) % recent->change_slots]);
}
