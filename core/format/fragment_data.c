#include "core/format/fragment_data.h"

#include "core/schema/types.h"

bool data_file_same(const Pb__DataFile *a, const Pb__DataFile *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    return a->base_case == b->base_case && (a->base_case == 0 || a->base_id == b->base_id) &&
           text_equal(a->path, b->path);
}

Pb__DataFile *fragment_find_file(const Pb__Fragment *fragment, const Pb__DataFile *file)
{
    for (size_t i = 0; i < fragment->n_files; i++) {
        if (data_file_same(fragment->files[i], file))
            return fragment->files[i];
    }
    return NULL;
}

bool data_file_is_live(const Pb__DataFile *file, const struct schema *schema)
{
    for (size_t i = 0; i < file->n_fields; i++) {
        if (schema_by_id(schema, file->fields[i]) != NULL)
            return true;
    }
    return false;
}

const Pb__DataFile **fragment_holders(struct arena *arena, const Pb__Fragment *fragment,
                                      const struct schema *schema)
{
    const Pb__DataFile **holders = NEW_ARRAY(arena, const Pb__DataFile *, schema->count);
    for (size_t i = 0; i < fragment->n_files; i++) {
        const Pb__DataFile *file = fragment->files[i];
        for (size_t j = 0; j < file->n_fields; j++) {
            const struct field *field = schema_by_id(schema, file->fields[j]);
            if (field == NULL || !field_is_one_column(field))
                continue;
            for (size_t position = field->position; position < field->end; position++)
                holders[position] = file;
        }
    }
    for (size_t i = schema->count; i > 0; i--) {
        const struct field *parent = schema->fields[i - 1]->parent;
        if (parent != NULL && holders[i - 1] != NULL)
            holders[parent->position] = holders[i - 1];
    }
    return holders;
}

const bool *fragment_moved_fields(struct arena *arena, const Pb__Fragment *before,
                                  const Pb__Fragment *after, const struct schema *schema)
{
    struct arena *scratch = arena_new();
    const Pb__DataFile **was = fragment_holders(scratch, before, schema);
    const Pb__DataFile **is = fragment_holders(scratch, after, schema);
    bool *moved = NULL;
    for (size_t i = 0; i < schema->count; i++) {
        if (data_file_same(was[i], is[i]))
            continue;
        if (moved == NULL)
            moved = NEW_ARRAY(arena, bool, schema->count);
        for (const struct field *field = schema->fields[i]; field != NULL; field = field->parent)
            moved[field->position] = true;
    }
    arena_free(scratch);
    return moved;
}

bool fragment_same_deletions(const Pb__Fragment *a, const Pb__Fragment *b)
{
    const Pb__DeletionFile *left = a->deletion_file, *right = b->deletion_file;
    if (left == NULL || right == NULL)
        return left == right;
    return left->id == right->id && left->read_version == right->read_version &&
           left->file_type == right->file_type && left->base_case == right->base_case &&
           (left->base_case == 0 || left->base_id == right->base_id);
}
