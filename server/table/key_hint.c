#include "server/table/key_hint.h"

#include "server/base/system.h"

#include <string.h>

enum { hint_lifetime_ms = 10 * 60 * 1000 };

void key_hint_note_version(struct key_hint *hint, const Pb__Transaction *transaction)
{
    for (size_t i = 0; transaction != NULL && i < transaction->n_members; i++) {
        const Pb__Member *member = transaction->members[i];
        const Pb__KeySummary *last = member->n_keys == 0 ? NULL : member->keys[member->n_keys - 1];
        if (last == NULL || !last->was_checked || last->n_field_ids == 0 ||
            last->n_field_ids > key_columns_max)
            continue;
        *hint = (struct key_hint){.count = last->n_field_ids, .noted_ns = system_monotonic_ns()};
        memcpy(hint->field_ids, last->field_ids, hint->count * sizeof(int32_t));
    }
}

void key_hint_note_refusal(struct key_hint *hint, const key_claim_list *claims,
                           const struct schema *schema)
{
    struct arena *scratch = arena_new();
    struct key key;
    if (claims->count > 0 &&
        key_find(scratch, schema, &claims->items[claims->count - 1].columns, &key) == NULL) {
        *hint = (struct key_hint){.count = key.count, .noted_ns = system_monotonic_ns()};
        for (size_t i = 0; i < key.count; i++)
            hint->field_ids[i] = key.fields[i]->id;
    }
    arena_free(scratch);
}

u64_list key_hint_field_ids(const struct key_hint *hint, struct arena *arena)
{
    u64_list ids = {0};
    bool holds = hint->count > 0 &&
                 system_monotonic_ns() - hint->noted_ns < (int64_t)hint_lifetime_ms * NS_PER_MS;
    for (size_t i = 0; holds && i < hint->count; i++)
        LIST_PUSH(arena, &ids, (uint64_t)hint->field_ids[i]);
    return ids;
}
