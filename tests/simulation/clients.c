/* Writers. Each reads a version, writes its files, and then commits in one of three ways: through
 * the commit route, by staging a manifest for a daemon, or around the daemons as plain Lance does.
 */
#include "api/commit_json.h"
#include "api/fragment_json.h"
#include "core/commit/file_index.h"
#include "core/commit/plan.h"
#include "core/format/features.h"
#include "server/base/system.h"
#include "server/catalog/catalog.h"
#include "server/commit/queue.h"
#include "server/table/versions.h"
#include "tests/simulation/model.h"
#include "tests/simulation/world.h"

#include <inttypes.h>
#include <string.h>

enum { tries_max = 30, fragments_before_compaction = 12, rows_before_overwrite = 200 };

#define SCHEMA "{\"fields\": [{\"name\": \"id\", \"type\": \"int64\"}]}"

static void put_le(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

/* All that the daemon reads of a file of format 2.2: its descriptor, a buffer table and a footer.
 */
static struct bytes encode_data_file(struct arena *arena, size_t rows)
{
    Pb__Field field = PB__FIELD__INIT, *fields = &field;
    field.name = "id";
    field.parent_id = -1;
    field.logical_type = "int64";
    field.nullable = true;
    Pb__FileSchema schema = PB__FILE_SCHEMA__INIT;
    schema.fields = &fields;
    schema.n_fields = 1;
    struct bytes packed = wire_pack(arena, &schema);
    uint8_t head[] = {0x0a, (uint8_t)packed.len};
    uint8_t count[] = {0x10, (uint8_t)(rows | 0x80), (uint8_t)(rows >> 7)};
    size_t descriptor_bytes = sizeof(head) + packed.len + sizeof(count);
    uint8_t end[16 + 40] = {[52] = 'L', 'A', 'N', 'C'};
    put_le(end + 8, descriptor_bytes, 8);
    put_le(end + 32, descriptor_bytes, 8);
    put_le(end + 40, 1, 4);
    put_le(end + 44, 1, 4);
    put_le(end + 48, 2, 2);
    put_le(end + 50, 2, 2);
    struct bytes parts[] = {
        {head, sizeof(head)}, packed, {count, sizeof(count)}, {end, sizeof(end)}};
    return bytes_join(arena, parts, ARRAY_LEN(parts));
}

static enum status create_object(struct arena *arena, const char *location, struct bytes content)
{
    struct store_call create = {
        .verb = STORE_CREATE, .location = location, .parts = &content, .part_count = 1};
    store_run(world.store, arena, &create, 1);
    return create.status;
}

static const char *write_rows(struct arena *arena, const uint32_t *rows, size_t count)
{
    const struct data_file *file = model_new_file(rows, count);
    create_object(arena, arena_printf(arena, "%s/data/%s", world.location, file->name),
                  encode_data_file(arena, count));
    return file->name;
}

static const char *write_new_rows(struct arena *arena, struct intent *intent)
{
    uint32_t rows[4];
    size_t count = 1 + draw(ARRAY_LEN(rows));
    for (size_t i = 0; i < count; i++)
        roaring_bitmap_add((rowset *)intent->adds, rows[i] = model_new_row());
    return write_rows(arena, rows, count);
}

/* Picks a live row of the version, or now and then all of a fragment's. */
static const char *choose_rows(struct arena *arena, const struct model_version *read,
                               struct intent *intent)
{
    /* Writers like the newest fragments, and so meet each other there. */
    size_t count = read->fragments.count;
    const struct model_fragment *fragment =
        &read->fragments.items[count - 1 - draw(draw_one_in(2) ? count : MIN(count, 2))];
    rowset *live =
        rowset_minus(arena, rowset_full(arena, fragment->file->row_count), fragment->deleted);
    const uint32_t *offsets = rowset_values(arena, live);
    bool takes_all = draw_one_in(4);
    size_t chosen = draw(rowset_count(live));
    for (size_t i = 0; i < rowset_count(live); i++) {
        if (takes_all || i == chosen)
            roaring_bitmap_add((rowset *)intent->removes, fragment->file->rows[offsets[i]]);
    }
    return takes_all ? arena_printf(arena, "{\"%u\": \"all\"}", fragment->id)
                     : arena_printf(arena, "{\"%u\": [%u]}", fragment->id, offsets[chosen]);
}

/* A rewrite group of `count` neighbours, with up to three new fragments. */
static const char *write_group(struct arena *arena, const struct model_version *read, size_t first,
                               size_t count, bool reverses)
{
    LIST(uint32_t) rows = {0};
    json_t *old = json_give(arena, json_array());
    for (size_t i = first; i < first + count; i++) {
        const struct model_fragment *fragment = &read->fragments.items[i];
        for (uint32_t offset = 0; offset < fragment->file->row_count; offset++) {
            if (!roaring_bitmap_contains(fragment->deleted, offset))
                LIST_PUSH(arena, &rows, fragment->file->rows[offset]);
        }
        Pb__Fragment *stored;
        struct error err;
        ALWAYS(fragment_decode(arena, fragments_find(&read->manifest->fragments, fragment->id),
                               &stored, &err) == STATUS_OK,
               "%s", err.message);
        json_array_append_new(old, fragment_to_json(stored));
    }
    for (size_t i = 0; reverses && i < rows.count / 2; i++) {
        uint32_t row = rows.items[i];
        rows.items[i] = rows.items[rows.count - 1 - i];
        rows.items[rows.count - 1 - i] = row;
    }
    const char *files = "";
    for (size_t at = 0, written = 0; at < rows.count; written++) {
        size_t left = rows.count - at,
               taken = written < 2 && draw_one_in(3) ? 1 + draw(left) : left;
        files = arena_printf(arena, "%s%s{\"files\": [{\"path\": \"%s\"}]}", files,
                             at == 0 ? "" : ", ", write_rows(arena, rows.items + at, taken));
        at += taken;
    }
    struct bytes listed = json_render(arena, json_incref(old));
    return arena_printf(arena, "{\"old_fragments\": %.*s, \"new_fragments\": [%s]}",
                        (int)listed.len, listed.data, files);
}

/* A rewrite that does not declare its order reverses the rows, so that any assumption would show.
 * With stable row ids it may not, as it brings none. */
static const char *compact(struct arena *arena, const struct model_version *read)
{
    size_t count = 1 + draw(read->fragments.count), first = draw(read->fragments.count - count + 1);
    size_t cut = draw_one_in(3) ? 1 + draw(count) : count;
    bool declares = !draw_one_in(5);
    bool reverses = (!declares || world.sabotage == SABOTAGE_ORDER) &&
                    !(read->manifest->header->reader_flags & FLAG_STABLE_ROW_IDS);
    const char *groups = write_group(arena, read, first, cut, reverses);
    if (cut < count)
        groups = arena_printf(arena, "%s, %s", groups,
                              write_group(arena, read, first + cut, count - cut, reverses));
    return arena_printf(arena, "\"groups\": [%s], \"keeps_order\": %s", groups,
                        declares ? "true" : "false");
}

static enum operation choose_operation(const struct model_version *read)
{
    static const enum operation usual[] = {
        OPERATION_APPEND, OPERATION_APPEND, OPERATION_APPEND,  OPERATION_APPEND,
        OPERATION_APPEND, OPERATION_APPEND, OPERATION_DELETE,  OPERATION_DELETE,
        OPERATION_UPDATE, OPERATION_UPDATE, OPERATION_RESERVE, OPERATION_UPDATE_CONFIG};
    if (read->fragments.count == 0 || (world.hazards.mostly_appends && !draw_one_in(40)))
        return OPERATION_APPEND;
    if (draw_one_in(rowset_count(read->rows) > rows_before_overwrite ? 4 : 300))
        return OPERATION_OVERWRITE;
    if (world.hazards.restores && draw_one_in(15))
        return OPERATION_RESTORE;
    bool is_due = read->fragments.count > fragments_before_compaction;
    if (draw_one_in(is_due ? 3 : world.hazards.often_compacts ? 5 : 30))
        return OPERATION_REWRITE;
    return usual[draw(ARRAY_LEN(usual))];
}

/* Writes the intent's files, and gives it its request. */
static struct intent *prepare(struct arena *arena, enum operation operation, uint64_t read_version)
{
    struct intent *intent = model_new_intent(operation);
    const struct model_version *read = read_version == 0 ? NULL : model_version(read_version);
    const char *keys = NULL;
    bool states_version = read != NULL;
    switch (operation) {
    case OPERATION_CREATE:
        keys = arena_printf(arena, "\"schema\": " SCHEMA ", \"enable_stable_row_ids\": %s",
                            draw_one_in(3) ? "true" : "false");
        break;
    case OPERATION_OVERWRITE:
        keys = arena_printf(arena, "\"schema\": " SCHEMA ", \"files\": [\"%s\"]",
                            write_new_rows(arena, intent));
        break;
    case OPERATION_APPEND:
        keys = arena_printf(arena, "\"files\": [\"%s\"]", write_new_rows(arena, intent));
        /* Without it, only file times can clear an append after a gap: see docs/http-api.md. */
        states_version &=
            draw_one_in(2) || (world.hazards.lance_cleanup && world.hazards.clock_step_ns != 0);
        break;
    case OPERATION_DELETE:
        keys = arena_printf(arena, "\"deleted_rows\": %s", choose_rows(arena, read, intent));
        break;
    case OPERATION_UPDATE:
        keys = choose_rows(arena, read, intent);
        keys = arena_printf(arena,
                            "\"deleted_rows\": %s, \"new_fragments\": [{\"id\": 0, \"files\": "
                            "[{\"path\": \"%s\"}]}]",
                            keys, write_new_rows(arena, intent));
        break;
    case OPERATION_REWRITE:
        keys = compact(arena, read);
        break;
    case OPERATION_RESTORE:
        intent->restores = read_version - draw(MIN(read_version, 12));
        keys = arena_printf(arena, "\"version\": %" PRIu64, intent->restores);
        states_version = false;
        break;
    case OPERATION_RESERVE:
        keys = "\"num_fragments\": 1";
        states_version &= draw_one_in(2);
        break;
    default:
        keys = arena_printf(arena, "\"config\": {\"k%" PRIu64 "\": \"%s\"}", draw(3), intent->name);
        states_version &= draw_one_in(2);
    }
    intent->json = arena_printf(
        world.arena, "{\"operation\": \"%s\", \"message\": \"%s\", %s%s}",
        operation_name(operation), intent->name, keys,
        states_version ? arena_printf(arena, ", \"read_version\": %" PRIu64, read_version) : "");
    intent->is_keyed = !draw_one_in(10);
    trace("%s", intent->json);
    return intent;
}

static struct commit_request decode(struct arena *arena, const struct intent *intent)
{
    struct commit_request request = {.may_alter = true, .caller = "client"};
    struct error err;
    json_t *body;
    ALWAYS(json_parse(arena, bytes_of_text(intent->json), &body, &err) == STATUS_OK &&
               commit_from_json(arena, body, &request, &err) == STATUS_OK,
           "%s: %s", intent->json, err.message);
    return request;
}

/* One sending of a request to a daemon. */
struct exchange {
    struct commit_job job;
    struct intent *intent;
    struct queues *queues;
    struct event answered;
};

static void take_answer(struct commit_job *job)
{
    struct exchange *exchange = job->context;
    model_saw_answer(exchange->intent, job);
    event_set(&exchange->answered);
}

static void submit(void *argument)
{
    struct exchange *exchange = argument;
    queue_submit(exchange->queues, &exchange->job);
}

/* Sends the intent, or its `staged` manifest. A daemon's death is STATUS_OUTCOME_UNKNOWN. */
static struct error send_once(struct daemon *daemon, struct intent *intent, size_t name,
                              const struct staged_manifest *staged, bool *is_elsewhere)
{
    struct arena *arena = arena_new();
    struct exchange *exchange = NEW(arena, struct exchange);
    *exchange = (struct exchange){
        .job = {.arena = arena, .id = table_name(name), .done = take_answer, .context = exchange},
        .intent = intent,
        .queues = daemon->service.queues};
    struct commit_request *request = &exchange->job.request;
    *request = decode(arena, intent);
    request->table_uid = world.uid;
    request->key = intent->is_keyed && staged == NULL ? intent->name : NULL;
    memcpy(request->body_hash, intent->name, strlen(intent->name));
    if (staged != NULL)
        *request = (struct commit_request){.operation = OPERATION_UNKNOWN,
                                           .staged = staged,
                                           .table_uid = world.uid,
                                           .may_alter = true,
                                           .caller = "client"};
    /* Each manifest's bytes have their own place in memory. */
    exchange->job.staged_at =
        staged == NULL ? NULL : arena_printf(arena, "%p", (void *)staged->file.data);
    exchange->job.reads_winner = staged != NULL;
    trace("%s goes to %s", intent->name, daemon->process->name);
    struct error outcome = {.status = STATUS_OUTCOME_UNKNOWN, .retryable = true};
    if (!daemon_call(daemon, submit, exchange, &exchange->answered))
        return outcome;
    outcome = exchange->job.error;
    *is_elsewhere = exchange->job.uid != NULL && !text_equal(exchange->job.uid, world.uid);
    arena_free(arena);
    return outcome;
}

/* Tries as docs/storage.md tells clients to. */
static enum status send(struct intent *intent, const struct staged_manifest *staged)
{
    size_t name = world.name;
    for (int tries = 0; tries < tries_max; tries++) {
        uint64_t landed_before = intent->landed_in;
        bool is_elsewhere = false;
        struct error outcome = send_once(daemon_choose(), intent, name, staged, &is_elsewhere);
        intent->was_in_doubt |= outcome.status == STATUS_OUTCOME_UNKNOWN;
        if (is_elsewhere) {
            name = (name + 1) % name_count;
        } else if (outcome.status == STATUS_OUTCOME_UNKNOWN) {
            if (!outcome.retryable || (!intent->is_keyed && staged == NULL))
                return outcome.status;
        } else if (outcome.status == STATUS_OK) {
            /* The reply may be lost on its way to the client. */
            if (!intent->is_keyed || world.is_calm || !draw_one_in(10))
                return STATUS_OK;
        } else if (outcome.status != STATUS_UNAVAILABLE && outcome.status != STATUS_BUSY) {
            /* Nothing records a staged manifest whose version has been cleaned up. */
            ALWAYS(landed_before == 0 || (staged != NULL && !model_version(landed_before)->exists),
                   "%s is in version %" PRIu64 ", and its repeat was refused", intent->name,
                   landed_before);
            ALWAYS(intent->was_in_doubt || intent->landed_in == landed_before,
                   "%s was refused, and is in version %" PRIu64, intent->name, intent->landed_in);
            intent->was_refused = !intent->was_in_doubt;
            return outcome.status;
        }
        scheduler_sleep(draw_between(0, draw_one_in(8) ? 20 * SECOND : 100 * MS));
    }
    return STATUS_OUTCOME_UNKNOWN;
}

/* Builds the next manifest on the client's side, and writes its side objects. The result has no
 * members, as Lance's have none. Empty if the work conflicts with what came in between. */
static struct staged_manifest build_as_lance(struct arena *arena, struct intent *intent)
{
    const struct manifest *head = model_version(model_head())->manifest;
    struct file_index *files = file_index_new();
    file_index_advance(files, NULL, head);
    struct inputs inputs = {.arena = arena};
    struct commit_context context = {.inputs = &inputs,
                                     .location = world.location,
                                     .head = head,
                                     .files = files,
                                     .now_ns = system_now_ns()};
    system_random(context.seed, sizeof(context.seed));
    struct commit_request request = decode(arena, intent);
    if (intent->operation == OPERATION_REWRITE) /* Lance has no such declaration */
        request.transaction->rewrite->keeps_order = false;
    struct commit_result result;
    struct error err;
    struct commit_plan plan;
    while (commit_plan(arena, &context, &(struct commit_slot){&request, &result, &err}, 1, &plan) ==
           STATUS_NEEDS_INPUTS)
        versions_fetch(&(struct version_log){world.store, world.location, NAMING_V2}, head,
                       &inputs);
    file_index_free(files);
    if (plan.manifest == NULL)
        return (struct staged_manifest){0};

    Pb__Transaction *transaction = CLONE(arena, plan.transaction);
    transaction->n_members = 0;
    struct manifest_parts parts = {.header = plan.manifest->header,
                                   .indices = plan.manifest->indices,
                                   .transaction = wire_pack(arena, transaction),
                                   .base = &plan.manifest->fragments,
                                   .edits = &(edit_list){0}};
    const struct manifest *manifest;
    bytes_list file = {0};
    ALWAYS(manifest_build(arena, &parts, NULL, &manifest, &file, &err) == STATUS_OK, "%s",
           err.message);
    manifest_give(arena, manifest);
    model_note_manifest(manifest->header->transaction_file, intent);
    for (size_t i = 0; i < plan.side_objects.count; i++) {
        const struct side_object *object = &plan.side_objects.items[i];
        create_object(arena, object->location,
                      text_ends_with(object->location, ".txn") ? parts.transaction
                                                               : object->content);
    }
    /* A daemon that has crashed may still borrow it. */
    return (struct staged_manifest){bytes_join(world.arena, file.items, file.count),
                                    manifest->version, NAMING_V2};
}

static void commit_as_lance(struct arena *arena, struct intent *intent, bool through_daemon)
{
    for (int tries = 0; tries < 5; tries++) {
        struct staged_manifest staged = build_as_lance(arena, intent);
        if (staged.version == 0)
            return;
        enum status status =
            through_daemon
                ? send(intent, &staged)
                : create_object(arena,
                                path_of_manifest(arena, world.location, NAMING_V2, staged.version),
                                staged.file);
        if ((status != STATUS_CONFLICT && status != STATUS_EXISTS) || intent->was_in_doubt ||
            intent->landed_in != 0)
            return;
        intent->was_refused = false;
    }
}

void client_make_one_commit(void)
{
    const struct hazards *hazards = &world.hazards;
    struct arena *arena = arena_new();
    bool is_stale = draw_one_in(hazards->often_compacts ? 2 : 8);
    uint64_t read_version =
        model_head() - (is_stale ? draw(MIN(model_head(), hazards->often_compacts ? 16 : 4)) : 0);
    enum operation operation = choose_operation(model_version(read_version));
    struct intent *intent = prepare(arena, operation, read_version);
    uint64_t rarity = hazards->mostly_appends ? 10 : 1;
    /* Plain Lance does not see cleanup's horizon, so only recent work is safe for it. */
    if (hazards->plain_writers && operation != OPERATION_RESTORE && draw_one_in(8 * rarity)) {
        commit_as_lance(arena, intent, false);
    } else {
        if (hazards->lingering_clients && draw_one_in(20))
            scheduler_sleep(draw_between(0, 2 * CLEANUP_GRACE));
        if (hazards->staged_writers && draw_one_in(6 * rarity))
            commit_as_lance(arena, intent, true);
        else
            send(intent, NULL);
    }
    arena_free(arena);
}

void client_create_table(void)
{
    struct object_id id = table_name(0);
    struct table_entry entry;
    struct error err;
    ALWAYS(catalog_resolve(world.store, world.arena, &id, &entry, NULL, &err) == STATUS_OK, "%s",
           err.message);
    world.location = entry.location;
    world.uid = entry.uid;
    while (model_head() == 0)
        send(prepare(world.arena, OPERATION_CREATE, 0), NULL);
}

void client_prove_progress(struct daemon *daemon)
{
    struct intent *intent = prepare(world.arena, OPERATION_APPEND, 0);
    intent->is_keyed = false;
    bool is_elsewhere;
    struct error outcome = send_once(daemon, intent, world.name, NULL, &is_elsewhere);
    ALWAYS(outcome.status == STATUS_OK, "with all hazards over, an append was told: %s",
           outcome.message);
}
