#include "core/policy/pattern.h"

#include "core/schema/types.h"

static bool has_type(struct arena *arena, const struct field *field, const char *wanted)
{
    struct logical_type found, expected;
    struct error ignored;
    if (text_equal(field->pb->logical_type, wanted))
        return true;
    return field_type(arena, field, &found, &ignored) == STATUS_OK &&
           type_parse(arena, wanted, &expected, &ignored) == STATUS_OK &&
           text_equal(found.canonical, expected.canonical);
}

static const char *children_mismatch(struct arena *arena, const struct field_pattern *pattern,
                                     const struct field *field)
{
    if (field->child_count != pattern->child_count)
        return arena_printf(arena, "has %zu children, not %zu", field->child_count,
                            pattern->child_count);
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field_pattern *wanted = &pattern->children[i];
        const char *name = field->children[i]->pb->name;
        if (wanted->name != NULL && !text_equal(wanted->name, name))
            return arena_printf(arena, "has child \"%s\" in place of \"%s\"", name, wanted->name);
        const char *below = pattern_mismatch(arena, wanted, field->children[i]);
        if (below != NULL)
            return arena_printf(arena, "has a child \"%s\" that %s", name, below);
    }
    return NULL;
}

const char *pattern_mismatch(struct arena *arena, const struct field_pattern *pattern,
                             const struct field *field)
{
    if (pattern->type != NULL && !has_type(arena, field, pattern->type))
        return arena_printf(arena, "has type %s, not %s", field->pb->logical_type, pattern->type);
    if (pattern->nullable == (field->pb->nullable ? CHOICE_NO : CHOICE_YES))
        return field->pb->nullable ? "is nullable" : "is not nullable";
    if (pattern->extension != NULL) {
        const Pb__Extension *extension = field_extension(arena, field);
        if (extension == NULL || !text_equal(extension->name, pattern->extension))
            return arena_printf(arena, "has %s, not \"%s\"", extension_describe(arena, extension),
                                pattern->extension);
    }
    return pattern->child_count > 0 ? children_mismatch(arena, pattern, field) : NULL;
}

static bool text_implies(const char *given, const char *wanted)
{
    return wanted == NULL || (given != NULL && text_equal(given, wanted));
}

static const char *canonical_type(struct arena *arena, const char *text)
{
    struct logical_type type;
    struct error ignored;
    return text != NULL && type_parse(arena, text, &type, &ignored) == STATUS_OK ? type.canonical
                                                                                 : text;
}

bool pattern_implies(struct arena *arena, const struct field_pattern *pattern,
                     const struct field_pattern *wanted)
{
    if (!text_implies(canonical_type(arena, pattern->type), canonical_type(arena, wanted->type)) ||
        !text_implies(pattern->extension, wanted->extension) ||
        (wanted->nullable != CHOICE_DEFAULT && pattern->nullable != wanted->nullable) ||
        (wanted->child_count > 0 && pattern->child_count != wanted->child_count))
        return false;
    for (size_t i = 0; i < wanted->child_count; i++) {
        if (!text_implies(pattern->children[i].name, wanted->children[i].name) ||
            !pattern_implies(arena, &pattern->children[i], &wanted->children[i]))
            return false;
    }
    return true;
}
