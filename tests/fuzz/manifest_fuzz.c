#include "core/commit/view.h"
#include "core/format/features.h"
#include "core/format/row_ids.h"
#include "tests/fuzz/fuzz.h"

enum { rows_max = 1 << 16 };

static void read_fragments(struct arena *arena, const struct manifest *manifest)
{
    struct error err;
    uint64_t count = 0;
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL; count++) {
        Pb__Fragment *fragment;
        run_list runs;
        assert(fragments_find(&manifest->fragments, entry->id) == entry);
        if (fragment_decode(arena, entry, &fragment, &err) != STATUS_OK)
            continue;
        assert(fragment->id == entry->id && fragment->physical_rows == entry->physical_rows);
        if (row_ids_decode(arena, wire_bytes(fragment->row_ids), rows_max, &runs, &err) ==
            STATUS_OK)
            assert(runs_length(&runs) <= rows_max);
        if (row_versions_decode(arena, wire_bytes(fragment->created_at), rows_max, &runs, &err) ==
            STATUS_OK)
            assert(runs_length(&runs) <= rows_max);
    }
    assert(count == manifest->fragments.totals.count);
}

/* The input is a manifest file, as stored in a table and as staged by a client. */
void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    struct bytes transaction;
    const struct manifest *manifest;
    if (manifest_parse(input, NULL, &manifest, &transaction, &err) != STATUS_OK)
        return;
    manifest_give(arena, manifest);
    read_fragments(arena, manifest);
    (void)manifest_time_ns(manifest);
    view_list views = {0};
    if (features_check_read(manifest->header, FEATURES_ALL, &err) == STATUS_OK &&
        view_split(arena, manifest, (struct view_options){0}, &views, &err) == STATUS_OK)
        assert(views.count > 0);

    struct staged_manifest staged = {input, manifest->version, NAMING_V2};
    fuzz_commit(arena, &(struct commit_request){.operation = OPERATION_UNKNOWN, .staged = &staged});
}
