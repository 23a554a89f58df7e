/* The daemons: all of the real service but HTTP. */
#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/commit/queue.h"
#include "server/table/object_cache.h"
#include "server/table/tables.h"
#include "tests/simulation/world.h"

enum { workers_max = 4, queue_length_max = 1024 };

struct object_id table_name(size_t index)
{
    static const char *names[name_count] = {"first", "second", "third"};
    return (struct object_id){&names[index], 1, names[index]};
}

static void open_service(void *argument)
{
    struct daemon *daemon = argument;
    struct service *service = &daemon->service;
    service->store = storage_open(true);
    service->pool = pool_new(workers_max);
    service->audit = audit_open(service->store);
    service->tables = tables_open(service->store, world.hazards.small_cache ? 0 : 1 << 24);
    service->objects = object_cache_new(object_cache_bytes_default);
    service->queues =
        queues_open(service, &(struct queue_settings){.length_max = queue_length_max,
                                                      .idempotency_window_s = KEY_WINDOW / SECOND});
    daemon->is_up = true;
}

void daemon_start(struct daemon *daemon)
{
    daemon->process = NEW(world.arena, struct process);
    daemon->process->name = arena_printf(world.arena, "daemon %td", daemon - world.daemons);
    daemon->process->machine = daemon->machine;
    scheduler_spawn(daemon->process, open_service, daemon);
}

/* Its memory is simply left behind, as no destructor runs in a crash. */
void daemon_crash(struct daemon *daemon)
{
    trace("%s crashes", daemon->process->name);
    daemon->process->is_dead = true;
    daemon->is_up = false;
    for (size_t i = 0; i < daemon->awaited.count; i++)
        event_set(daemon->awaited.items[i]);
    daemon->awaited.count = 0;
}

static void close_service(void *argument)
{
    struct daemon *daemon = argument;
    struct service *service = &daemon->service;
    pool_free(service->pool);
    queues_close(service->queues);
    tables_close(service->tables);
    object_cache_free(service->objects);
    audit_close(service->audit);
    store_close(service->store);
    daemon->is_up = false;
}

void daemon_stop(struct daemon *daemon)
{
    scheduler_spawn(daemon->process, close_service, daemon);
    while (daemon->is_up)
        scheduler_sleep(SECOND);
}

struct arrival {
    struct pool *pool;
    void (*work)(void *);
    void *argument;
};

/* As the event loop does. */
static void dispatch(void *argument)
{
    const struct arrival *arrival = argument;
    pool_submit(arrival->pool, arrival->work, arrival->argument);
}

bool daemon_call(struct daemon *daemon, void (*work)(void *), void *argument, struct event *done)
{
    const struct process *process = daemon->process;
    struct arrival arrival = {daemon->service.pool, work, argument};
    LIST_PUSH(world.arena, &daemon->awaited, done);
    scheduler_spawn(daemon->process, dispatch, &arrival);
    ALWAYS(event_wait(done, 2 * HOUR), "%s never answered", process->name);
    if (process->is_dead)
        return false;
    for (size_t i = 0; i < daemon->awaited.count; i++) {
        if (daemon->awaited.items[i] == done)
            daemon->awaited.items[i] = daemon->awaited.items[--daemon->awaited.count];
    }
    return true;
}

struct daemon *daemon_choose(void)
{
    for (;;) {
        /* A proxy sends a table's requests to one daemon, but not always. */
        struct daemon *daemon = &world.daemons[draw_one_in(2) ? 0 : draw(world.hazards.daemons)];
        if (daemon->is_up)
            return daemon;
        scheduler_sleep(10 * MS);
    }
}

/* The daemons' log goes into the trace. */
PRINTF_LIKE(3, 4)
void __wrap_log_line(enum log_level level, const char *request_id, const char *format, ...)
{
    (void)level, (void)request_id;
    struct arena *arena = arena_new();
    va_list arguments;
    va_start(arguments, format);
    trace("log: %s", arena_vprintf(arena, format, arguments));
    va_end(arguments);
    arena_free(arena);
}
