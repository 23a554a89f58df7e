#include "server/table/winners.h"

#include "server/base/system.h"

#include <inttypes.h>
#include <string.h>

enum { winners_max = 64, lasts_ms = 2000 };

struct slot {
    struct winner winner;
    uint8_t staged_digest[32];
    int64_t published_ns;
    bool has_losers;
};

struct winners {
    struct slot slots[winners_max]; /* by version, round and round */
    uint64_t first, last;           /* the versions in between follow each other */
};

size_t winners_memory(const struct winners *winners)
{
    return winners == NULL ? 0 : sizeof(*winners);
}

void winners_add(struct winners **winners, const struct snapshot *snapshot, const char *staged)
{
    if (*winners == NULL)
        *winners = heap_alloc(1, sizeof(**winners));
    const struct manifest *head = snapshot->head;
    if (head->version != (*winners)->last + 1)
        (*winners)->first = head->version;
    (*winners)->last = head->version;
    struct slot *slot = &(*winners)->slots[head->version % winners_max];
    *slot = (struct slot){.winner.entry = {head->version, head->file_size, manifest_time_ns(head)},
                          .published_ns = system_monotonic_ns()};
    _Static_assert(sizeof(slot->winner.tag) == sizeof(snapshot->head_tag), "a tag is copied whole");
    memcpy(slot->winner.tag, snapshot->head_tag, sizeof(slot->winner.tag));
    system_sha256(bytes_of_text(staged), slot->staged_digest);
}

static struct slot *find_slot(struct winners *winners, const struct snapshot *snapshot,
                              uint64_t version)
{
    if (winners == NULL || snapshot->head == NULL || snapshot->head->version != winners->last ||
        !text_equal(snapshot->head_tag, winners->slots[winners->last % winners_max].winner.tag))
        return NULL;
    struct slot *slot = &winners->slots[version % winners_max];
    bool counts = version >= MAX(winners->first, 1) && version <= winners->last &&
                  slot->winner.entry.version == version &&
                  system_monotonic_ns() - slot->published_ns < (int64_t)lasts_ms * NS_PER_MS;
    return counts ? slot : NULL;
}

enum status winners_check(struct winners *winners, const struct snapshot *snapshot,
                          uint64_t version, const char *staged, struct error *err)
{
    struct slot *slot = find_slot(winners, snapshot, version);
    if (slot == NULL)
        return STATUS_OK;
    uint8_t digest[sizeof(slot->staged_digest)];
    system_sha256(bytes_of_text(staged), digest);
    if (memcmp(digest, slot->staged_digest, sizeof(digest)) == 0)
        return STATUS_OK;
    slot->has_losers = true;
    return error_conflict(err, version, true,
                          "version %" PRIu64
                          " was committed by another writer, and the newest is %" PRIu64,
                          version, winners->last);
}

bool winners_find(struct winners *winners, const struct snapshot *snapshot, uint64_t version,
                  struct winner *out)
{
    const struct slot *slot = find_slot(winners, snapshot, version);
    if (slot == NULL || !slot->has_losers)
        return false;
    *out = slot->winner;
    return true;
}
