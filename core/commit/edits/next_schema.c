#include "core/commit/edits/next_schema.h"

#include "core/schema/compat.h"
#include "core/schema/semantic.h"
#include "core/schema/types.h"
#include "core/schema/validate.h"

struct resolver {
    struct draft *draft;
    const struct schema *wanted;
    const bool *id_given;         /* NULL if all are */
    const struct schema *current; /* NULL when ids start afresh */
    const struct field **earlier; /* the current field that each wanted one continues */
    int64_t next_id;
};

static bool has_id(const struct resolver *resolver, const struct field *field)
{
    return resolver->id_given == NULL || resolver->id_given[field->position];
}

static const struct field *find_earlier(const struct resolver *resolver, const struct field *field)
{
    if (resolver->current == NULL)
        return NULL;
    if (has_id(resolver, field))
        return schema_by_id(resolver->current, field->id);
    const struct field *parent = field->parent ? resolver->earlier[field->parent->position] : NULL;
    if (field->parent != NULL && parent == NULL)
        return NULL;
    struct draft *draft = resolver->draft;
    const struct field *match = compat_counterpart(draft->arena, resolver->current, parent, field);
    const struct field *claimant = match == NULL ? NULL : schema_by_id(resolver->wanted, match->id);
    if (match == NULL || (claimant != NULL && has_id(resolver, claimant)))
        return NULL;
    /* Another type under the same name is a cast, which makes a new field. */
    bool same = field_same_type(draft->arena, match, field, draft_is_semantic(draft));
    return same || draft->operation == OPERATION_PROJECT ? match : NULL;
}

/* Keeps what the request cannot say of a field that stays: its spelling, and unknown parts. */
static Pb__Field *continue_field(struct draft *draft, const struct field *earlier,
                                 const struct field *wanted, bool by_id)
{
    struct arena *arena = draft->arena;
    Pb__Field *field = CLONE(arena, earlier->pb);
    if (by_id || !compat_name_is_free(wanted))
        field->name = wanted->pb->name;
    field->nullable = wanted->pb->nullable;
    if (!field_same_type(arena, earlier, wanted, draft_is_semantic(draft)))
        field->logical_type = wanted->pb->logical_type;

    struct entries metadata = ENTRIES(wanted->pb, metadata);
    const Pb__Entry *encoding = entries_find(ENTRIES(earlier->pb, metadata), KEY_OUTPUT_ENCODING);
    if (draft_is_semantic(draft) && encoding != NULL &&
        !entries_find(metadata, KEY_OUTPUT_ENCODING))
        metadata = entries_with(arena, metadata, KEY_OUTPUT_ENCODING, wire_bytes(encoding->value));
    if (!entries_equal(metadata, ENTRIES(field, metadata))) {
        ENTRIES_STORE(field, metadata, metadata);
        field_derive(arena, field);
    }
    return field;
}

static enum status resolve(struct resolver *resolver, const struct field *wanted,
                           Pb__Field **fields, struct error *err)
{
    struct draft *draft = resolver->draft;
    if (wanted->pb->n_metadata > entries_max)
        return error_in_field(err, STATUS_INVALID, wanted->path, "its metadata has over %d keys",
                              entries_max);
    const struct field *earlier = resolver->earlier[wanted->position] =
        find_earlier(resolver, wanted);
    Pb__Field *field;
    if (earlier != NULL) {
        field = continue_field(draft, earlier, wanted, has_id(resolver, wanted));
    } else {
        field = CLONE(draft->arena, wanted->pb);
        TRY(semantic_spell(draft->arena, wanted, draft_is_semantic(draft), field, err));
        if (!has_id(resolver, wanted) && resolver->next_id > INT32_MAX)
            return error_in_field(err, STATUS_INVALID, wanted->path, "no field id is left for it");
        if (!has_id(resolver, wanted))
            field->id = (int32_t)resolver->next_id++;
        if (field->dictionary != NULL && draft_data_version(draft) == DATA_0_1)
            return error_in_field(err, STATUS_UNSUPPORTED, wanted->path,
                                  "format 0.1 keeps a dictionary's values in the manifest, which "
                                  "only a Lance client can write; use format 2.0 or later");
    }
    field->parent_id = wanted->parent == NULL ? -1 : fields[wanted->parent->position]->id;
    fields[wanted->position] = field;
    return STATUS_OK;
}

