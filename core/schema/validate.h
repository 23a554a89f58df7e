/* What a field must satisfy to enter a table. Any thread. */
#pragma once

#include "core/schema/data_version.h"
#include "core/schema/types.h"

/* Sets what Lance derives from a field's type and metadata. */
void field_derive(struct arena *arena, Pb__Field *field);
/* Checks a new field's type, its children's shape, and that the format can store it. */
MUST_USE enum status field_check_type(struct arena *arena, const struct field *field,
                                      enum data_version format, struct error *err);
/* Checks a new or changed extension identity against the names that Lance reserves. */
MUST_USE enum status field_check_extension(struct arena *arena, const struct field *field,
                                           struct error *err);
/* Checks a new or changed name. */
MUST_USE enum status field_check_name(const struct field *field, struct error *err);
MUST_USE enum status schema_check_distinct_names(const struct schema *schema, struct error *err);
