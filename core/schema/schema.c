#include "core/schema/schema.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Paths repeat their ancestors' names, so their total needs a bound of its own. */
enum { path_bytes_total_max = 32 << 20 };

static int compare_ids(const void *a, const void *b)
{
    const struct field *const *left = a, *const *right = b;
    return ((*left)->id > (*right)->id) - ((*left)->id < (*right)->id);
}

static int compare_paths(const void *a, const void *b)
{
    const struct field *const *left = a, *const *right = b;
    return strcmp((*left)->path, (*right)->path);
}

static const struct field *search(const struct field **sorted, size_t count,
                                  const struct field *key,
                                  int (*compare)(const void *, const void *))
{
    const struct field **found = bsearch(&key, sorted, count, sizeof(*sorted), compare);
    return found == NULL ? NULL : *found;
}

const struct field *schema_by_id(const struct schema *schema, int64_t id)
{
    if (id < 0 || id > INT32_MAX)
        return NULL;
    if ((size_t)id < schema->count && schema->by_id[id]->id == id)
        return schema->by_id[id];
    return search(schema->by_id, schema->count, &(struct field){.id = (int32_t)id}, compare_ids);
}

const struct field *schema_by_path(const struct schema *schema, const char *path)
{
    return search(schema->by_path, schema->count, &(struct field){.path = path}, compare_paths);
}

char *schema_child_path(struct arena *arena, const struct field *parent, const char *name)
{
    bool quoted = *name == '\0' || strpbrk(name, ".`\"") != NULL;
    size_t above = parent == NULL ? 0 : strlen(parent->path);
    char *path = arena_reserve(arena, above + strlen(name) * (quoted ? 2 : 1) + 4), *at = path;
    if (parent != NULL)
        at = stpcpy(stpcpy(at, parent->path), ".");
    at = stpcpy(at, quoted ? "`" : "");
    for (; *name != '\0'; name++) {
        *at++ = *name;
        if (*name == '`')
            *at++ = '`';
    }
    stpcpy(at, quoted ? "`" : "");
    return path;
}

struct walk {
    struct arena *arena;
    struct schema *schema;
    size_t placed, path_bytes;
};

static enum status place(struct walk *walk, struct field *field, size_t depth, struct error *err)
{
    field->path = schema_child_path(walk->arena, field->parent, field->pb->name);
    walk->path_bytes += strlen(field->path);
    if (depth > schema_depth_max)
        return error_set(err, STATUS_INVALID, "fields are nested deeper than the limit of %d",
                         schema_depth_max);
    if (walk->path_bytes > path_bytes_total_max)
        return error_set(err, STATUS_INVALID, "the fields' paths pass the limit of %d bytes",
                         path_bytes_total_max);
    field->position = walk->placed++;
    walk->schema->fields[field->position] = field;
    for (size_t i = 0; i < field->child_count; i++)
        TRY(place(walk, (struct field *)field->children[i], depth + 1, err));
    field->end = walk->placed;
    return STATUS_OK;
}

/* Sets each node's parent and children, keeping the order of the list. */
static enum status link_nodes(struct arena *arena, struct schema *schema, struct field *nodes,
                              struct error *err)
{
    size_t *child_counts = NEW_ARRAY(arena, size_t, schema->count);
    for (size_t i = 0; i < schema->count; i++) {
        const Pb__Field *stored = nodes[i].pb;
        if (stored->parent_id == -1)
            continue;
        nodes[i].parent = schema_by_id(schema, stored->parent_id);
        if (nodes[i].parent == NULL || nodes[i].parent >= &nodes[i])
            return error_in_field(err, STATUS_INVALID, stored->name,
                                  "its parent, id %" PRId32
                                  ", is not among the fields before it; the top level is -1",
                                  stored->parent_id);
        child_counts[nodes[i].parent - nodes]++;
    }
    for (size_t i = 0; i < schema->count; i++) {
        struct field *parent = (struct field *)nodes[i].parent;
        if (child_counts[i] > 0)
            nodes[i].children = NEW_ARRAY(arena, const struct field *, child_counts[i]);
        if (parent == NULL)
            schema->top[schema->top_count++] = &nodes[i];
        else
            parent->children[parent->child_count++] = &nodes[i];
    }
    return STATUS_OK;
}

