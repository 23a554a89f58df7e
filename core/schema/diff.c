#include "core/schema/diff.h"

#include "core/schema/types.h"

struct pairing {
    struct arena *arena;
    const struct schema *before, *after;
    bool ids_hold;
    const struct field **earlier; /* by position in `after` */
    bool *taken;                  /* by position in `before` */
};

const char *difference_name(enum difference difference)
{
    static const char *const names[] = {"added",     "dropped",   "renamed",
                                        "retyped",   "tightened", "loosened",
                                        "extension", "metadata",  "respelled"};
    return names[__builtin_ctz(difference)];
}

static const struct field *find_earlier(const struct pairing *pairing, const struct field *field)
{
    const struct field *parent =
        field->parent == NULL ? NULL : pairing->earlier[field->parent->position];
    if (pairing->before == NULL || (field->parent != NULL && parent == NULL))
        return NULL;
    const struct field *match = pairing->ids_hold ? schema_by_id(pairing->before, field->id) : NULL;
    if (match != NULL)
        return match;
    match =
        schema_by_path(pairing->before, schema_child_path(pairing->arena, parent, field->pb->name));
    /* A list's item has whatever name its writer chose. */
    if (match == NULL && parent != NULL && parent->child_count == 1 &&
        field->parent->child_count == 1 && !text_equal(parent->pb->logical_type, "struct"))
        match = parent->children[0];
    bool lives_on = match != NULL && pairing->ids_hold && schema_by_id(pairing->after, match->id);
    return lives_on ? NULL : match;
}

static struct entries other_metadata(struct arena *arena, const struct field *field)
{
    struct entries rest = entries_without(arena, ENTRIES(field->pb, metadata), KEY_EXTENSION_NAME);
    return entries_without(arena, rest, KEY_EXTENSION_METADATA);
}

static unsigned compare(struct arena *arena, const struct field *before, const struct field *after,
                        bool semantic)
{
    unsigned differences = 0;
    bool is_item = after->parent != NULL && !text_equal(after->parent->pb->logical_type, "struct");
    if (!text_equal(before->pb->name, after->pb->name) && (!is_item || before->id == after->id))
        differences |= DIFF_RENAMED;
    if (!field_same_type(arena, before, after, semantic))
        differences |= DIFF_RETYPED;
    else if (!text_equal(before->pb->logical_type, after->pb->logical_type))
        differences |= DIFF_RESPELLED;
    if (before->pb->nullable != after->pb->nullable)
        differences |= after->pb->nullable ? DIFF_LOOSENED : DIFF_TIGHTENED;
    if (!extension_equal(field_extension(arena, before), field_extension(arena, after)))
        differences |= DIFF_EXTENSION;
    if (!entries_equal(other_metadata(arena, before), other_metadata(arena, after)))
        differences |= DIFF_METADATA;
    return differences;
}

diff_list schema_diff(struct arena *arena, const struct schema *before, const struct schema *after,
                      bool ids_hold, bool semantic)
{
    diff_list diffs = {0};
    if (before == after)
        return diffs;
    size_t before_count = before == NULL ? 0 : before->count;
    struct pairing pairing = {arena,
                              before,
                              after,
                              ids_hold,
                              NEW_ARRAY(arena, const struct field *, after->count),
                              NEW_ARRAY(arena, bool, before_count)};
    for (size_t i = 0; i < after->count;) {
        const struct field *field = after->fields[i];
        const struct field *earlier = pairing.earlier[i] = find_earlier(&pairing, field);
        unsigned differences =
            earlier == NULL ? DIFF_ADDED : compare(arena, earlier, field, semantic);
        if (differences != 0)
            LIST_PUSH(arena, &diffs, (struct field_diff){differences, earlier, field});
        if (earlier != NULL)
            pairing.taken[earlier->position] = true;
        i = earlier == NULL ? field->end : i + 1;
    }
    for (size_t i = 0; i < before_count; i = pairing.taken[i] ? i + 1 : before->fields[i]->end) {
        if (!pairing.taken[i])
            LIST_PUSH(arena, &diffs, (struct field_diff){DIFF_DROPPED, before->fields[i], NULL});
    }
    return diffs;
}
