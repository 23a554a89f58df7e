#include "server/maintenance/sweep.h"

#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/catalog/lancedb.h"

void sweep_adopt_lancedb(const struct service *service)
{
    struct arena *arena = arena_new();
    id_list adopted = {0};
    struct error err;
    if (lancedb_adopt(service->store, arena, &adopted, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "cannot look for LanceDB's tables: %s", err.message);
    for (size_t i = 0; i < adopted.count; i++)
        audit_record(service->audit,
                     &(struct audit_event){.object = adopted.items[i].text,
                                           .is_table = true,
                                           .action = "register_table",
                                           .detail = "found in a LanceDB directory"});
    arena_free(arena);
}
