/* Each ALWAYS here is a line of "What always holds" in docs/architecture.md. */
#include "tests/simulation/model.h"

#include "core/base/map.h"
#include "core/format/deletion.h"
#include "core/format/row_ids.h"
#include "core/history/transaction.h"
#include "tests/simulation/world.h"

#include <inttypes.h>
#include <string.h>

static struct {
    LIST(struct model_version *) versions; /* the true ones, from 1 on */
    struct map intents, intents_by_transaction, files, deletion_users;
    rowset *fragment_ids; /* ever used */
    size_t intent_count, file_count, commit_count;
    uint32_t row_count;
    u64_list row_ids; /* by row number: its stable id plus one, or 0 before it has one */
} model;

struct intent *model_new_intent(enum operation operation)
{
    struct intent *intent = NEW(world.arena, struct intent);
    *intent = (struct intent){.name = arena_printf(world.arena, "r%zu", ++model.intent_count),
                              .operation = operation,
                              .removes = rowset_new(world.arena),
                              .adds = rowset_new(world.arena)};
    map_put(world.arena, &model.intents, bytes_of_text(intent->name), intent);
    return intent;
}

struct data_file *model_new_file(const uint32_t *rows, size_t count)
{
    struct data_file *file = NEW(world.arena, struct data_file);
    *file = (struct data_file){arena_printf(world.arena, "f%zu.lance", ++model.file_count),
                               arena_copy(world.arena, rows, count * sizeof(*rows)), count, 0};
    map_put(world.arena, &model.files, bytes_of_text(file->name), file);
    return file;
}

uint32_t model_new_row(void)
{
    return ++model.row_count;
}

void model_note_manifest(const char *transaction_file, struct intent *intent)
{
    map_put(world.arena, &model.intents_by_transaction,
            bytes_of_text(arena_strdup(world.arena, transaction_file)), intent);
}

uint64_t model_head(void)
{
    return model.versions.count;
}

const struct model_version *model_version(uint64_t number)
{
    return model.versions.items[number - 1];
}

size_t model_commit_count(void)
{
    return model.commit_count;
}

static void check_row_ids(struct arena *scratch, const Pb__Fragment *stored,
                          const struct data_file *file)
{
    run_list ids;
    struct error err;
    ALWAYS(row_ids_decode(scratch, wire_bytes(stored->row_ids), file->row_count, &ids, &err) ==
               STATUS_OK,
           "%s", err.message);
    while (model.row_ids.count <= model.row_count)
        LIST_PUSH(world.arena, &model.row_ids, 0);
    const uint32_t *row = file->rows;
    for (size_t i = 0; i < ids.count; i++) {
        for (uint64_t n = 0; n < ids.items[i].length; n++, row++) {
            uint64_t *known = &model.row_ids.items[*row], found = ids.items[i].value + n + 1;
            ALWAYS(*known == 0 || *known == found, "row %u has another id in fragment %" PRIu64,
                   *row, stored->id);
            *known = found;
        }
    }
}

static struct model_fragment read_fragment(struct arena *scratch, const struct manifest *manifest,
                                           const struct fragment_entry *entry)
{
    struct error err;
    Pb__Fragment *stored;
    ALWAYS(fragment_decode(scratch, entry, &stored, &err) == STATUS_OK, "%s", err.message);
    ALWAYS(stored->n_files == 1, "fragment %u has %zu files for one field", entry->id,
           stored->n_files);
    struct model_fragment fragment = {
        .id = entry->id,
        .file = map_get(&model.files, bytes_of_text(stored->files[0]->path)),
        .deleted = rowset_new(world.arena)};
    ALWAYS(fragment.file != NULL && fragment.file->row_count == stored->physical_rows,
           "fragment %u disagrees with its file about its rows", entry->id);
    check_row_ids(scratch, stored, fragment.file);
    const char *location = arena_printf(scratch, "%s/data/%s", world.location, fragment.file->name);
    ALWAYS(storage_peek(scratch, location).data != NULL,
           "version %" PRIu64 " needs %s, which is gone", manifest->version, location);
    if (stored->deletion_file == NULL)
        return fragment;

    ALWAYS(path_of_deletions(world.arena, world.location, manifest->header, stored,
                             &fragment.deletion_file, &err) == STATUS_OK,
           "%s", err.message);
    struct bytes content = storage_peek(scratch, fragment.deletion_file);
    ALWAYS(content.data != NULL, "version %" PRIu64 " needs %s, which is gone", manifest->version,
           fragment.deletion_file);
    rowset *deleted;
    ALWAYS(deletion_decode(world.arena, stored->deletion_file->file_type, content,
                           stored->physical_rows, &deleted, &err) == STATUS_OK &&
               rowset_count(deleted) == stored->deletion_file->deleted_rows,
           "%s disagrees with its count", fragment.deletion_file);
    fragment.deleted = deleted;
    return fragment;
}

