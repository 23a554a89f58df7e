/* Paging and following the audit log. A long poll holds no worker while it waits. */
#include "server/audit/audit.h"
#include "api/time_text.h"
#include "server/access/token_audit.h"
#include "server/audit/audit_search.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/router/request.h"

#include <inttypes.h>

enum { limit_default = 50, limit_max = 1000, wait_s_max = 60 };

struct poll {
    struct audit_waiter waiter; /* first, so that it leads back here */
    struct request *request;
    struct audit_search search;
};

/* What was refused before its name could be read belongs to the root namespace. */
static bool may_read(void *context, struct arena *scratch, const Pb__AuditEvent *event)
{
    struct object_id id;
    struct error ignored;
    if (object_id_parse(scratch, event->object, NULL, &id, &ignored) != STATUS_OK)
        return request_may(context, ROLE_READ, &(struct object_id){.text = "$"}, false);
    enum role role = token_audit_is_action(event->action) ? ROLE_ADMIN : ROLE_READ;
    return request_may(context, role, &id, event->is_table);
}

static enum status query_id(struct request *request, const char *name, const char **out,
                            struct error *err)
{
    const char *text = request_query(request, name);
    struct object_id id;
    if (text == NULL)
        return STATUS_OK;
    if (object_id_parse(request->arena, text, NULL, &id, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", name);
    *out = id.text;
    return STATUS_OK;
}

static enum status query_time(struct request *request, const char *name, int64_t *unix_ns,
                              struct error *err)
{
    const char *text = request_query(request, name);
    uint64_t age_ms;
    if (text == NULL || time_parse(text, unix_ns))
        return STATUS_OK;
    if (duration_parse(text, &age_ms)) {
        *unix_ns = MAX(system_now_ns() - (int64_t)age_ms * NS_PER_MS, 0);
        return STATUS_OK;
    }
    return error_set(err, STATUS_INVALID,
                     "%s: expected a date or a time with its zone, such as 2026-03-01 or "
                     "2026-03-01T12:00:00Z, or an age such as 1h, found \"%.100s\"",
                     name, text);
}

static enum status read_filter(struct request *request, struct audit_search *search,
                               struct error *err)
{
    TRY(query_id(request, "table", &search->table, err));
    TRY(query_id(request, "namespace", &search->namespace_id, err));
    TRY(query_time(request, "since", &search->since_ns, err));
    TRY(query_time(request, "until", &search->until_ns, err));
    search->table_name = request_query(request, "table_name");
    search->caller = request_query(request, "caller");
    search->action = request_query(request, "action");
    const char *outcome = search->outcome = request_query(request, "outcome");
    if (outcome == NULL || text_equal(outcome, OUTCOME_ACCEPTED) ||
        text_equal(outcome, OUTCOME_REFUSED) || text_equal(outcome, OUTCOME_WARNED) ||
        text_equal(outcome, OUTCOME_OUTSIDE))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "outcome: expected accepted, refused, warned or outside, found \"%.100s\"",
                     outcome);
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (*text != '\0')
        json_object_set_new(object, key, json_text(text));
}

static json_t *position_json(uint64_t position)
{
    return json_sprintf("%" PRIu64, position);
}

static json_t *findings_json(const Pb__AuditEvent *event)
{
    json_t *findings = json_array();
    for (size_t i = 0; i < event->n_findings; i++) {
        json_t *finding = json_object();
        set_text(finding, "message", event->findings[i]->message);
        set_text(finding, "field", event->findings[i]->field);
        set_text(finding, "rule", event->findings[i]->rule);
        set_text(finding, "set_at", event->findings[i]->set_at);
        json_array_append_new(findings, finding);
    }
    return findings;
}

static json_t *hit_json(const struct audit_hit *hit)
{
    const Pb__AuditEvent *event = hit->event;
    json_t *json = json_pack("{s:o, s:o, s:s, s:s, s:s, s:s}", "id", position_json(hit->position),
                             "time", json_time(event->time_ns), "object", event->object, "kind",
                             event->is_table ? "table" : "namespace", "action", event->action,
                             "outcome", event->outcome);
    json_object_set_new(json, "cursor", position_json(hit->position + 1));
    set_text(json, "caller", event->caller);
    set_text(json, "request_id", event->request_id);
    if (event->version != 0)
        json_object_set_new(json, "version", json_u64(event->version));
    set_text(json, "branch", event->branch);
    set_text(json, "table_uid", event->table_uid);
    set_text(json, "message", event->message);
    set_text(json, "reason", event->reason);
    set_text(json, "error", event->error);
    set_text(json, "field", event->field);
    if (event->n_findings > 0)
        json_object_set_new(json,
                            text_equal(event->outcome, OUTCOME_WARNED) ? "warnings" : "violations",
                            findings_json(event));
    return json;
}

static enum status reply_page(const struct poll *poll, const struct audit_page *page)
{
    json_t *events = json_array();
    for (size_t i = 0; i < page->hits.count; i++)
        json_array_append_new(events, hit_json(&page->hits.items[i]));
    bool following = poll->search.oldest_first;
    uint64_t cursor = following ? page->next : page->end * audit_segment_events_max;
    json_t *body = json_pack("{s:o, s:o}", "events", events, "cursor", position_json(cursor));
    if (page->more)
        json_object_set_new(body, following ? "more" : "page_token",
                            following ? json_true() : position_json(page->next));
    return reply_json(poll->request, 200, body);
}

static enum status answer(struct poll *poll, struct error *err)
{
    struct audit *audit = poll->request->service->audit;
    struct audit_page page;
    TRY(audit_search(audit_log_of(audit), poll->request->arena, &poll->search, &page, err));
    if (page.hits.count > 0 || page.more || system_monotonic_ns() >= poll->waiter.deadline_ns)
        return reply_page(poll, &page);
    poll->search.position = page.next;
    poll->waiter.end = page.end;
    return audit_wait(audit, &poll->waiter, err);
}

static void answer_again(void *argument)
{
    struct poll *poll = argument;
    struct error err;
    if (answer(poll, &err) != STATUS_OK)
        reply_error(poll->request, &err, NULL);
}

static void wake(struct audit_waiter *waiter, bool more)
{
    struct poll *poll = (struct poll *)waiter;
    if (more)
        pool_submit(poll->request->service->pool, answer_again, poll);
    else
        reply_page(poll, &(struct audit_page){.next = poll->search.position});
}

static enum status get_audit(struct request *request, struct error *err)
{
    struct poll *poll = NEW(request->arena, struct poll);
    struct audit_search *search = &poll->search;
    *search = (struct audit_search){.until_ns = INT64_MAX,
                                    .visible = may_read,
                                    .context = request,
                                    .oldest_first = request_query(request, "after") != NULL,
                                    .position = UINT64_MAX};
    if (request_query(request, search->oldest_first ? "page_token" : "wait") != NULL)
        return error_set(err, STATUS_INVALID,
                         "page back with page_token, or follow with after and wait, not both");
    uint64_t limit = limit_default, wait_s = 0;
    TRY(read_filter(request, search, err));
    TRY(request_query_u64(request, "limit", limit_max, &limit, err));
    TRY(request_query_u64(request, "wait", wait_s_max, &wait_s, err));
    TRY(request_query_u64(request, search->oldest_first ? "after" : "page_token", INT64_MAX,
                          &search->position, err));
    if (limit == 0)
        return error_set(err, STATUS_INVALID, "limit: expected a number from 1 to %d", limit_max);
    search->limit = limit;

    poll->request = request;
    poll->waiter.wake = wake;
    poll->waiter.deadline_ns = system_monotonic_ns() + (int64_t)wait_s * NS_PER_SECOND;
    if (wait_s == 0 && request_query(request, "page_token") == NULL)
        TRY(audit_flush(request->service->audit, err));
    return answer(poll, err);
}

const struct route audit_routes[] = {
    {"GET", "/v1/audit", SCOPE_CALLER, ROLE_NONE, get_audit,
     .query = "table table_name namespace outcome caller action since until limit page_token "
              "after wait"},
    {0},
};
