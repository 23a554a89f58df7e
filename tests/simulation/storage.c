/* The bucket and the network in front of it. Each call of a batch takes effect at a moment of its
 * own, so other fibers see a batch half done, and a crash cuts one short. */
#include "server/store/memory.h"
#include "tests/simulation/model.h"
#include "tests/simulation/world.h"

#include <stdlib.h>
#include <string.h>

static struct memory_store *bucket;

static int64_t store_time(void)
{
    return machine_wall_ns(&world.store_host);
}

static void run_at_once(struct arena *arena, struct store_call *call)
{
    /* The store's own lock is no place for the scheduler to switch fibers. */
    scheduler_stays = true;
    memory_backend.run(bucket, arena, &(struct store_task){.call = call}, 1);
    scheduler_stays = false;
}

struct bytes storage_peek(struct arena *arena, const char *location)
{
    struct store_call get = {.verb = STORE_GET, .location = location};
    run_at_once(arena, &get);
    return get.content;
}

static void take_effect(struct arena *arena, struct store_call *call)
{
    struct store_call before = {.verb = STORE_STAT, .location = call->location};
    if (call_writes(call))
        run_at_once(arena, &before);
    run_at_once(arena, call);
    if (!call_writes(call))
        return;
    trace("%s %s: %s", call->verb == STORE_DELETE ? "delete" : "write",
          call->location + strlen(WAREHOUSE), status_reason(call->status));
    if (call->verb == STORE_DELETE && before.status == STATUS_OK)
        model_saw_delete(call->location);
    else if (call->verb != STORE_DELETE && before.status == STATUS_NOT_FOUND)
        model_saw_create(call->location, bytes_join(arena, call->parts, call->part_count));
}

static void land_late(void *argument)
{
    scheduler_sleep(draw_between(0, draw_one_in(2) ? SECOND : 30 * SECOND));
    struct arena *arena = arena_new();
    take_effect(arena, argument);
    arena_free(arena);
    world.actors--;
}

static void send_late(const struct store_call *call)
{
    struct store_call *copy = CLONE(world.arena, call);
    struct bytes content = bytes_join(world.arena, call->parts, call->part_count);
    copy->location = arena_strdup(world.arena, call->location);
    copy->parts = CLONE(world.arena, &content);
    copy->part_count = 1;
    world.actors++;
    scheduler_spawn(&world.outside, land_late, copy);
}

/* A manifest's write is the commit, so it meets its hazards more often. */
static bool meets(const struct store_call *call, uint64_t odds)
{
    bool commits = call->verb == STORE_CREATE && text_ends_with(call->location, ".manifest");
    return !world.is_calm && draw_one_in(commits && odds != 0 ? MAX(odds / 10, 8) : odds);
}

static void run_with_hazards(struct arena *arena, struct store_call *call)
{
    const struct hazards *hazards = &world.hazards;
    if (meets(call, hazards->stall_odds))
        scheduler_sleep(draw_between(SECOND / 2, 10 * SECOND));
    if (meets(call, hazards->failure_odds) ||
        (world.audit_is_down && call_writes(call) && strstr(call->location, "/audit/") != NULL)) {
        call_fail(arena, call, STATUS_UNAVAILABLE, "a simulated failure");
        return;
    }
    bool is_late = call_writes(call) && meets(call, hazards->late_write_odds);
    if (is_late)
        send_late(call);
    else
        take_effect(arena, call);
    if (is_late || (call_writes(call) && meets(call, hazards->lost_reply_odds))) {
        bool skips_read_back = world.sabotage == SABOTAGE_READ_BACK && call->verb == STORE_CREATE;
        trace("no reply for %s", call->location);
        call_fail(arena, call, skips_read_back ? STATUS_EXISTS : STATUS_OUTCOME_UNKNOWN,
                  "a simulated time-out");
    }
}

static void run(void *fails, struct arena *arena, const struct store_task *tasks, size_t count)
{
    struct store_call **calls = NEW_ARRAY(arena, struct store_call *, count);
    for (size_t i = 0; i < count; i++) {
        size_t place = draw(i + 1);
        calls[i] = calls[place];
        calls[place] = tasks[i].call;
    }
    int64_t latency_ns = world.hazards.latency_ns;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || draw_one_in(count))
            scheduler_sleep(draw_between(latency_ns / 10, latency_ns));
        if (*(const bool *)fails)
            run_with_hazards(arena, calls[i]);
        else
            take_effect(arena, calls[i]);
    }
    scheduler_sleep(draw_between(0, latency_ns / 2));
}

struct store *storage_open(bool fails)
{
    static struct store_backend network;
    if (bucket == NULL) {
        bucket = memory_store_new(store_time);
        network = memory_backend;
        network.run = run;
    }
    struct store_settings settings = {
        .warehouse = WAREHOUSE, .backend = &network, .backend_state = CLONE(world.arena, &fails)};
    struct store *store;
    struct error err;
    ALWAYS(store_open(&settings, &store, &err) == STATUS_OK, "%s", err.message);
    return store;
}