static size_t *users_of(const char *deletion_file)
{
    size_t *users = map_get(&model.deletion_users, bytes_of_text(deletion_file));
    if (users == NULL) {
        users = NEW(world.arena, size_t);
        map_put(world.arena, &model.deletion_users, bytes_of_text(deletion_file), users);
    }
    return users;
}

static void count_users(const struct model_version *version, int by)
{
    for (size_t i = 0; i < version->fragments.count; i++) {
        const struct model_fragment *fragment = &version->fragments.items[i];
        fragment->file->versions += (size_t)by;
        if (fragment->deletion_file != NULL)
            *users_of(fragment->deletion_file) += (size_t)by;
    }
}

/* Reads the version's rows as a reader would. Unchanged fragments come from `before`. */
static void read_rows(struct arena *scratch, struct model_version *version,
                      const struct model_version *before)
{
    rowset *rows = rowset_new(world.arena);
    struct fragment_cursor cursor = fragments_from(&version->manifest->fragments, 0);
    size_t at = 0;
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        while (at < before->fragments.count && before->fragments.items[at].id < entry->id)
            at++;
        const struct fragment_entry *old =
            before->manifest == NULL ? NULL
                                     : fragments_find(&before->manifest->fragments, entry->id);
        struct model_fragment fragment = old != NULL && bytes_equal(old->encoded, entry->encoded)
                                             ? before->fragments.items[at]
                                             : read_fragment(scratch, version->manifest, entry);
        LIST_PUSH(world.arena, &version->fragments, fragment);
        for (uint32_t i = 0; i < fragment.file->row_count; i++)
            ALWAYS(roaring_bitmap_contains(fragment.deleted, i) ||
                       roaring_bitmap_add_checked(rows, fragment.file->rows[i]),
                   "version %" PRIu64 " has row %u twice", version->number, fragment.file->rows[i]);
    }
    version->rows = rows;
}

static void apply(struct intent *intent, const struct model_version *version, rowset *rows)
{
    ALWAYS(intent != NULL, "version %" PRIu64 " holds a request that nobody made", version->number);
    ALWAYS(intent->landed_in == 0, "%s is in versions %" PRIu64 " and %" PRIu64, intent->name,
           intent->landed_in, version->number);
    ALWAYS(!intent->was_refused, "%s was refused, and is in version %" PRIu64, intent->name,
           version->number);
    intent->landed_in = version->number;
    model.commit_count++;
    trace("version %" PRIu64 " holds %s", version->number, intent->name);
    if (intent->operation == OPERATION_RESTORE)
        roaring_bitmap_overwrite(rows, model_version(intent->restores)->rows);
    if (intent->operation == OPERATION_OVERWRITE)
        roaring_bitmap_clear(rows);
    ALWAYS(intent->operation != OPERATION_UPDATE || roaring_bitmap_is_subset(intent->removes, rows),
           "%s brings back a row that another request had removed", intent->name);
    roaring_bitmap_andnot_inplace(rows, intent->removes);
    roaring_bitmap_or_inplace(rows, intent->adds);
}

static void check_ids(const struct model_version *version, const struct model_version *before,
                      enum operation operation)
{
    const struct manifest *now = version->manifest, *old = before->manifest;
    ALWAYS(old == NULL || (manifest_next_fragment_id(now) >= manifest_next_fragment_id(old) &&
                           now->header->next_row_id >= old->header->next_row_id),
           "a counter fell in version %" PRIu64, version->number);
    for (size_t i = 0; i < version->fragments.count; i++) {
        uint32_t id = version->fragments.items[i].id;
        bool is_new = old == NULL || fragments_find(&old->fragments, id) == NULL;
        bool is_unused = roaring_bitmap_add_checked(model.fragment_ids, id);
        ALWAYS(!is_new || is_unused || operation == OPERATION_RESTORE,
               "version %" PRIu64 " uses the fragment id %u again", version->number, id);
    }
    const struct field *column = schema_by_id(now->schema, 0);
    ALWAYS(column != NULL && text_equal(column->path, "id"),
           "the field id 0 changed its meaning in version %" PRIu64, version->number);
}

