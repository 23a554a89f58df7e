#include "core/schema/migration.h"

#include "core/schema/compat.h"
#include "core/schema/types.h"

#include <assert.h>

struct pairing {
    struct arena *arena;
    const struct migration *migration;
    const struct schema *current, *wanted;
    const struct field **earlier; /* by position in `wanted`: the current field that it continues */
    const struct field **later;   /* by position in `current`: the reverse */
};

/* The fields that share a parent, or the top level. */
struct siblings {
    const struct field *const *fields;
    size_t count;
};

static struct siblings children_of(const struct schema *schema, const struct field *parent)
{
    return parent == NULL ? (struct siblings){schema->top, schema->top_count}
                          : (struct siblings){parent->children, parent->child_count};
}

static const struct field *named(const struct pairing *pairing, const struct schema *schema,
                                 const struct field *parent, const char *name)
{
    return schema_by_path(schema, schema_child_path(pairing->arena, parent, name));
}

/* Accepts NULL for `earlier`. Returns whether both were free. */
static bool pair(struct pairing *pairing, const struct field *earlier, const struct field *field)
{
    if (earlier == NULL || pairing->later[earlier->position] != NULL ||
        pairing->earlier[field->position] != NULL)
        return false;
    pairing->later[earlier->position] = field;
    pairing->earlier[field->position] = earlier;
    return true;
}

/* A file keeps saying "renamed_from" after the rename, so one is due only while the new name is
 * free. Each rename frees a name for the next, as in b from a, c from b. `under` is the current
 * field that the parent continues. */
static void pair_renames_from(struct pairing *pairing, const struct field *under,
                              const struct field *field)
{
    const struct field *holder = named(pairing, pairing->current, under, field->pb->name);
    if (holder != NULL && pairing->later[holder->position] == NULL)
        return;
    while (field != NULL) {
        const char *old = pairing->migration->renamed_from[field->position];
        if (old == NULL || !pair(pairing, named(pairing, pairing->current, under, old), field))
            return;
        field = named(pairing, pairing->wanted, field->parent, old);
    }
}

static enum status check_rename(const struct pairing *pairing, const struct field *under,
                                const struct field *field, struct error *err)
{
    const char *old = pairing->migration->renamed_from[field->position];
    const struct field *earlier = pairing->earlier[field->position];
    if (old == NULL || (earlier != NULL && text_equal(earlier->pb->name, old)))
        return STATUS_OK;
    if (earlier == NULL)
        return error_in_field(
            err, STATUS_INVALID, field->path,
            "it is renamed from \"%s\", but the table has no such field to rename", old);
    /* It has its new name. The old one must be gone, or be wanted for another field. */
    const struct field *source = named(pairing, pairing->current, under, old);
    const struct field *heir = source == NULL ? NULL : pairing->later[source->position];
    const char *heirs_old = heir == NULL ? NULL : pairing->migration->renamed_from[heir->position];
    if (source == NULL || (heir != NULL && (heirs_old == NULL || named(pairing, pairing->current,
                                                                       under, heirs_old) == NULL)))
        return STATUS_OK;
    return error_in_field(err, STATUS_INVALID, field->path,
                          "it is renamed from \"%s\", but the table has both names; free the new "
                          "name in a change of its own, or remove \"renamed_from\"",
                          old);
}

static enum status pair_children(struct pairing *pairing, const struct field *parent,
                                 struct error *err)
{
    const struct field *under = parent == NULL ? NULL : pairing->earlier[parent->position];
    struct siblings wanted = children_of(pairing->wanted, parent);
    for (size_t i = 0; i < wanted.count; i++)
        pair_renames_from(pairing, under, wanted.fields[i]);
    for (size_t i = 0; i < wanted.count; i++)
        pair(pairing, compat_counterpart(pairing->arena, pairing->current, under, wanted.fields[i]),
             wanted.fields[i]);
    for (size_t i = 0; i < wanted.count; i++) {
        TRY(check_rename(pairing, under, wanted.fields[i], err));
        if (pairing->earlier[wanted.fields[i]->position] != NULL)
            TRY(pair_children(pairing, wanted.fields[i], err));
    }
    return STATUS_OK;
}

