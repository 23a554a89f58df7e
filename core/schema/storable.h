/* Where Lance's files fall short of its grammar of types. Lance lets such a field into a schema,
 * and fails at the next scan or append. These are facts about Lance 15, which
 * tests/integration/schemas/test_any_schema.py holds us to. Any thread.
 *
 * Both take a field whose type and shape have passed field_check_type, and give STATUS_INVALID. */
#pragma once

#include "core/schema/data_version.h"
#include "core/schema/types.h"

/* Whether Lance can open a table with the field, and read its values back. */
MUST_USE enum status storable_check_readable(struct arena *arena, const struct field *field,
                                             enum data_version format, struct error *err);
/* Whether Lance can write values for it. */
MUST_USE enum status storable_check_writable(struct arena *arena, const struct field *field,
                                             enum data_version format, struct error *err);
