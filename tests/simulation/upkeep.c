/* What happens to the table beside commits: two kinds of cleanup, and renames. */
#include "server/audit/audit.h"
#include "server/audit/audit_search.h"
#include "server/catalog/lifecycle.h"
#include "server/maintenance/cleanup.h"
#include "tests/simulation/model.h"
#include "tests/simulation/world.h"

#include <inttypes.h>

static void delete_object(struct arena *arena, const char *location)
{
    store_run(world.store, arena, &(struct store_call){.verb = STORE_DELETE, .location = location},
              1);
}

/* Lance's own cleanup knows nothing of journals, horizons or pins. It removes old manifests, and
 * then the data files that only they had. */
void upkeep_clean_as_lance(void)
{
    static uint64_t next = 1;
    struct arena *arena = arena_new();
    uint64_t first = next, end = model_head() - draw(MIN(model_head(), 3));
    for (; next < end; next++)
        delete_object(arena, path_of_manifest(arena, world.location, NAMING_V2, next));
    for (uint64_t number = first; number < end; number++) {
        const struct model_version *version = model_version(number);
        for (size_t i = 0; i < version->fragments.count; i++) {
            const struct data_file *file = version->fragments.items[i].file;
            const char *location = arena_printf(arena, "%s/data/%s", world.location, file->name);
            if (file->versions == 0 && storage_peek(arena, location).data != NULL)
                delete_object(arena, location);
        }
    }
    arena_free(arena);
}

/* Work that a daemon does for a caller, who waits for `done`. */
struct errand {
    const struct service *service;
    size_t from, to; /* names */
    enum status status;
    struct event done;
};

static void clean(void *argument)
{
    struct errand *errand = argument;
    struct arena *arena = arena_new();
    struct table_list tables = {.borrowed = {.arena = arena}};
    struct cleanup cleanup = {.store = errand->service->store,
                              .audit = errand->service->audit,
                              .tables = &tables,
                              .caller = "retention"};
    struct listed_table table = {table_name(errand->from),
                                 {.location = world.location, .uid = world.uid}};
    struct retention retention = {
        .older_than_ms = draw(2000), .keep_versions = 1 + draw(3), .grace_ms = CLEANUP_GRACE / MS};
    struct cleanup_report report;
    struct error err;
    enum status status = cleanup_table(&cleanup, arena, &table, &retention, &report, &err);
    trace("cleanup: %s", status == STATUS_OK ? "done" : err.message);
    ALWAYS(status != STATUS_DAMAGED && status != STATUS_INTERNAL, "cleanup said: %s", err.message);
    arena_free(arena);
    event_set(&errand->done);
}

static bool run_errand(void (*work)(void *), struct errand *errand)
{
    struct daemon *daemon = daemon_choose();
    errand->service = &daemon->service;
    return daemon_call(daemon, work, errand, &errand->done);
}

void upkeep_clean_as_daemon(void)
{
    run_errand(clean, &(struct errand){.from = world.name});
}

static enum status allow(struct lifecycle_change *change, enum lifecycle_step step,
                         const struct object_id *id, const struct table_entry *entry,
                         struct error *err)
{
    (void)change, (void)step, (void)id, (void)entry, (void)err;
    return STATUS_OK;
}

static void rename_table(void *argument)
{
    struct errand *errand = argument;
    struct lifecycle_change change = {.store = errand->service->store,
                                      .arena = arena_new(),
                                      .id = table_name(errand->from),
                                      .new_id = table_name(errand->to),
                                      .judge = allow};
    struct error err;
    errand->status = lifecycle_rename(&change, &err);
    trace("rename of %s to %s: %s", change.id.text, change.new_id.text,
          status_reason(errand->status));
    arena_free(change.arena);
    event_set(&errand->done);
}

/* How many names stand for the table. The names are read one after the other. */
static size_t count_names(void)
{
    struct arena *arena = arena_new();
    size_t count = 0;
    for (size_t i = 0; i < name_count; i++) {
        struct object_id id = table_name(i);
        struct table_entry entry;
        struct error err;
        ALWAYS(catalog_resolve(world.store, arena, &id, &entry, NULL, &err) == STATUS_OK, "%s",
               err.message);
        if (text_equal(entry.location, world.location)) {
            ALWAYS(text_equal(entry.uid, world.uid), "a rename changed the table's uid");
            world.name = i;
            count++;
        }
    }
    arena_free(arena);
    return count;
}

void upkeep_rename(void)
{
    struct errand errand = {.from = world.name,
                            .to = (world.name + 1 + draw(name_count - 1)) % name_count};
    if (run_errand(rename_table, &errand) && errand.status == STATUS_OK)
        world.name = errand.to;
    else
        count_names();
}

void upkeep_check_names(void)
{
    size_t count = count_names();
    ALWAYS(count == 1, "the table has %zu names", count);
}

static bool is_visible(void *context, struct arena *scratch, const Pb__AuditEvent *event)
{
    (void)context, (void)scratch, (void)event;
    return true;
}

void upkeep_check_audit(void)
{
    struct audit *audit = audit_open(world.store);
    rowset *logged = rowset_new(world.arena);
    struct audit_search search = {
        .until_ns = INT64_MAX, .visible = is_visible, .oldest_first = true, .limit = 1000};
    struct audit_page page = {.more = true};
    for (struct error err; page.more; search.position = page.next) {
        ALWAYS(audit_search(audit_log_of(audit), world.arena, &search, &page, &err) == STATUS_OK,
               "%s", err.message);
        for (size_t i = 0; i < page.hits.count; i++)
            roaring_bitmap_add(logged, (uint32_t)page.hits.items[i].event->version);
    }
    audit_close(audit);
    /* What Lance's cleanup removes before any daemon has read it leaves nothing to recover from. */
    for (uint32_t number = 1; number <= model_head(); number++)
        ALWAYS(roaring_bitmap_contains(logged, number) ||
                   (world.hazards.lance_cleanup && !model_version(number)->exists),
               "the audit log lacks version %u", number);
}