/* JSON shows metadata that is not text with replacement characters, which stand for the original.
 */
static struct entries keep_binary_values(struct arena *arena, struct entries wanted,
                                         struct entries current)
{
    for (size_t i = 0; i < current.count; i++) {
        struct bytes value = wire_bytes(current.items[i]->value);
        if (!bytes_are_text(value) && bytes_equal(entries_value(wanted, current.items[i]->key),
                                                  bytes_of_text(bytes_to_text(arena, value))))
            wanted = entries_with(arena, wanted, current.items[i]->key, value);
    }
    return wanted;
}

/* The wanted field as the table would store it in place of `earlier`. */
static Pb__Field *continued(const struct pairing *pairing, const struct field *earlier,
                            const struct field *field)
{
    struct arena *arena = pairing->arena;
    const struct migration *migration = pairing->migration;
    Pb__Field *next = CLONE(arena, earlier->pb);
    bool by_id = migration->id_given[field->position] && field->id == earlier->id;
    if (by_id || migration->renamed_from[field->position] != NULL || !compat_name_is_free(field))
        next->name = field->pb->name;
    next->nullable = field->pb->nullable;

    const struct field *created =
        migration->as_created == NULL ? NULL : schema_by_path(migration->as_created, field->path);
    if (created != NULL && !text_equal(field->pb->logical_type, earlier->pb->logical_type))
        field = created;
    if (!field_same_type(arena, earlier, field, migration->semantic))
        next->logical_type = field->pb->logical_type;
    struct entries had = ENTRIES(earlier->pb, metadata);
    struct entries metadata = keep_binary_values(arena, ENTRIES(field->pb, metadata), had);
    const Pb__Entry *encoding = entries_find(had, KEY_OUTPUT_ENCODING);
    if (migration->semantic && encoding != NULL &&
        entries_find(metadata, KEY_OUTPUT_ENCODING) == NULL)
        metadata = entries_with(arena, metadata, KEY_OUTPUT_ENCODING, wire_bytes(encoding->value));
    if (!entries_equal(metadata, had))
        ENTRIES_STORE(next, metadata, metadata);
    return next;
}

/* A schema while it is being put together, depth first. */
struct builder {
    const struct pairing *pairing;
    LIST(Pb__Field *) fields;
    LIST(bool) id_given;
    int32_t placeholder;
};

static int32_t push(struct builder *builder, Pb__Field *field, int32_t parent_id, bool id_given)
{
    const struct pairing *pairing = builder->pairing;
    field->parent_id = parent_id;
    if (!id_given) {
        while (schema_by_id(pairing->current, builder->placeholder) != NULL ||
               schema_by_id(pairing->wanted, builder->placeholder) != NULL)
            builder->placeholder++;
        field->id = builder->placeholder++;
    }
    LIST_PUSH(pairing->arena, &builder->fields, field);
    LIST_PUSH(pairing->arena, &builder->id_given, id_given);
    return field->id;
}

static void push_current(struct builder *builder, const struct field *parent, bool with_new);

/* The parts of a blob are Lance's business, and differ between its releases. */
static bool keeps_its_parts(const struct field *earlier, const Pb__Field *next)
{
    return field_blob_version(earlier) == 2 &&
           text_equal(next->logical_type, earlier->pb->logical_type);
}

static void push_wanted(struct builder *builder, const struct field *field, int32_t parent_id,
                        bool with_new)
{
    const struct pairing *pairing = builder->pairing;
    const struct field *earlier = pairing->earlier[field->position];
    if (earlier == NULL && !with_new)
        return;
    Pb__Field *next =
        earlier != NULL ? continued(pairing, earlier, field) : CLONE(pairing->arena, field->pb);
    int32_t id = push(builder, next, parent_id,
                      earlier != NULL || pairing->migration->id_given[field->position]);
    if (earlier != NULL && keeps_its_parts(earlier, next)) {
        push_current(builder, earlier, false);
        return;
    }
    for (size_t i = 0; i < field->child_count; i++)
        push_wanted(builder, field->children[i], id, with_new);
}

