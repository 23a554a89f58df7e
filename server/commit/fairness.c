#include "server/commit/fairness.h"

#include "server/base/system.h"
#include "server/catalog/layout.h"

enum {
    hold_ms = 1000,
    hold_doublings_max =
        3, /* a client's pause grows with every loss, and with the store's latency */
    hold_halves_after_ms = 10000,
    retries_before_lease = 2,
    retries_per_lease = 8, /* by then it may have been taken from us */
    back_off_ms_max = 200,
    lease_lasts_ms = 2000,
    lease_poll_ms = 2,
};

int64_t hold_until(const struct hold *hold, int64_t now_ns)
{
    return now_ns < hold->until_ns ? hold->until_ns : 0;
}

void hold_begin(struct hold *hold, int64_t now_ns)
{
    if (now_ns < hold->until_ns)
        return;
    int64_t halvings = (now_ns - hold->until_ns) / NS_PER_MS / hold_halves_after_ms;
    unsigned doublings = (unsigned)MAX((int64_t)hold->doublings - halvings, 0);
    hold->until_ns = now_ns + ((int64_t)hold_ms * NS_PER_MS << doublings);
    hold->doublings = MIN(doublings + 1, hold_doublings_max);
}

int64_t fairness_held_until(const struct fairness *fairness, int64_t now_ns)
{
    return hold_until(&fairness->for_staged, now_ns);
}

void fairness_note_version(struct fairness *fairness, bool is_staged, int64_t now_ns)
{
    fairness->head_is_from_route = !is_staged;
    fairness->for_staged.until_ns = MIN(fairness->for_staged.until_ns, now_ns);
    if (is_staged)
        fairness->for_staged.doublings = 0;
}

void fairness_note_foreign_version(struct fairness *fairness)
{
    fairness->head_is_from_route = false;
}

void fairness_note_staged_loss(struct fairness *fairness, int64_t now_ns)
{
    if (fairness->head_is_from_route)
        hold_begin(&fairness->for_staged, now_ns);
}

static struct store_call lease_probe(struct store *store, struct arena *arena,
                                     const struct binding *binding)
{
    const char *branch_path = text_after(binding->location, binding->entry.location);
    return (struct store_call){.verb = STORE_STAT,
                               .location =
                                   layout_lease(store, arena, binding->entry.uid, branch_path)};
}

struct probe fairness_probe(struct store *store, struct arena *arena,
                            const struct snapshot *snapshot)
{
    struct probe probe = snapshot_probe(arena, snapshot);
    probe.calls[probe.count] = lease_probe(store, arena, snapshot->binding);
    return probe;
}

void fairness_note_lease_probe(struct fairness *fairness, const struct store_call *probe)
{
    fairness->saw_other_lease = fairness->lease == NULL && probe->status == STATUS_OK;
}

bool fairness_defers(const struct fairness *fairness)
{
    return fairness->saw_other_lease;
}

static void release_lease(struct fairness *fairness, struct store *store, struct arena *arena)
{
    struct store_call delete = {.verb = STORE_DELETE, .location = fairness->lease};
    if (fairness->lease != NULL)
        store_run(store, arena, &delete, 1);
    fairness->lease = NULL;
}

unsigned fairness_back_off(struct fairness *fairness, struct store *store, struct arena *arena)
{
    unsigned retries = ++fairness->retries;
    if (retries % retries_per_lease == 0)
        release_lease(fairness, store, arena);
    if (retries <= retries_before_lease)
        return 0;
    uint32_t draw;
    system_random(&draw, sizeof(draw));
    return draw % MIN(retries * retries, back_off_ms_max);
}

unsigned fairness_take_lease(struct fairness *fairness, struct store *store, struct arena *arena,
                             const struct binding *binding)
{
    if (fairness->lease != NULL ||
        (!fairness->saw_other_lease && fairness->retries < retries_before_lease))
        return 0;
    int64_t now_ns = system_monotonic_ns();
    bool has_waited = fairness->lease_wanted_ns != 0;
    if (!has_waited)
        fairness->lease_wanted_ns = now_ns;
    bool has_lapsed = now_ns - fairness->lease_wanted_ns >= (int64_t)lease_lasts_ms * NS_PER_MS;

    struct arena *scratch = arena_new();
    struct store_call probe = lease_probe(store, scratch, binding);
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    struct bytes content = bytes_of_text(uuid_format(scratch, unique));
    struct store_call write = {.verb = has_lapsed ? STORE_PUT : STORE_CREATE,
                               .location = probe.location,
                               .parts = &content,
                               .part_count = 1};
    /* On disk a look is much cheaper than a write that fails. */
    struct error ignored;
    bool is_taken =
        (has_waited && !has_lapsed && store_do(store, scratch, &probe, &ignored) == STATUS_OK) ||
        store_do(store, scratch, &write, &ignored) == STATUS_EXISTS;
    if (!is_taken) {
        fairness->lease = arena_strdup(arena, probe.location);
        fairness->lease_wanted_ns = 0;
        fairness->saw_other_lease = false;
    }
    arena_free(scratch);
    return is_taken ? lease_poll_ms : 0;
}

void fairness_end_group(struct fairness *fairness, struct store *store, struct arena *arena)
{
    release_lease(fairness, store, arena);
    fairness->retries = 0;
    fairness->saw_other_lease = false;
    fairness->lease_wanted_ns = 0;
}
