#include "core/maintenance/references.h"

#include "core/commit/assignment/state.h"
#include "core/format/features.h"

#include <inttypes.h>
#include <string.h>

static void note(struct references *references, const char *location, bool has_base)
{
    struct map *map = has_base ? &references->names : &references->locations;
    struct bytes key = bytes_of_text(has_base ? strrchr(location, '/') : location);
    if (map_get(map, key) == NULL)
        map_put(references->arena, map, bytes_copy(references->arena, key), references);
}

bool references_has(const struct references *references, const char *location)
{
    return map_get(&references->locations, bytes_of_text(location)) != NULL ||
           map_get(&references->names, bytes_of_text(strrchr(location, '/'))) != NULL;
}

static enum status refuse(const Pb__Manifest *header, const char *what, struct error *err)
{
    return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                     "version %" PRIu64
                     " has %s, so lance-commitd cannot tell which files it needs; "
                     "clean this table up with Lance",
                     header->version, what);
}

static enum status add_fragment(struct references *references, const struct state_source *source,
                                struct arena *arena, const struct fragment_entry *entry,
                                struct error *err)
{
    Pb__Fragment *fragment;
    const char *location;
    TRY(fragment_decode(arena, entry, &fragment, err));
    for (unsigned i = 0; i < fragment->base.n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *unknown = &fragment->base.unknown_fields[i];
        if (unknown->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return refuse(
                source->header,
                arena_printf(arena, "the unknown field %" PRIu32 " in a fragment", unknown->tag),
                err);
    }
    for (size_t i = 0; i < fragment->n_files; i++) {
        const Pb__DataFile *file = fragment->files[i];
        TRY(path_of_data(arena, source->location, source->header, file, &location, err));
        note(references, location, file->base_case != 0);
        /* This is the name by which its sidecars are known. */
        if (!text_ends_with(location, ".lance")) {
            const char *dot = strrchr(strrchr(location, '/'), '.');
            int stem = dot == NULL ? (int)strlen(location) : (int)(dot - location);
            note(references, arena_printf(arena, "%.*s.lance", stem, location),
                 file->base_case != 0);
        }
    }
    if (fragment->deletion_file != NULL) {
        TRY(path_of_deletions(arena, source->location, source->header, fragment, &location, err));
        note(references, location, fragment->deletion_file->base_case != 0);
    }
    return STATUS_OK;
}

static enum status add_assignment_file(struct references *references,
                                       const struct state_source *source,
                                       const Pb__AssignmentFile *file, struct error *err)
{
    const char *location;
    if (*file->path == '\0')
        return STATUS_OK;
    TRY(path_of_assignment(source->arena, source->location, source->header, file, &location, err));
    note(references, location, file->base_case != 0);
    return STATUS_OK;
}

static enum status add_assignment(struct references *references, const struct state_source *source,
                                  const struct manifest *version,
                                  const Pb__AssignmentState *tracked, struct error *err)
{
    const struct field *field = schema_by_id(version->schema, tracked->field_id);
    struct state state;
    TRY(state_load(source, tracked->root, field == NULL ? "" : field->path, &state, err));
    TRY(add_assignment_file(references, source, tracked->root, err));
    for (size_t i = 0; i < state.entries.count; i++) {
        Pb__AssignmentFile *file;
        if (state.entries.items[i].kind != ENTRY_FILE)
            continue;
        TRY(state_entry_file(source->arena, &state, &state.entries.items[i], &file, err));
        TRY(add_assignment_file(references, source, file, err));
    }
    return STATUS_OK;
}

static enum status add_indices(struct references *references, const struct state_source *source,
                               const Pb__IndexSection *indices, struct error *err)
{
    for (size_t i = 0; i < indices->n_indices; i++) {
        const char *folder;
        TRY(path_of_index(source->arena, source->location, source->header, indices->indices[i],
                          &folder, err));
        note(references, folder, indices->indices[i]->base_case != 0);
    }
    return STATUS_OK;
}

enum status references_add(struct references *references, struct inputs *inputs,
                           const char *location, const struct manifest *version,
                           const struct manifest *earlier, struct error *err)
{
    const Pb__Manifest *header = version->header;
    struct state_source source = {inputs->arena, inputs, location, header};
    TRY(features_check_write(header, FEATURES_ALL, err));
    references->any_blob |= (header->reader_flags & FLAG_MANAGED_BLOBS) != 0;

    enum status status = STATUS_OK;
    for (size_t i = 0; i < header->n_assignments; i++) {
        const Pb__AssignmentState *tracked = header->assignments[i];
        if (earlier == NULL ||
            !wire_equal(source.arena, tracked, state_find(earlier->header, tracked->field_id)))
            GATHER(status, add_assignment(references, &source, version, tracked, err));
    }
    TRY(status);
    TRY(add_indices(references, &source, version->indices, err));
    note(references,
         arena_printf(source.arena, "%s/_transactions/%s", location, header->transaction_file),
         false);

    struct fragment_cursor cursor = fragments_from(&version->fragments, 0);
    const struct fragments *known = earlier == NULL ? NULL : &earlier->fragments;
    for (const struct fragment_entry *entry;
         status == STATUS_OK && (entry = fragments_next_new(&cursor, known));) {
        struct arena *scratch = arena_new();
        status = add_fragment(references, &source, scratch, entry, err);
        arena_free(scratch);
    }
    return status;
}