/* The current children of `parent` as they are, and after them the new ones. */
static void push_current(struct builder *builder, const struct field *parent, bool with_new)
{
    const struct pairing *pairing = builder->pairing;
    int32_t parent_id = parent == NULL ? -1 : parent->id;
    struct siblings current = children_of(pairing->current, parent);
    for (size_t i = 0; i < current.count; i++) {
        const struct field *field = current.fields[i];
        push(builder, CLONE(pairing->arena, field->pb), parent_id, true);
        push_current(builder, field,
                     with_new && pairing->later[field->position] != NULL &&
                         field_blob_version(field) != 2);
    }
    if (!with_new)
        return;
    struct siblings wanted =
        children_of(pairing->wanted, parent == NULL ? NULL : pairing->later[parent->position]);
    for (size_t i = 0; i < wanted.count; i++) {
        if (pairing->earlier[wanted.fields[i]->position] == NULL)
            push_wanted(builder, wanted.fields[i], parent_id, true);
    }
}

enum shape { WANTED, WANTED_WITHOUT_NEW, CURRENT_WITH_NEW };

static enum status build(const struct pairing *pairing, enum shape shape,
                         struct migration_step *step, struct error *err)
{
    struct builder builder = {.pairing = pairing};
    if (shape == CURRENT_WITH_NEW)
        push_current(&builder, NULL, true);
    for (size_t i = 0; shape != CURRENT_WITH_NEW && i < pairing->wanted->top_count; i++)
        push_wanted(&builder, pairing->wanted->top[i], -1, shape == WANTED);
    step->id_given = builder.id_given.items;
    return schema_build(pairing->arena, builder.fields.items, builder.fields.count, &step->schema,
                        err);
}

/* Whether the fields that both have come in another order. */
static bool reorders(const struct schema *current, const struct schema *next)
{
    size_t last = 0;
    for (size_t i = 0; i < next->count; i++) {
        const struct field *earlier = schema_by_id(current, next->fields[i]->id);
        if (earlier != NULL && earlier->position < last)
            return true;
        last = earlier != NULL ? earlier->position : last;
    }
    return false;
}

enum status migration_next(struct arena *arena, const struct migration *migration,
                           const struct schema *current, struct migration_step *out,
                           struct error *err)
{
    const struct schema *wanted = migration->wanted;
    assert(migration->id_given != NULL && migration->renamed_from != NULL);
    struct pairing pairing = {arena,
                              migration,
                              current,
                              wanted,
                              NEW_ARRAY(arena, const struct field *, wanted->count),
                              NEW_ARRAY(arena, const struct field *, current->count)};
    for (size_t i = 0; i < wanted->count; i++) {
        if (migration->id_given[i])
            pair(&pairing, schema_by_id(current, wanted->fields[i]->id), wanted->fields[i]);
    }
    *out = (struct migration_step){0};
    TRY(pair_children(&pairing, NULL, err));
    TRY(build(&pairing, WANTED, out, err));
    out->remaining = schema_diff(arena, current, out->schema, true, migration->semantic);
    out->reorders = reorders(current, out->schema);

    bool needs_project = false, name_is_taken = false;
    for (size_t i = 0; i < out->remaining.count; i++) {
        const struct field_diff *diff = &out->remaining.items[i];
        needs_project |= (diff->differences & (DIFF_RENAMED | DIFF_DROPPED)) != 0;
        if ((diff->differences & DIFF_ADDED) == 0)
            continue;
        out->adds = true;
        const struct field *parent = diff->after->parent;
        name_is_taken |=
            named(&pairing, current, parent == NULL ? NULL : schema_by_id(current, parent->id),
                  diff->after->pb->name) != NULL;
    }
    if (out->remaining.count == 0 && !out->reorders)
        out->schema = NULL;
    if (!out->adds || !needs_project)
        return STATUS_OK;
    /* Adding comes first where it can, so that a failure between the two steps has lost nothing. */
    out->adds = !name_is_taken;
    return build(&pairing, out->adds ? CURRENT_WITH_NEW : WANTED_WITHOUT_NEW, out, err);
}
