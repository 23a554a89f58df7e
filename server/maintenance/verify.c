#include "server/maintenance/verify.h"

#include "core/format/features.h"
#include "core/maintenance/soundness.h"
#include "server/maintenance/inventory.h"

#include <inttypes.h>
#include <string.h>

enum { parts_per_batch = 256 };

/* The walk over one branch. */
struct walk {
    struct arena *report_arena;
    struct verify_report *report;
    const struct verify_options *options;
    const struct branch_inventory *branch;
    double done, share; /* of the table's progress: so far, and for each version */

    struct arena *lasting;
    struct map sound;    /* the parts that have passed */
    struct map holders;  /* see `struct inspection` */
    struct map findings; /* by message */
    unsigned features, features_lost;
    uint64_t previous; /* the version checked before */

    /* The version at hand. */
    struct arena *arena;
    const struct manifest *version;
    LIST(struct verify_finding) found;
    bool unreachable; /* storage is failing, so going on would only wait */
};

/* One of: a fragment, an index's files, or an entry of `state`. */
struct part {
    const struct fragment_entry *fragment;
    const Pb__Index *index;
    const struct state *state;
    const struct state_entry *entry;
    uint64_t key[2];
};

typedef LIST(struct part) part_list;

void verify_note(struct arena *arena, struct verify_report *report, const struct error *err)
{
    struct verify_finding finding = {.is_fault = soundness_is_fault(err->status),
                                     .message = arena_strdup(arena, err->message)};
    LIST_PUSH(arena, &report->findings, CLONE(arena, &finding));
}

static void note(struct walk *walk, const struct error *err)
{
    walk->unreachable |= err->status == STATUS_UNAVAILABLE;
    LIST_PUSH(walk->arena, &walk->found,
              (struct verify_finding){.is_fault = soundness_is_fault(err->status),
                                      .message = arena_strdup(walk->arena, err->message)});
}

static struct inspection inspection_in(struct walk *walk, struct arena *arena)
{
    struct inputs *inputs = NEW(arena, struct inputs);
    inputs->arena = arena;
    return (struct inspection){inputs, walk->branch->log.location, walk->version, walk->lasting,
                               &walk->holders};
}

/* Old writers do not list an index's files, so all that can be asked is that it has some. */
static enum status check_index(const struct walk *walk, const struct inspection *inspection,
                               const Pb__Index *index, struct error *err)
{
    struct arena *arena = inspection->inputs->arena;
    TRY(soundness_of_index_files(inspection, index, err));
    if (index->n_files > 0 || text_after(index->name, "__lance") != NULL)
        return STATUS_OK;
    struct store_call list = {.verb = STORE_LIST, .limit = 1};
    TRY(path_of_index(arena, inspection->location, walk->version->header, index, &list.location,
                      err));
    TRY(store_do(walk->branch->log.store, arena, &list, err));
    if (list.entries.count > 0 ||
        index->fragment_bitmap.len == sizeof(uint64_t)) /* it covers nothing */
        return STATUS_OK;
    return error_set(err, STATUS_DAMAGED, "the index \"%.100s\": %s is missing", index->name,
                     list.location);
}

static void check_batch(struct walk *walk, struct part *parts, size_t count)
{
    struct arena *scratch = arena_new();
    struct inspection inspection = inspection_in(walk, scratch);
    while (count > 0) {
        size_t pending = 0;
        for (size_t i = 0; i < count; i++) {
            const struct part *part = &parts[i];
            struct error err;
            enum status status =
                part->fragment != NULL ? soundness_of_fragment(&inspection, part->fragment, &err)
                : part->index != NULL
                    ? check_index(walk, &inspection, part->index, &err)
                    : soundness_of_entry(&inspection, part->state, part->entry, &err);
            if (status == STATUS_NEEDS_INPUTS)
                parts[pending++] = *part;
            else if (status != STATUS_OK)
                note(walk, &err);
            else
                map_put(walk->lasting, &walk->sound,
                        bytes_copy(walk->lasting,
                                   (struct bytes){(const uint8_t *)part->key, sizeof(part->key)}),
                        walk);
        }
        count = pending;
        versions_fetch(&walk->branch->log, walk->version, inspection.inputs);
    }
    arena_free(scratch);
}

/* `content` and `context` are all that the part's soundness depends on. */
static void add_part(struct walk *walk, part_list *parts, struct part part, struct bytes content,
                     uint64_t context)
{
    part.key[0] = bytes_hash(content);
    part.key[1] = context;
    if (map_get(&walk->sound, (struct bytes){(const uint8_t *)part.key, sizeof(part.key)}) == NULL)
        LIST_PUSH(walk->arena, parts, part);
}