static void take_version(struct arena *scratch, struct bytes content)
{
    static const struct model_version nothing;
    const struct model_version *before = model_head() == 0 ? &nothing : model_version(model_head());
    struct model_version *version = NEW(world.arena, struct model_version);
    struct error err;
    struct bytes encoded;
    Pb__Transaction *transaction;
    ALWAYS(manifest_parse(content, before->manifest, &version->manifest, &encoded, &err) ==
                   STATUS_OK &&
               transaction_unpack(scratch, encoded, &transaction, &err) == STATUS_OK,
           "%s", err.message);
    version->number = model_head() + 1;
    version->transaction_file = version->manifest->header->transaction_file;
    version->exists = true;
    version->is_from_daemon = transaction->n_members > 0;
    if (model.fragment_ids == NULL)
        model.fragment_ids = rowset_new(world.arena);
    read_rows(scratch, version, before);
    check_ids(version, before, operation_of(transaction));

    rowset *expected =
        before->rows == NULL ? rowset_new(scratch) : rowset_copy(scratch, before->rows);
    if (!version->is_from_daemon)
        apply(map_get(&model.intents_by_transaction, bytes_of_text(version->transaction_file)),
              version, expected);
    for (size_t i = 0; i < transaction->n_members; i++) {
        const Pb__Member *member = transaction->members[i];
        struct intent *intent = map_get(&model.intents, bytes_of_text(member->message));
        apply(intent, version, expected);
        for (size_t j = 0; j < member->n_fragment_ids; j++)
            LIST_PUSH(world.arena, &intent->fragment_ids, member->fragment_ids[j]);
    }
    ALWAYS(roaring_bitmap_equals(expected, version->rows),
           "version %" PRIu64 " lacks %" PRIu64 " rows and has %" PRIu64 " too many",
           version->number, rowset_count(rowset_minus(scratch, expected, version->rows)),
           rowset_count(rowset_minus(scratch, version->rows, expected)));
    count_users(version, 1);
    LIST_PUSH(world.arena, &model.versions, version);
}

/* The path within the table's `folder`, or NULL. */
static const char *path_in(const char *location, const char *folder)
{
    const char *path = world.location == NULL ? NULL : text_after(location, world.location);
    return path == NULL ? NULL : text_after(path, folder);
}

static uint64_t version_at(const char *location)
{
    const char *name = path_in(location, "/_versions/");
    uint64_t number;
    enum manifest_naming naming;
    return name != NULL && path_parse_manifest_name(name, &number, &naming) ? number : 0;
}

void model_saw_create(const char *location, struct bytes content)
{
    uint64_t number = version_at(location);
    ALWAYS(number <= model_head() + 1, "version %" PRIu64 " skips a number", number);
    if (number == 0)
        return;
    if (number <= model_head()) {
        trace("version %" PRIu64 " is stranded behind the head", number);
        return;
    }
    struct arena *scratch = arena_new();
    take_version(scratch, content);
    arena_free(scratch);
}

void model_saw_delete(const char *location)
{
    uint64_t number = version_at(location);
    ALWAYS(number == 0 || number < model_head(), "the head was deleted");
    if (number != 0 && model_version(number)->exists) {
        model.versions.items[number - 1]->exists = false;
        count_users(model_version(number), -1);
    }
    const char *name = path_in(location, "/data/");
    const struct data_file *file = name == NULL ? NULL : map_get(&model.files, bytes_of_text(name));
    const size_t *users =
        file != NULL ? &file->versions : map_get(&model.deletion_users, bytes_of_text(location));
    ALWAYS(users == NULL || *users == 0, "%s was deleted while a version needs it", location);
}

void model_saw_answer(struct intent *intent, const struct commit_job *job)
{
    const struct commit_result *result = &job->result;
    enum status status = job->error.status;
    trace("%s gets %s %" PRIu64 "%s %s", intent->name, status_reason(status), result->version,
          result->replayed ? " replayed" : "", status == STATUS_OK ? "" : job->error.message);
    ALWAYS(status != STATUS_INTERNAL && status != STATUS_DAMAGED && status != STATUS_KEY_REUSED,
           "%s was told: %s", intent->name, job->error.message);
    if (status != STATUS_OK)
        return;
    ALWAYS(intent->landed_in == result->version,
           "%s was acknowledged as version %" PRIu64 ", but is in version %" PRIu64 " (0 is none)",
           intent->name, result->version, intent->landed_in);
    ALWAYS(job->request.staged != NULL ||
               (result->fragment_ids.count == intent->fragment_ids.count &&
                (intent->fragment_ids.count == 0 ||
                 memcmp(result->fragment_ids.items, intent->fragment_ids.items,
                        intent->fragment_ids.count * sizeof(uint64_t)) == 0)),
           "%s was told the wrong fragment ids", intent->name);
}
