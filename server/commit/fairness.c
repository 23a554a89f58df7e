#include "server/commit/fairness.h"

#include "server/base/system.h"
#include "server/catalog/layout.h"

#include <inttypes.h>

enum { lasts_ms = 2000, poll_ms = 2 };

struct store_call turn_probe(struct store *store, struct arena *arena,
                             const struct binding *binding)
{
    /* Each branch has a turn of its own. */
    const char *branch = text_after(binding->location, binding->entry.location);
    return (struct store_call){.verb = STORE_STAT,
                               .location = layout_lease(store, arena, binding->entry.uid, branch)};
}

const char *turn_take(struct store *store, struct arena *arena, const struct binding *binding)
{
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    struct bytes content = bytes_of_text(uuid_format(arena, unique));
    struct store_call stat = turn_probe(store, arena, binding);
    struct store_call write = {
        .verb = STORE_CREATE, .location = stat.location, .parts = &content, .part_count = 1};
    int64_t expires_ns = system_monotonic_ns() + (int64_t)lasts_ms * NS_PER_MS;
    struct error ignored;
    while (store_do(store, arena, &write, &ignored) == STATUS_EXISTS) {
        do {
            system_sleep_ms(poll_ms);
            write.verb = system_monotonic_ns() < expires_ns ? STORE_CREATE : STORE_PUT;
        } while (write.verb == STORE_CREATE &&
                 store_do(store, arena, &stat, &ignored) == STATUS_OK);
    }
    return stat.location;
}

void turn_release(struct store *store, struct arena *arena, const char *location)
{
    store_run(store, arena, &(struct store_call){.verb = STORE_DELETE, .location = location}, 1);
}
