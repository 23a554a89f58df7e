#include "server/audit/audit_batch.h"

#include "core/base/map.h"
#include "server/audit/audit_probe.h"
#include "server/base/system.h"
#include "server/catalog/document.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    text_bytes_max = 4096,
    findings_max = 100,
    /* A segment is closed at either, so that a page of events never costs a large read. */
    segment_events_enough = 2048,
    segment_bytes_enough = 1 << 20,
};

/* One event, or all those of one version, which stay together. */
struct note {
    Pb__AuditEvent *events;
    size_t count;
    size_t arrival;
};

struct audit_batch {
    struct arena *arena;
    LIST(struct note) notes;
    bool sorted;
    size_t stored; /* the notes before this one are in the log */

    /* A segment that may or may not have been written. It is offered again as it is, so that the
     * store can tell whether the one in its place is ours. */
    struct arena *offer_arena;
    struct bytes offer;
    uint64_t offer_number;
    size_t offer_notes;
};

struct audit_batch *audit_batch_new(void)
{
    struct arena *arena = arena_new();
    struct audit_batch *batch = NEW(arena, struct audit_batch);
    batch->arena = arena;
    return batch;
}

void audit_batch_free(struct audit_batch *batch)
{
    if (batch == NULL)
        return;
    arena_free(batch->offer_arena);
    arena_free(batch->arena);
}

size_t audit_batch_bytes(const struct audit_batch *batch)
{
    return arena_size(batch->arena);
}

static char *keep(struct audit_batch *batch, const char *text)
{
    if (text == NULL || *text == '\0')
        return (char *)protobuf_c_empty_string;
    struct bytes bytes = {(const uint8_t *)text, strnlen(text, text_bytes_max)};
    return bytes_are_text(bytes) ? arena_strndup(batch->arena, text, bytes.len)
                                 : bytes_to_text(batch->arena, bytes);
}

static Pb__AuditEvent *add_note(struct audit_batch *batch, size_t count)
{
    assert(count > 0 && !batch->sorted); /* nothing is added once storing has begun */
    struct note note = {NEW_ARRAY(batch->arena, Pb__AuditEvent, count), count, batch->notes.count};
    for (size_t i = 0; i < count; i++)
        pb__audit_event__init(&note.events[i]);
    LIST_PUSH(batch->arena, &batch->notes, note);
    return note.events;
}

static void keep_findings(struct audit_batch *batch, const finding_list *findings,
                          Pb__AuditEvent *kept)
{
    kept->n_findings = MIN(findings->count, (size_t)findings_max);
    kept->findings = NEW_ARRAY(batch->arena, Pb__AuditFinding *, kept->n_findings);
    for (size_t i = 0; i < kept->n_findings; i++) {
        Pb__AuditFinding *finding = wire_new(batch->arena, &pb__audit_finding__descriptor);
        finding->message = keep(batch, findings->items[i].message);
        finding->field = keep(batch, findings->items[i].field);
        finding->rule = keep(batch, findings->items[i].rule);
        finding->set_at = keep(batch, findings->items[i].set_at);
        kept->findings[i] = finding;
    }
}

void audit_batch_add_event(struct audit_batch *batch, const struct audit_event *event)
{
    Pb__AuditEvent *kept = add_note(batch, 1);
    kept->time_ns = system_now_ns();
    kept->object = keep(batch, event->object);
    kept->is_table = event->is_table;
    kept->action = keep(batch, event->action);
    kept->caller = keep(batch, event->caller);
    kept->request_id = keep(batch, event->request_id);
    kept->message = keep(batch, event->detail);
    if (event->findings != NULL)
        keep_findings(batch, event->findings, kept);
    kept->outcome = kept->n_findings > 0 ? OUTCOME_WARNED : OUTCOME_ACCEPTED;
    if (event->refusal != NULL) {
        kept->outcome = OUTCOME_REFUSED;
        kept->reason = keep(batch, status_reason(event->refusal->status));
        kept->error = keep(batch, event->refusal->message);
        kept->field = keep(batch, event->refusal->field);
    }
}

void audit_batch_add_version(struct audit_batch *batch, const char *table, const char *uid,
                             const char *branch, const struct change *change,
                             const struct version_origin *origin)
{
    size_t members = change->transaction == NULL ? 0 : change->transaction->n_members;
    Pb__Member *const *authors = members > 0 ? change->transaction->members : NULL;
    if (members == 0 && origin != NULL && origin->author != NULL) {
        authors = &origin->author;
        members = 1;
    }
    Pb__AuditEvent *events = add_note(batch, MAX(members, 1)), *first = &events[0];
    first->time_ns = MAX(change->time_ns, 0);
    first->object = keep(batch, table);
    first->is_table = true;
    first->table_uid = keep(batch, uid);
    first->branch = keep(batch, branch);
    first->version = change->version;
    first->action = keep(batch, change_operation_name(change));
    first->outcome = members > 0 ? OUTCOME_ACCEPTED : OUTCOME_OUTSIDE;
    if (members == 0 && origin != NULL)
        keep_findings(batch, &origin->broken, first);

    const Pb__AuditEvent shared = *first;
    for (size_t i = 0; i < members; i++) {
        const Pb__Member *member = authors[i];
        events[i] = shared;
        if (*member->operation != '\0')
            events[i].action = keep(batch, member->operation);
        events[i].caller = keep(batch, member->caller);
        events[i].request_id = keep(batch, member->request_id);
        events[i].message = keep(batch, member->message);
    }
}