static void add_assignment(struct walk *walk, const Pb__AssignmentState *tracked, part_list *parts)
{
    struct inspection inspection = inspection_in(walk, walk->arena);
    struct state *state = NEW(walk->arena, struct state);
    struct error err;
    enum status status;
    while ((status = soundness_of_root(&inspection, tracked, state, &err)) == STATUS_NEEDS_INPUTS)
        versions_fetch(&walk->branch->log, walk->version, inspection.inputs);
    if (status != STATUS_OK)
        note(walk, &err);
    for (size_t i = 0; status == STATUS_OK && i < state->entries.count; i++) {
        const struct state_entry *entry = &state->entries.items[i];
        const struct fragment_entry *fragment =
            fragments_find(&walk->version->fragments, entry->fragment_id);
        add_part(walk, parts, (struct part){.state = state, .entry = entry}, entry->encoded,
                 fragment == NULL ? UINT64_MAX : fragment->physical_rows);
    }
}

static void show_progress(const struct walk *walk, double of_version)
{
    if (walk->options->progress != NULL)
        walk->options->progress(walk->options->context, walk->done + walk->share * of_version);
}

static void check_manifest(struct walk *walk)
{
    const struct manifest *version = walk->version;
    struct error err;
    if (soundness_of_header(walk->arena, version, &err) != STATUS_OK) {
        note(walk, &err);
        return;
    }
    part_list parts = {0};
    uint64_t context = soundness_context(walk->arena, version);
    struct fragment_cursor cursor = fragments_from(&version->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;)
        add_part(walk, &parts, (struct part){.fragment = entry}, entry->encoded, context);
    struct coverage_check coverage = soundness_coverage_begin(walk->arena, version);
    for (size_t i = 0; i < version->indices->n_indices; i++) {
        const Pb__Index *index = version->indices->indices[i];
        if (soundness_of_coverage(&coverage, index, &err) != STATUS_OK)
            note(walk, &err);
        else
            add_part(walk, &parts, (struct part){.index = index}, wire_pack(walk->arena, index),
                     context);
    }
    for (size_t i = 0; i < version->header->n_assignments; i++)
        add_assignment(walk, version->header->assignments[i], &parts);
    for (size_t start = 0; start < parts.count && !walk->unreachable; start += parts_per_batch) {
        show_progress(walk, (double)start / (double)parts.count);
        check_batch(walk, parts.items + start, MIN(parts_per_batch, parts.count - start));
    }
}

/* Only the daemon turns a feature off. A writer that drops one has misread the table. */
static void check_features(struct walk *walk, const struct version *read)
{
    unsigned features = features_of(read->manifest->header);
    bool by_daemon = read->transaction != NULL && read->transaction->n_members > 0;
    if (by_daemon)
        walk->features_lost = 0;
    else if (read->number == walk->previous + 1)
        walk->features_lost |= walk->features & ~features;
    walk->features = features;
    if (walk->features_lost == 0)
        return;
    struct error err;
    error_set(&err, STATUS_DAMAGED, "a write around the daemon lost the feature %s",
              feature_name(walk->features_lost & -walk->features_lost));
    note(walk, &err);
}

/* Cleanup removes a manifest before its files, so what is missing from a removed one is no fault.
 */
static bool has_vanished(const struct walk *walk, uint64_t number)
{
    const struct version_log *log = &walk->branch->log;
    struct store_call stat = {
        .verb = STORE_STAT,
        .location = path_of_manifest(walk->arena, log->location, log->naming, number)};
    store_run(log->store, walk->arena, &stat, 1);
    return stat.status == STATUS_NOT_FOUND;
}

/* A finding that the version before had too extends its range. */
static void publish_findings(struct walk *walk, uint64_t number)
{
    for (size_t i = 0; i < walk->found.count; i++) {
        const struct verify_finding *found = &walk->found.items[i];
        struct verify_finding *known = map_get(&walk->findings, bytes_of_text(found->message));
        if (known == NULL || known->last_version < walk->previous) {
            known = NEW(walk->report_arena, struct verify_finding);
            *known = (struct verify_finding){walk->branch->name, number, number, found->is_fault,
                                             arena_strdup(walk->report_arena, found->message)};
            map_put(walk->lasting, &walk->findings, bytes_of_text(known->message), known);
            LIST_PUSH(walk->report_arena, &walk->report->findings, known);
        }
        known->last_version = number;
    }
}

