/* Overwrite and create: a new schema and new fragments, in place of all that the table had. */
#include "core/commit/draft.h"
#include "core/commit/edits/bases.h"
#include "core/commit/edits/new_fragments.h"
#include "core/commit/edits/next_schema.h"
#include "core/format/features.h"
#include "core/format/map_update.h"

/* The format that was asked for, else that of the files, else the table's or Lance's default. */
static enum status choose_format(struct draft *draft, enum data_version *out, struct error *err)
{
    const char *asked = draft->request->data_storage_version;
    if (asked != NULL && data_version_parse_alias(asked) == DATA_UNKNOWN)
        return error_set(
            err, STATUS_INVALID,
            "data_storage_version: expected 0.1, 2.0, 2.1, 2.2 or 2.3, found \"%.50s\"", asked);
    *out = asked != NULL ? data_version_parse_alias(asked)
           : draft->head ? draft->head->data_version
                         : DATA_2_2;

    const Pb__Overwrite *overwrite = draft->transaction->overwrite;
    if (asked != NULL || overwrite->n_fragments == 0 || overwrite->fragments[0]->n_files == 0)
        return STATUS_OK;
    const char *location;
    const struct input *first;
    TRY(path_of_data(draft->arena, draft->context->location, &draft->header,
                     overwrite->fragments[0]->files[0], &location, err));
    enum status status = inputs_footer(draft->context->inputs, location, &first, err);
    if (status == STATUS_OK &&
        (draft->head == NULL || (first->footer->version == DATA_0_1) != (*out == DATA_0_1)))
        *out = first->footer->version;
    /* Admitting the file reports whatever else is wrong with it. */
    return status == STATUS_NEEDS_INPUTS ? status : STATUS_OK;
}

static enum status set_format_and_flags(struct draft *draft, struct error *err)
{
    const struct commit_request *request = draft->request;
    enum data_version format = DATA_UNKNOWN;
    TRY(choose_format(draft, &format, err));
    draft->header.data_format = wire_new(draft->arena, &pb__data_format__descriptor);
    draft->header.data_format->file_format = "lance";
    draft->header.data_format->version = (char *)data_version_name(format);
    if (draft->head == NULL || format != draft->head->data_version)
        draft->oldest_new_data = format;

    uint64_t flags = draft->head == NULL && request->stable_row_ids ? FLAG_STABLE_ROW_IDS : 0;
    if (draft->head == NULL &&
        (request->semantic_types == CHOICE_DEFAULT ? format >= DATA_2_3
                                                   : request->semantic_types == CHOICE_YES)) {
        if (features_require(FEATURE_SEMANTIC_TYPES, request->features, err) != STATUS_OK)
            return error_wrap(err, STATUS_UNSUPPORTED_FEATURE,
                              "the new table would have semantic types, as one of format 2.3 does "
                              "unless \"semantic_types\" is false");
        flags |= FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES;
    }
    draft->header.reader_flags |= flags;
    draft->header.writer_flags |= flags;
    if (draft_is_semantic(draft) && format < DATA_2_1)
        return error_set(err, STATUS_INVALID,
                         "a semantic-types table needs data storage version 2.1 or later, not %s",
                         data_version_name(format));
    return STATUS_OK;
}

static enum status apply_overwrite(struct draft *draft, struct error *err)
{
    Pb__Overwrite *overwrite = draft->transaction->overwrite;
    draft->origin = NULL;
    draft->indices.n_indices = 0;
    draft->dictionaries = (struct bytes){0};
    draft->header.n_usual_layouts = 0;
    if (draft->head != NULL && overwrite->n_initial_bases > 0)
        return error_set(err, STATUS_INVALID,
                         "only a new table takes initial bases; use update_bases");
    TRY(bases_add(draft, overwrite->initial_bases, overwrite->n_initial_bases, err));
    TRY(set_format_and_flags(draft, err));

    TRY(next_schema_take(draft, &overwrite->schema, &overwrite->n_schema, err));
    const struct entries *given = draft->request->schema_metadata;
    ENTRIES_STORE(&draft->header, schema_metadata,
                  given ? *given : ENTRIES(overwrite, schema_metadata));
    Pb__MapUpdate *config = map_update_new(draft->arena, overwrite->n_config, false);
    TRY(map_update_add_all(draft->arena, config, ENTRIES(overwrite, config), err));
    MAP_UPDATE(draft->arena, &draft->header, config, config, err);
    return new_fragments_add(draft, overwrite->fragments, &overwrite->n_fragments, err);
}

static const struct conflict_rule conflicts[] = {
    {AFTER(OVERWRITE) | AFTER(UPDATE_CONFIG), GIVE_UP, if_it_set_the_same_config_key},
    {AFTER(OVERWRITE), RETRY, always},
    {AFTER(WAL_STATE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_overwrite = {
    .effects = EFFECT_REPLACES_TABLE | EFFECT_CHANGES_SCHEMA | EFFECT_CHANGES_CONFIG,
    .conflicts = conflicts,
    .apply = apply_overwrite,
};

const struct operation_type operation_type_create = {
    .needs_alter = true,
    .effects =
        EFFECT_STARTS_TABLE | EFFECT_REPLACES_TABLE | EFFECT_CHANGES_SCHEMA | EFFECT_CHANGES_CONFIG,
    .apply = apply_overwrite,
};
