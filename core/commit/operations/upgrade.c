/* Upgrade: gives a table semantic types. It is stored as a project. */
#include "core/commit/draft.h"
#include "core/commit/edits/semantic_types.h"
#include "core/format/features.h"

static enum status apply_upgrade(struct draft *draft, struct error *err)
{
    TRY(features_require(features_of(&draft->header) | FEATURE_SEMANTIC_TYPES,
                         draft->request->features, err));
    TRY(semantic_types_enable(draft, err));
    Pb__Project *project = draft->transaction->project;
    project->schema = draft->header.fields;
    project->n_schema = draft->header.n_fields;
    project->preserves_nullability = true;
    draft_warn(draft, "after the upgrade no released Lance opens this table directly, and there is "
                      "no way back; read it through views");
    return STATUS_OK;
}

const struct operation_type operation_type_upgrade = {
    .needs_alter = true,
    .effects = EFFECT_CHANGES_SCHEMA,
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_upgrade,
};
