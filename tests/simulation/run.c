#include "tests/simulation/run.h"

#include "tests/simulation/model.h"

#include <inttypes.h>

enum { requests_per_run = 500 };

struct world world;
static int requests_left;

static uint64_t draw_odds(void)
{
    static const uint64_t odds[] = {0, 0, 3000, 1000, 300, 100};
    return odds[draw(ARRAY_LEN(odds))];
}

static struct hazards draw_hazards(void)
{
    struct hazards hazards = {0};
    hazards.daemons = 1 + draw(daemons_max);
    hazards.clients = 1 + draw(12);
    hazards.latency_ns = draw_one_in(2) ? MS : 40 * MS;
    hazards.think_ns = draw_one_in(4) ? 2 * MINUTE : draw_between(0, 50 * hazards.latency_ns);
    hazards.mostly_appends = draw_one_in(4);
    if (hazards.mostly_appends) {
        hazards.clients = 16 + draw(48);
        hazards.think_ns = MIN(hazards.think_ns, 4 * hazards.latency_ns);
    }
    hazards.failure_odds = draw_odds();
    hazards.lost_reply_odds = draw_odds();
    hazards.late_write_odds = draw_odds();
    hazards.stall_odds = draw_odds();
    hazards.crash_every_ns =
        draw_one_in(3) ? 0 : MAX(4 * hazards.think_ns, 200 * hazards.latency_ns);
    hazards.clock_step_ns = draw_one_in(2) ? 0 : draw_one_in(3) ? 2 * MINUTE : 72 * HOUR;
    hazards.often_compacts = draw_one_in(2);
    hazards.audit_outages = draw_one_in(4);
    hazards.renames = draw_one_in(4);
    hazards.small_cache = draw_one_in(6);
    hazards.plain_writers = draw_one_in(2);
    hazards.staged_writers = draw_one_in(2);
    hazards.lance_cleanup = draw_one_in(3);
    hazards.daemon_cleanup = draw_one_in(2);
    hazards.lingering_clients = draw_one_in(3);
    /* The combinations below are limits that docs/maintenance.md states. Lance's cleanup does not
     * wait for a restore. A clock that jumps past the grace period leaves young files with only the
     * two seconds that cleanup waits, and with nothing if plain Lance is committing them. */
    hazards.restores = draw_one_in(2) && !hazards.lance_cleanup;
    if (hazards.daemon_cleanup && hazards.clock_step_ns > CLEANUP_GRACE) {
        hazards.late_write_odds = hazards.stall_odds = 0;
        hazards.plain_writers = false;
    }
    return hazards;
}

static void act_as_client(void *unused)
{
    (void)unused;
    while (requests_left-- > 0) {
        scheduler_sleep(draw_between(0, world.hazards.think_ns));
        client_make_one_commit();
    }
    world.actors--;
}

static void crash_one(void)
{
    struct daemon *daemon = &world.daemons[draw(world.hazards.daemons)];
    daemon_crash(daemon);
    scheduler_sleep(draw_between(0, draw_one_in(4) ? 5 * SECOND : 50 * MS));
    if (daemon->machine != &world.store_host && draw_one_in(2))
        machine_boot(daemon->machine);
    daemon_start(daemon);
}

static void step_a_clock(void)
{
    size_t index = draw(world.hazards.daemons + 1);
    struct machine *machine = index == 0 ? &world.store_host : world.daemons[index - 1].machine;
    int64_t most_ns = world.hazards.clock_step_ns;
    machine->wall_offset_ns = draw_one_in(2) ? 0 : draw_between(-most_ns, most_ns);
    trace("clock %zu is now off by %" PRId64 " s", index, machine->wall_offset_ns / SECOND);
}

static void toggle_audit_outage(void)
{
    world.audit_is_down = !world.audit_is_down;
}

struct routine {
    void (*act)(void);
    int64_t every_ns; /* on average */
};

static struct event clients_ended;

static void repeat(void *argument)
{
    const struct routine *routine = argument;
    while (!event_wait(&clients_ended, draw_between(0, 2 * routine->every_ns)))
        routine->act();
    world.actors--;
}

static void start_routine(bool is_on, void (*act)(void), int64_t every_ns)
{
    if (!is_on)
        return;
    world.actors++;
    scheduler_spawn(&world.outside, repeat, CLONE(world.arena, (&(struct routine){act, every_ns})));
}

static void start_daemons(void)
{
    /* With a local disk, the daemons and their storage have one clock. */
    bool is_one_machine = draw_one_in(2);
    machine_boot(&world.store_host);
    for (size_t i = 0; i < world.hazards.daemons; i++) {
        struct daemon *daemon = &world.daemons[i];
        daemon->machine = is_one_machine ? &world.store_host : NEW(world.arena, struct machine);
        if (!is_one_machine)
            machine_boot(daemon->machine);
        daemon_start(daemon);
    }
}

static void run(void *result)
{
    const struct hazards *hazards = &world.hazards;
    world.hazards = draw_hazards();
    requests_left = requests_per_run * (hazards->mostly_appends ? 5 : 1);
    world.store = storage_open(false);
    start_daemons();
    client_create_table();

    world.actors += hazards->clients;
    for (size_t i = 0; i < hazards->clients; i++)
        scheduler_spawn(&world.outside, act_as_client, NULL);
    int64_t pace_ns = MAX(hazards->think_ns, 20 * hazards->latency_ns);
    start_routine(hazards->crash_every_ns != 0, crash_one, hazards->crash_every_ns);
    start_routine(hazards->clock_step_ns != 0, step_a_clock, 10 * pace_ns);
    start_routine(hazards->audit_outages, toggle_audit_outage, 10 * pace_ns);
    start_routine(hazards->lance_cleanup, upkeep_clean_as_lance, 2 * pace_ns);
    for (int rivals = 0; rivals < 2; rivals++) {
        start_routine(hazards->daemon_cleanup, upkeep_clean_as_daemon, 8 * pace_ns);
        start_routine(hazards->renames, upkeep_rename, 20 * pace_ns);
    }
    while (requests_left > 0)
        scheduler_sleep(pace_ns);
    event_set(&clients_ended);
    while (world.actors > 0)
        scheduler_sleep(SECOND);

    world.is_calm = true;
    world.audit_is_down = false;
    do
        scheduler_sleep(MINUTE);
    while (world.actors > 0);
    upkeep_check_names();
    for (size_t i = 0; i < hazards->daemons; i++)
        client_prove_progress(&world.daemons[i]);
    for (size_t i = 0; i < hazards->daemons; i++)
        daemon_stop(&world.daemons[i]);
    upkeep_check_audit();
    *(struct run_result *)result =
        (struct run_result){model_commit_count(), model_head(), trace_digest()};
}

struct run_result run_seed(uint64_t seed, enum sabotage sabotage)
{
    struct run_result result;
    world = (struct world){.sabotage = sabotage,
                           .arena = arena_new(),
                           .outside = {.name = "outside", .machine = &world.store_host}};
    scheduler_run(seed, &world.outside, run, &result);
    return result;
}