enum status schema_build(struct arena *arena, Pb__Field *const *fields, size_t count,
                         const struct schema **out, struct error *err)
{
    if (count > schema_fields_max)
        return error_set(err, STATUS_INVALID, "the schema has %zu fields, over the limit of %d",
                         count, schema_fields_max);
    struct field *nodes = NEW_ARRAY(arena, struct field, count);
    const struct field **lists = NEW_ARRAY(arena, const struct field *, 4 * count);
    struct schema *schema = NEW(arena, struct schema);
    *schema = (struct schema){.count = count,
                              .fields = lists,
                              .top = lists + count,
                              .by_id = lists + 2 * count,
                              .by_path = lists + 3 * count};
    for (size_t i = 0; i < count; i++) {
        nodes[i] = (struct field){.pb = fields[i], .id = fields[i]->id};
        schema->by_id[i] = schema->by_path[i] = &nodes[i];
    }
    qsort(schema->by_id, count, sizeof(*lists), compare_ids);
    for (size_t i = 0; i < count; i++) {
        const struct field *field = schema->by_id[i];
        if (field->id < 0 || (i > 0 && field->id == schema->by_id[i - 1]->id))
            return error_in_field(err, STATUS_INVALID, field->pb->name,
                                  "its id, %" PRId32 ", is negative or used twice", field->id);
    }
    TRY(link_nodes(arena, schema, nodes, err));

    struct walk walk = {.arena = arena, .schema = schema};
    for (size_t i = 0; i < schema->top_count; i++)
        TRY(place(&walk, (struct field *)schema->top[i], 1, err));
    qsort(schema->by_path, count, sizeof(*lists), compare_paths);
    *out = schema;
    return STATUS_OK;
}

Pb__Field **schema_copy_fields(struct arena *arena, const struct schema *schema)
{
    Pb__Field **fields = NEW_ARRAY(arena, Pb__Field *, schema->count);
    for (size_t i = 0; i < schema->count; i++)
        fields[i] = CLONE(arena, schema->fields[i]->pb);
    return fields;
}

/* Takes one part of a dotted path off `*text`; NULL if a quote is left open. */
static const char *take_name(struct arena *arena, const char **text)
{
    const char *at = *text;
    char quote = *at;
    if (quote != '`' && quote != '"') {
        *text += strcspn(at, ".");
        return arena_strndup(arena, at, (size_t)(*text - at));
    }
    char *name = arena_alloc(arena, strlen(at), 1), *end = name;
    for (at++; *at != quote || at[1] == quote; at += *at == quote ? 2 : 1) {
        if (*at == '\0')
            return NULL;
        *end++ = *at;
    }
    *text = at + 1;
    return name;
}

static const struct field *follow(struct arena *arena, const struct schema *schema,
                                  const char *text)
{
    for (const struct field *field = NULL;; text++) {
        const char *name = take_name(arena, &text);
        field = name == NULL ? NULL : schema_by_path(schema, schema_child_path(arena, field, name));
        if (field == NULL || *text != '.')
            return *text == '\0' ? field : NULL;
    }
}

enum status schema_lookup(struct arena *arena, const struct schema *schema, const char *text,
                          const struct field **out, struct error *err)
{
    *out = follow(arena, schema, text);
    if (*out == NULL)
        *out = schema_by_path(schema, schema_child_path(arena, NULL, text));
    if (*out == NULL)
        return error_in_field(err, STATUS_INVALID, text, "the table has no such field");
    return STATUS_OK;
}

bool field_within(const struct field *field, const struct field *ancestor)
{
    return field->position >= ancestor->position && field->position < ancestor->end;
}

bool schema_equal(const struct schema *a, const struct schema *b)
{
    for (size_t i = 0; a != b && a->count == b->count && i < a->count; i++) {
        const Pb__Field *left = a->fields[i]->pb, *right = b->fields[i]->pb;
        if (left->id != right->id || left->parent_id != right->parent_id ||
            left->nullable != right->nullable || !text_equal(left->name, right->name) ||
            !text_equal(left->logical_type, right->logical_type) ||
            !entries_equal(ENTRIES(left, metadata), ENTRIES(right, metadata)))
            return false;
    }
    return a->count == b->count;
}
