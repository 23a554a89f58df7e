#include "server/maintenance/verify_audit.h"

#include "server/audit/audit_segment.h"
#include "server/catalog/layout.h"

enum { segments_per_batch = 64 };

static enum status check_segment(const struct store_call *get, struct error *err)
{
    if (get->status == STATUS_NOT_FOUND)
        return STATUS_OK;
    TRY(store_call_status(get, err));
    struct arena *scratch = arena_new();
    Pb__AuditBlock *segment;
    Pb__AuditEvents *events;
    enum status status = audit_block_parse(scratch, get->content, false, &segment, err);
    if (status == STATUS_OK)
        status = audit_segment_events(scratch, segment, &events, err);
    arena_free(scratch);
    if (status != STATUS_OK)
        return error_wrap(
            err, status,
            "the audit segment %s has lost its events; put it back from a backup, or delete it",
            get->location);
    return STATUS_OK;
}

void verify_audit(struct store *store, struct arena *arena, struct verify_report *report)
{
    const char *folder = layout_audit(store, arena);
    struct store_call list = {.verb = STORE_LIST, .location = folder, .recursive = true};
    struct error err;
    bool reachable = store_do(store, arena, &list, &err) == STATUS_OK;
    if (!reachable)
        verify_note(arena, report, &err);
    for (size_t at = 0; reachable && at < list.entries.count;) {
        struct arena *scratch = arena_new();
        struct store_call *gets = NEW_ARRAY(scratch, struct store_call, segments_per_batch);
        size_t count = 0;
        for (; count < segments_per_batch && at < list.entries.count; at++) {
            const char *name = list.entries.items[at].name;
            if (text_ends_with(name, ".segment"))
                gets[count++] = (struct store_call){
                    .verb = STORE_GET, .location = arena_printf(scratch, "%s/%s", folder, name)};
        }
        if (count > 0)
            store_run(store, scratch, gets, count);
        for (size_t i = 0; reachable && i < count; i++) {
            if (check_segment(&gets[i], &err) != STATUS_OK)
                verify_note(arena, report, &err);
            reachable = gets[i].status != STATUS_UNAVAILABLE;
        }
        arena_free(scratch);
    }
}