static void check_version(struct walk *walk, const struct version *read,
                          struct verify_branch *summary)
{
    walk->arena = arena_new();
    walk->version = read->manifest;
    memset(&walk->found, 0, sizeof(walk->found));
    if (read->status == STATUS_OK) {
        check_manifest(walk);
        check_features(walk, read);
    } else {
        struct error err;
        error_set(&err, read->status, "%s", read->failure);
        note(walk, &err);
    }
    bool vanished = walk->found.count > 0 && !walk->unreachable && has_vanished(walk, read->number);
    if (vanished && read->number == summary->head) {
        walk->found.count = 1;
        walk->found.items[0] = (struct verify_finding){
            .message = "it was replaced and cleaned up meanwhile; try again"};
    }
    summary->head_is_torn |= read->number == summary->head && read->status == STATUS_DAMAGED;
    if (!vanished || read->number == summary->head) {
        publish_findings(walk, read->number);
        summary->last_good = walk->found.count == 0 ? read->number : summary->last_good;
        summary->versions++;
        walk->previous = read->number;
    }
    show_progress(walk, 1);
    walk->done += walk->share;
    arena_free(walk->arena);
}

static void check_branch(struct walk *walk)
{
    const version_list *versions = &walk->branch->versions;
    struct verify_branch summary = {.name = walk->branch->name,
                                    .head = versions->items[versions->count - 1].version};
    const struct manifest *like = NULL;
    walk->lasting = arena_new();
    for (size_t at = walk->options->head_only ? versions->count - 1 : 0;
         at < versions->count && !walk->unreachable;) {
        struct arena *scratch = arena_new();
        size_t count = like == NULL ? 1 : MIN(versions_batch_size(like), versions->count - at);
        struct version *read = NEW_ARRAY(scratch, struct version, count);
        for (size_t i = 0; i < count; i++)
            read[i].number = versions->items[at++].version;
        versions_read(&walk->branch->log, scratch, like, read, count);
        for (size_t i = 0; i < count && !walk->unreachable; i++)
            check_version(walk, &read[i], &summary);
        manifest_unref(like);
        like = manifest_ref(read[count - 1].manifest);
        arena_free(scratch);
    }
    manifest_unref(like);
    arena_free(walk->lasting);
    LIST_PUSH(walk->report_arena, &walk->report->branches, summary);
}

static enum status check_ref(const struct inventory *inventory, enum ref_kind kind,
                             const struct ref *ref, struct error *err)
{
    struct ref target = kind == REF_TAG ? *ref : (struct ref){.branch = ref->name};
    for (size_t i = 0; i < inventory->branches.count; i++) {
        const struct branch_inventory *branch = &inventory->branches.items[i];
        for (size_t j = 0; inventory_ref_is_on(&target, branch) && j < branch->versions.count;
             j++) {
            if (kind == REF_BRANCH || branch->versions.items[j].version == ref->version)
                return STATUS_OK;
        }
    }
    if (kind == REF_BRANCH)
        return error_set(err, STATUS_DAMAGED, "the branch \"%s\" has no version", ref->name);
    return error_set(err, STATUS_DAMAGED, "the tag \"%s\" names version %" PRIu64 ", which is gone",
                     ref->name, ref->version);
}

struct verify_report verify_table(struct store *store, struct arena *arena, const char *location,
                                  const struct verify_options *options)
{
    struct verify_report report = {0};
    struct inventory inventory;
    struct error err;
    enum status status = inventory_take(store, arena, location, false, &inventory, &err);
    if (status == STATUS_OK && inventory.branches.count == 0)
        status = error_set(&err, STATUS_TABLE_NOT_FOUND, "there is no version at %s", location);
    if (status != STATUS_OK) {
        verify_note(arena, &report, &err);
        return report;
    }
    for (size_t i = 0; i < inventory.branches.count; i++) {
        const struct branch_inventory *branch = &inventory.branches.items[i];
        double of_table = 1.0 / (double)inventory.branches.count;
        struct walk walk = {
            arena,
            &report,
            options,
            branch,
            .done = (double)i * of_table,
            .share = options->head_only ? of_table : of_table / (double)branch->versions.count};
        check_branch(&walk);
    }
    for (enum ref_kind kind = REF_TAG; kind <= REF_BRANCH; kind++) {
        for (size_t i = 0; i < inventory.refs[kind].count; i++) {
            if (check_ref(&inventory, kind, &inventory.refs[kind].items[i], &err) != STATUS_OK)
                verify_note(arena, &report, &err);
        }
    }
    return report;
}