static int compare_notes(const void *a, const void *b)
{
    const struct note *left = a, *right = b;
    if (left->events->time_ns != right->events->time_ns)
        return left->events->time_ns < right->events->time_ns ? -1 : 1;
    return left->arrival < right->arrival ? -1 : 1;
}

static size_t notes_for_segment(const struct audit_batch *batch)
{
    size_t next = batch->stored, events = 0, bytes = 0;
    while (next < batch->notes.count && events < segment_events_enough &&
           bytes < segment_bytes_enough) {
        const struct note *note = &batch->notes.items[next++];
        events += note->count;
        for (size_t i = 0; i < note->count; i++)
            bytes += pb__audit_event__get_packed_size(&note->events[i]);
    }
    return next - batch->stored;
}

/* Whether the version is news, given the log and the notes `taken` so far, which it then joins.
 * A version that was logged without its authors is news once more when they become known. */
static bool take_version(struct arena *arena, const struct audit_probe *probe, struct map *taken,
                         bool *has_correction)
{
    uint64_t key = audit_version_key(probe->event), even = key & ~(uint64_t)1;
    struct bytes name = bytes_copy(arena, (struct bytes){(const uint8_t *)&even, sizeof(even)});
    const struct audit_probe *earlier = map_get(taken, name);
    bool logged = probe->logged || earlier != NULL;
    bool with_authors = probe->logged_with_authors ||
                        (earlier != NULL && (audit_version_key(earlier->event) & 1) != 0);
    if (with_authors || (logged && key == even))
        return false;
    *has_correction |= logged;
    map_put(arena, taken, name, (void *)probe);
    return true;
}

/* Encodes the next notes as the segment after the log's end. No offer results if none is news. */
static enum status prepare_offer(struct audit_batch *batch, struct audit_log *log,
                                 struct error *err)
{
    struct arena *arena = batch->offer_arena;
    const struct note *notes = batch->notes.items + batch->stored;
    batch->offer_notes = notes_for_segment(batch);
    TRY(audit_log_end(log, &batch->offer_number, err));

    LIST(struct audit_probe) probes = {0};
    for (size_t i = 0; i < batch->offer_notes; i++) {
        if (notes[i].events->version != 0)
            LIST_PUSH(arena, &probes, (struct audit_probe){.event = notes[i].events});
    }
    TRY(audit_probe_log(log, batch->offer_number, false, probes.items, probes.count, err));

    audit_event_list events = {0};
    struct map taken = {0};
    bool has_correction = false;
    for (size_t i = 0, probed = 0; i < batch->offer_notes; i++) {
        if (notes[i].events->version != 0 &&
            !take_version(arena, &probes.items[probed++], &taken, &has_correction))
            continue;
        for (size_t member = 0; member < notes[i].count; member++)
            LIST_PUSH(arena, &events, &notes[i].events[member]);
    }
    if (events.count > 0)
        batch->offer = audit_segment_encode(arena, &events, has_correction);
    return STATUS_OK;
}

/* STATUS_CONFLICT if another daemon wrote first. */
static enum status store_segment(struct audit_batch *batch, struct audit_log *log,
                                 struct error *err)
{
    if (batch->offer.len == 0) {
        arena_free(batch->offer_arena);
        batch->offer_arena = arena_new();
        TRY(prepare_offer(batch, log, err));
    }
    enum status status = batch->offer.len == 0
                             ? STATUS_OK
                             : audit_log_write(log, batch->offer_number, batch->offer, err);
    if (status != STATUS_OK && status != STATUS_EXISTS)
        return status;
    batch->offer = (struct bytes){0};
    if (status == STATUS_EXISTS)
        return error_wrap(err, STATUS_CONFLICT, "other daemons keep writing the audit log first");
    batch->stored += batch->offer_notes;
    assert(batch->offer_notes > 0 && batch->stored <= batch->notes.count);
    return STATUS_OK;
}

enum status audit_batch_store(struct audit_batch *batch, struct audit_log *log, struct error *err)
{
    /* Versions are noted later than the refusals around them. */
    if (!batch->sorted && batch->notes.count > 1)
        qsort(batch->notes.items, batch->notes.count, sizeof(struct note), compare_notes);
    batch->sorted = true;
    while (batch->stored < batch->notes.count) {
        enum status status = store_segment(batch, log, err);
        for (unsigned attempt = 0; document_retry(status, attempt); attempt++)
            status = store_segment(batch, log, err);
        TRY(status);
    }
    return STATUS_OK;
}
