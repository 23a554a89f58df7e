#include "server/audit/audit_search.h"

#include "server/audit/audit_probe.h"

#include <inttypes.h>
#include <string.h>

/* Bounds the work for one page when little of what passes the index matches or may be seen. */
enum { segments_read_max = 256, events_read_max = 100000 };

struct searching {
    struct arena *arena;
    const struct audit_search *search;
    struct audit_page *page;
    size_t segments_read, events_read;
};

static bool is_under(const Pb__AuditEvent *event, const char *namespace_id)
{
    const char *rest = text_after(event->object, namespace_id);
    return text_equal(namespace_id, "$") ||
           (rest != NULL && (*rest == '$' || (*rest == '\0' && !event->is_table)));
}

static bool accepts(const char *wanted, const char *found)
{
    return wanted == NULL || text_equal(wanted, found);
}

static bool is_table_named(const Pb__AuditEvent *event, const char *name)
{
    const char *last = strrchr(event->object, '$');
    return event->is_table && text_equal(last == NULL ? event->object : last + 1, name);
}

static bool matches(const struct audit_search *search, const Pb__AuditEvent *event)
{
    return event->time_ns >= search->since_ns && event->time_ns <= search->until_ns &&
           (search->table == NULL || event->is_table) && accepts(search->table, event->object) &&
           (search->table_name == NULL || is_table_named(event, search->table_name)) &&
           (search->namespace_id == NULL || is_under(event, search->namespace_id)) &&
           accepts(search->outcome, event->outcome) && accepts(search->caller, event->caller) &&
           accepts(search->action, event->action);
}

static void require_term(struct arena *arena, struct audit_sieve *sieve, enum audit_term_kind kind,
                         const char *value)
{
    if (value != NULL)
        LIST_PUSH(arena, &sieve->terms, audit_term(kind, bytes_of_text(value)));
}

static struct audit_sieve sieve_for(struct arena *arena, const struct audit_search *search)
{
    struct audit_sieve sieve = {.since_ns = search->since_ns, .until_ns = search->until_ns};
    require_term(arena, &sieve, TERM_OBJECT, search->table);
    require_term(arena, &sieve, TERM_OUTCOME, search->outcome);
    require_term(arena, &sieve, TERM_CALLER, search->caller);
    require_term(arena, &sieve, TERM_ACTION, search->action);
    if (!accepts(search->namespace_id, "$"))
        require_term(arena, &sieve, TERM_UNDER, search->namespace_id);
    if (search->outcome != NULL && text_equal(search->outcome, OUTCOME_REFUSED))
        require_term(arena, &sieve, TERM_OBJECT_REFUSED, search->table);
    return sieve;
}

static enum status read_segment(struct audit_walk *walk, struct arena *scratch, uint64_t number,
                                const Pb__AuditBlock *segment, struct error *err)
{
    struct searching *searching = walk->context;
    const struct audit_search *search = searching->search;
    struct audit_page *page = searching->page;
    Pb__AuditEvents *events = NULL;
    if (audit_segment_events(scratch, segment, &events, err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "segment %" PRIu64 " of the audit log", number);

    uint64_t base = number * audit_segment_events_max;
    for (size_t i = 0; i < events->n_events && !page->more; i++) {
        size_t index = search->oldest_first ? i : events->n_events - 1 - i;
        const Pb__AuditEvent *event = events->events[index];
        uint64_t position = base + index;
        if ((position >= search->position) != search->oldest_first || !matches(search, event) ||
            !search->visible(search->context, scratch, event))
            continue;
        page->more = page->hits.count == search->limit;
        page->next = search->oldest_first ? position : position + 1;
        if (!page->more)
            LIST_PUSH(searching->arena, &page->hits,
                      (struct audit_hit){position, wire_copy(searching->arena, event)});
    }
    searching->events_read += events->n_events;
    if (!page->more && (++searching->segments_read >= segments_read_max ||
                        searching->events_read >= events_read_max)) {
        page->more = true;
        page->next = search->oldest_first ? base + audit_segment_events_max : base;
    }
    walk->stopped = page->more;
    return STATUS_OK;
}

/* One daemon may log a version as outside before the one that published it names its author. */
static enum status drop_corrected(struct audit_log *log, struct arena *arena,
                                  struct audit_page *page, struct error *err)
{
    LIST(struct audit_probe) probes = {0};
    for (size_t i = 0; i < page->hits.count; i++) {
        const Pb__AuditEvent *event = page->hits.items[i].event;
        if (text_equal(event->outcome, OUTCOME_OUTSIDE))
            LIST_PUSH(arena, &probes, (struct audit_probe){.event = event});
    }
    TRY(audit_probe_log(log, page->end, true, probes.items, probes.count, err));

    size_t kept = 0;
    for (size_t i = 0, probed = 0; i < page->hits.count; i++) {
        bool outside =
            probed < probes.count && probes.items[probed].event == page->hits.items[i].event;
        if (!outside || !probes.items[probed++].logged_with_authors)
            page->hits.items[kept++] = page->hits.items[i];
    }
    page->hits.count = kept;
    return STATUS_OK;
}

enum status audit_search(struct audit_log *log, struct arena *arena,
                         const struct audit_search *search, struct audit_page *out,
                         struct error *err)
{
    *out = (struct audit_page){0};
    TRY(audit_log_end(log, &out->end, err));
    uint64_t segment = search->position / audit_segment_events_max;
    struct searching searching = {.arena = arena, .search = search, .page = out};
    struct audit_walk walk = {
        .sieve = sieve_for(arena, search),
        .from = search->oldest_first ? segment : 0,
        .to = search->oldest_first ? out->end : MIN(segment + 1, out->end),
        .oldest_first = search->oldest_first,
        .visit = read_segment,
        .context = &searching,
    };
    TRY(audit_log_walk(log, &walk, err));
    if (!out->more)
        out->next = search->oldest_first ? out->end * audit_segment_events_max : 0;
    return drop_corrected(log, arena, out, err);
}
