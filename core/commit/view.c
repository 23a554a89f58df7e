#include "core/commit/view.h"

#include "core/base/map.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"
#include "core/schema/semantic.h"
#include "core/schema/validate.h"

#include <string.h>

enum { FRAGMENTS_TAG = 2 << 3 | WIRE_BYTES };

struct group {
    const char **layouts; /* by position; NULL where the usual one holds */
    bytes_list parts;     /* room for the header, then the fragments */
    u64_list fragment_ids;
};

struct splitter {
    struct arena *arena;
    const struct manifest *manifest;
    struct view_options options;
    struct map by_layouts;
    LIST(struct group *) groups;
};

static struct group *group_for(struct splitter *splitter, struct bytes key, const char **layouts)
{
    struct arena *arena = splitter->arena;
    struct group *group = map_get(&splitter->by_layouts, key);
    if (group != NULL)
        return group;
    size_t count = splitter->manifest->schema->count;
    group = NEW(arena, struct group);
    group->layouts = NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; layouts != NULL && i < count; i++)
        group->layouts[i] = layouts[i] == NULL ? NULL : arena_strdup(arena, layouts[i]);
    LIST_PUSH(arena, &group->parts, (struct bytes){0});
    map_put(arena, &splitter->by_layouts, bytes_copy(arena, key), group);
    LIST_PUSH(arena, &splitter->groups, group);
    return group;
}

static enum status classify(struct splitter *splitter, struct arena *scratch,
                            const struct fragment_entry *entry, struct group **out,
                            struct error *err)
{
    const struct schema *schema = splitter->manifest->schema;
    Pb__Fragment *fragment;
    TRY(fragment_decode(scratch, entry, &fragment, err));
    const Pb__DataFile **holders = fragment_holders(scratch, fragment, schema);
    const char **layouts = NEW_ARRAY(scratch, const char *, schema->count);
    bytes_list key = {0};
    for (size_t i = 0; i < schema->count; i++) {
        if (holders[i] != NULL && (splitter->options.fields == NULL || splitter->options.fields[i]))
            layouts[i] = semantic_noted_layout(holders[i]->layouts, holders[i]->n_layouts,
                                               schema->fields[i]->id);
        if (layouts[i] != NULL)
            LIST_PUSH(scratch, &key,
                      bytes_of_text(arena_printf(scratch, "%zu=%s\n", i, layouts[i])));
    }
    *out = group_for(splitter, bytes_join(scratch, key.items, key.count), layouts);
    return STATUS_OK;
}

static void add_fragment(struct arena *arena, struct group *group,
                         const struct fragment_entry *entry)
{
    uint8_t *prefix = arena_reserve(arena, 11);
    prefix[0] = FRAGMENTS_TAG;
    LIST_PUSH(arena, &group->parts,
              (struct bytes){prefix, 1 + wire_put_varint(prefix + 1, entry->encoded.len)});
    LIST_PUSH(arena, &group->parts, entry->encoded);
    LIST_PUSH(arena, &group->fragment_ids, entry->id);
}

/* A commit from a view would drop the other views' fragments and our flags. From version 0, Lance
 * first meets the table's real versions, and refuses them. But it opens the version's own file
 * when the schema has a dictionary, so then a writer flag has to do. */
static void keep_from_committing(Pb__Manifest *header)
{
    bool has_dictionary = false;
    for (size_t i = 0; i < header->n_fields; i++)
        has_dictionary |= strstr(header->fields[i]->logical_type, "dict:") != NULL;
    if (has_dictionary)
        header->writer_flags |= GUARD_SEMANTIC_TYPES;
    else
        header->version = 0;
    header->indices_case = PB__MANIFEST__INDICES__NOT_SET;
    header->old_inline_case = PB__MANIFEST__OLD_INLINE__NOT_SET;
    header->new_inline_case = PB__MANIFEST__NEW_INLINE__NOT_SET;
}

static struct bytes plain_header(const struct splitter *splitter, const struct group *group)
{
    struct arena *arena = splitter->arena;
    const struct manifest *manifest = splitter->manifest;
    Pb__Manifest header = *manifest->header;
    if (features_of(&header) & FEATURE_SEMANTIC_TYPES) {
        header.fields = schema_copy_fields(arena, manifest->schema);
        for (size_t i = 0; i < header.n_fields; i++) {
            const char *layout = group->layouts[i];
            if (layout == NULL)
                layout =
                    semantic_usual_layout(arena, manifest->header, manifest->schema->fields[i]);
            header.fields[i]->logical_type = (char *)layout;
            ENTRIES_STORE(
                header.fields[i], metadata,
                entries_without(arena, ENTRIES(header.fields[i], metadata), KEY_OUTPUT_ENCODING));
            field_derive(arena, header.fields[i]);
        }
    }
    uint64_t ours = FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES | GUARD_FIELD_ASSIGNMENT |
                    (features_mixed_versions(&header) ? 0 : FLAG_FIELD_ASSIGNMENT);
    header.reader_flags &= ~ours;
    header.writer_flags &= ~ours;
    header.n_assignments = header.n_usual_layouts = 0;
    header.assignment_format = header.semantic_format = 0;
    header.keeps_mixed_versions = false;
    if (!splitter->options.indices && features_of(manifest->header) != 0)
        keep_from_committing(&header);
    return wire_pack(arena, &header);
}

enum status view_find_changes(struct arena *arena, const struct manifest *manifest,
                              const struct manifest *other, struct view_changes *out,
                              struct error *err)
{
    edit_list edits = {0};
    TRY(fragments_diff(arena, &other->fragments, &manifest->fragments, &edits, err));
    *out = (struct view_changes){.fresh = rowset_new(arena)};
    for (size_t i = 0; i < edits.count; i++) {
        const struct fragment_edit *edit = &edits.items[i];
        if (edit->before != NULL && edit->after != NULL &&
            fragment_moved_fields(arena, edit->before, edit->after, manifest->schema) == NULL)
            continue;
        if (edit->before != NULL)
            LIST_PUSH(arena, &out->outdated, edit->id);
        if (edit->after != NULL)
            roaring_bitmap_add(out->fresh, edit->id);
    }
    return STATUS_OK;
}

enum status view_split(struct arena *arena, const struct manifest *manifest,
                       struct view_options options, view_list *out, struct error *err)
{
    struct splitter splitter = {.arena = arena, .manifest = manifest, .options = options};
    const struct bytes usual = bytes_of_text("");
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        if (options.fragments != NULL && !roaring_bitmap_contains(options.fragments, entry->id))
            continue;
        struct group *group = NULL;
        if (entry->has_layouts) {
            struct arena *scratch = arena_new();
            enum status status = classify(&splitter, scratch, entry, &group, err);
            arena_free(scratch);
            TRY(status);
        }
        add_fragment(arena, group != NULL ? group : group_for(&splitter, usual, NULL), entry);
    }
    if (splitter.groups.count == 0)
        group_for(&splitter, usual, NULL);
    for (size_t i = 0; i < splitter.groups.count; i++) {
        struct group *group = splitter.groups.items[i];
        group->parts.items[0] = plain_header(&splitter, group);
        LIST_PUSH(arena, out,
                  (struct view){bytes_join(arena, group->parts.items, group->parts.count),
                                group->fragment_ids});
    }
    return STATUS_OK;
}
