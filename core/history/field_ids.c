#include "core/history/field_ids.h"

#include "core/schema/types.h"

bool versions_share_field_ids(struct arena *arena, const struct manifest *a,
                              const struct manifest *b)
{
    struct fragment_cursor cursor = fragments_from(&a->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        if (fragments_find(&b->fragments, entry->id) != NULL)
            return true;
    }
    for (size_t i = 0; i < a->schema->count; i++) {
        const struct field *field = a->schema->fields[i],
                           *namesake = schema_by_path(b->schema, field->path);
        const struct field *successor = schema_by_id(b->schema, field->id);
        if (successor != NULL && ((namesake != NULL && namesake != successor) ||
                                  !field_same_type(arena, field, successor, true)))
            return false;
    }
    return a->fragments.totals.count == 0;
}
