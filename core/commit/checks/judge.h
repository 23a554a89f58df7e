/* What must hold between one version and the next, whoever built it: our own route or a Lance
 * client. The judge reads a finished draft and changes nothing in the table. The draft's thread. */
#pragma once

#include "core/commit/conflict.h"

/* Checks the request's edits, the schema, the indices and the settings, then the policy. Fills in
 * the schemas of the result. */
MUST_USE enum status judge_draft(struct draft *draft, struct error *err);

/* The parts, for a merge or a project to run early. A schema is judged only once. */
MUST_USE enum status judge_schema(struct draft *draft, struct error *err);
struct schema_effect judge_schema_effect(struct draft *draft);
MUST_USE enum status judge_fragments(struct draft *draft, struct error *err);
/* Whether a fragment has no field twice, and every field that is required or that Lance
 * cannot fill in. */
MUST_USE enum status judge_fragment_columns(const struct draft *draft, const Pb__Fragment *fragment,
                                            struct error *err);
