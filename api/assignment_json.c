#include "api/assignment_json.h"

#include "api/rows_json.h"
#include "core/commit/assignment/request.h"

#include <string.h>

static bool is_word(const struct json_at *at, const char *word)
{
    return json_is_string(at->value) && strcmp(json_string_value(at->value), word) == 0;
}

static struct invalidation read_invalidation(const struct json_at *at, bool attached)
{
    struct invalidation invalidation = {.field = json_read_text(json_need(at, "field"))};
    struct json_at rows = json_need(at, "rows");
    if (is_word(&rows, "all"))
        invalidation.scope = SCOPE_EVERYWHERE;
    else if (attached && is_word(&rows, "written"))
        invalidation.scope = SCOPE_WRITTEN;
    else if (!json_is_object(rows.value))
        json_refuse(&rows, "expected rows by fragment id, such as {\"0\": [1, 2]}, %sor \"all\"",
                    attached ? "\"written\" " : "");
    if (invalidation.scope == SCOPE_SELECTED)
        invalidation.selected = selection_from_json(&rows);
    return invalidation;
}

static struct tracking read_tracking(const struct json_at *at, bool attached)
{
    struct tracking tracking = {.field = json_read_text(json_need(at, "field"))};
    struct json_at initial = json_member(at, "initial");
    if (is_word(&initial, "assigned"))
        tracking.initial = INITIAL_ASSIGNED;
    else if (attached && is_word(&initial, "written"))
        tracking.initial = INITIAL_WRITTEN;
    else if (!is_word(&initial, "unassigned"))
        json_refuse(&initial, "expected the state that the rows start in: %s",
                    attached ? "\"assigned\", \"unassigned\" or \"written\""
                             : "\"assigned\" or \"unassigned\"");
    return tracking;
}

static const text_list *read_names(struct json_at at)
{
    if (at.value == NULL)
        return NULL;
    text_list *names = NEW(at.reader->arena, text_list);
    for (size_t i = 0; i < json_count(&at); i++)
        LIST_PUSH(at.reader->arena, names, json_read_text(json_item(&at, i)));
    return names;
}

static void push_address(const struct json_at *at, source_list *sources, uint32_t fragment_id,
                         uint32_t offset)
{
    struct source *last = sources->count == 0 ? NULL : &sources->items[sources->count - 1];
    if (last != NULL && last->kind == SOURCE_RUN && last->fragment_id == fragment_id &&
        last->offset + last->length == offset)
        last->length++;
    else
        LIST_PUSH(at->reader->arena, sources,
                  (struct source){SOURCE_RUN, fragment_id, offset, 1, NULL});
    if (offset == UINT32_MAX)
        json_refuse(at, "the offset is out of range");
}

static void read_source_group(const struct json_at *at, source_list *sources)
{
    struct arena *arena = at->reader->arena;
    struct json_at inserted = json_member(at, "inserted");
    if (inserted.value != NULL) {
        json_only(at, "inserted");
        LIST_PUSH(arena, sources,
                  (struct source){SOURCE_INSERTED, .length = json_read_u64(inserted, INT64_MAX)});
        return;
    }
    json_only(at, "fragment_id rows inserted");
    uint32_t id = (uint32_t)json_read_u64(json_need(at, "fragment_id"), UINT32_MAX);
    struct json_at rows = json_need(at, "rows");
    if (!json_is_array(rows.value)) {
        LIST_PUSH(arena, sources, (struct source){SOURCE_SET, id, .rows = rows_from_json(&rows)});
        return;
    }
    for (size_t i = 0; i < json_count(&rows); i++) {
        struct json_at offset = json_item(&rows, i);
        push_address(&offset, sources, id, (uint32_t)json_read_u64(offset, UINT32_MAX));
    }
}

static const source_list *read_sources(struct json_at at)
{
    if (at.value == NULL)
        return NULL;
    source_list *sources = NEW(at.reader->arena, source_list);
    for (size_t i = 0; i < json_count(&at); i++) {
        if (json_is_null(json_array_get(at.value, i))) {
            LIST_PUSH(at.reader->arena, sources, (struct source){SOURCE_INSERTED, .length = 1});
            continue;
        }
        struct json_at item = json_item(&at, i);
        if (json_is_object(item.value)) {
            read_source_group(&item, sources);
        } else {
            uint64_t address = json_read_u64(item, UINT64_MAX);
            push_address(&item, sources, (uint32_t)(address >> 32), (uint32_t)address);
        }
    }
    return sources;
}

/* What another operation says about assignment besides its own work. */
static bool read_attached(const struct json_at *body, struct assignment_request *out)
{
    struct arena *arena = body->reader->arena;
    struct json_at track = json_member(body, "track"), invalidate = json_member(body, "invalidate");
    for (size_t i = 0; i < json_count(&track); i++) {
        struct json_at item = json_item(&track, i);
        json_only(&item, TRACK_KEYS);
        LIST_PUSH(arena, &out->track, read_tracking(&item, true));
    }
    for (size_t i = 0; i < json_count(&invalidate); i++) {
        struct json_at item = json_item(&invalidate, i);
        json_only(&item, INVALIDATE_KEYS);
        LIST_PUSH(arena, &out->invalidations, read_invalidation(&item, true));
    }
    out->written_fields = read_names(json_member(body, "written_fields"));
    out->inserted_fields = read_names(json_member(body, "inserted_fields"));
    out->sources = read_sources(json_member(body, "source_rows"));
    struct json_at computed_from = json_member(body, "computed_from");
    out->computed_from = json_read_u64(computed_from, INT64_MAX);
    if (computed_from.value != NULL && out->computed_from == 0)
        json_refuse(&computed_from, "expected a version, and they start at 1");
    return out->track.count > 0 || out->invalidations.count > 0 || out->written_fields != NULL ||
           out->inserted_fields != NULL || out->sources != NULL || out->computed_from != 0;
}

void assignment_request_from_json(const struct json_at *body, struct commit_request *request)
{
    struct arena *arena = body->reader->arena;
    struct assignment_request read = {0};
    if (request->operation == OPERATION_TRACK)
        LIST_PUSH(arena, &read.track, read_tracking(body, false));
    else if (request->operation == OPERATION_UNTRACK)
        read.untrack = json_read_text(json_need(body, "field"));
    else if (request->operation == OPERATION_INVALIDATE)
        LIST_PUSH(arena, &read.invalidations, read_invalidation(body, false));
    else if (!read_attached(body, &read))
        return;
    request->assignment = CLONE(arena, &read);
}