static Pb__Field *blob_part(struct resolver *resolver, const Pb__Field *blob, char *name,
                            char *type)
{
    Pb__Field *part = wire_new(resolver->draft->arena, &pb__field__descriptor);
    part->id = (int32_t)resolver->next_id++;
    part->parent_id = blob->id;
    part->name = name;
    part->logical_type = type;
    part->nullable = true;
    field_derive(resolver->draft->arena, part);
    return part;
}

/* From format 2.2 on Lance's writer stores a version 1 blob column as version 2, so a new one is
 * declared as that. As in Lance, its parts take ids after those of all other fields. */
static void promote_blobs(struct resolver *resolver, Pb__Field ***fields, size_t *count)
{
    struct arena *arena = resolver->draft->arena;
    LIST(Pb__Field *) all = {0};
    for (size_t i = 0; i < *count; i++) {
        Pb__Field *field = (*fields)[i];
        const struct field *wanted = resolver->wanted->fields[i];
        LIST_PUSH(arena, &all, field);
        if (resolver->earlier[i] != NULL || field_blob_version(wanted) != 1 ||
            !text_equal(field->logical_type, "large_binary") || resolver->next_id >= INT32_MAX ||
            wanted->child_count > 0 || field_extension(arena, wanted) != NULL)
            continue;
        struct entries rest =
            entries_without(arena, ENTRIES(field, metadata), "lance-encoding:blob");
        ENTRIES_STORE(
            field, metadata,
            entries_with(arena, rest, KEY_EXTENSION_NAME, bytes_of_text("lance.blob.v2")));
        field->logical_type = "struct";
        field_derive(arena, field);
        Pb__Field *parent = wanted->parent == NULL ? NULL : (*fields)[wanted->parent->position];
        if (parent != NULL && text_ends_with(parent->logical_type, "list") &&
            !draft_is_semantic(resolver->draft))
            parent->logical_type = arena_printf(arena, "%s.struct", parent->logical_type);
        LIST_PUSH(arena, &all, blob_part(resolver, field, "data", "large_binary"));
        LIST_PUSH(arena, &all, blob_part(resolver, field, "uri", "string"));
    }
    *fields = all.items;
    *count = all.count;
}

/* The id that Lance's writer, looking at the same version, gives the first new field. */
static enum status first_free_id(struct draft *draft, int64_t *out, struct error *err)
{
    const struct manifest *base = draft->head;
    bool restarts = draft_starts_afresh(draft) && draft->header.field_counter_case == 0;
    if (draft->operation == OPERATION_MERGE)
        TRY(draft_base(draft, &base, err));
    *out = restarts ? 0 : (int64_t)manifest_max_field_id(base) + 1;
    return STATUS_OK;
}

enum status next_schema_take(struct draft *draft, Pb__Field ***fields, size_t *count,
                             struct error *err)
{
    struct resolver resolver = {.draft = draft,
                                .wanted = draft->request->schema,
                                .id_given = draft->request->id_given,
                                .current = draft_starts_afresh(draft) ? NULL : draft->head->schema};
    if (resolver.wanted == NULL)
        TRY(schema_build(draft->arena, *fields, *count, &resolver.wanted, err));
    const struct schema *wanted = resolver.wanted;
    if (wanted->count == 0)
        return error_set(err, STATUS_INVALID, "the schema has no fields");
    TRY(schema_check_distinct_names(wanted, err));
    TRY(first_free_id(draft, &resolver.next_id, err));
    for (size_t i = 0; i < wanted->count; i++) {
        if (has_id(&resolver, wanted->fields[i]))
            resolver.next_id = MAX(resolver.next_id, (int64_t)wanted->fields[i]->id + 1);
    }

    resolver.earlier = NEW_ARRAY(draft->arena, const struct field *, wanted->count);
    *fields = NEW_ARRAY(draft->arena, Pb__Field *, wanted->count);
    *count = wanted->count;
    for (size_t i = 0; i < wanted->count; i++)
        TRY(resolve(&resolver, wanted->fields[i], *fields, err));
    if (draft_data_version(draft) >= DATA_2_2)
        promote_blobs(&resolver, fields, count);
    return draft_set_schema(draft, *fields, *count, err);
}
