#include "server/catalog/object_id.h"

#include "server/catalog/layout.h"

#include <string.h>

/* With the suffixes and prefixes of a location, these stay within what S3 and disks allow. */
enum { part_bytes_max = 200, id_bytes_max = 600, parts_max = 16 };

/* Lance reads a location as a URL and escapes some characters in paths. The catalog keeps "$"
 * and "@" for itself. */
static const char forbidden[] = "/\\$@%#?*<>|\"{}^[]~`";

static const char *flaw_of(const char *part, bool first)
{
    if (*part == '\0')
        return "is empty";
    if (strlen(part) > part_bytes_max)
        return "is longer than 200 bytes";
    if (!bytes_are_text(bytes_of_text(part)))
        return "is not UTF-8";
    for (const char *at = part; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return "holds a control character";
    }
    if (strpbrk(part, forbidden) != NULL)
        return "holds one of /\\$@%#?*<>|\"{}^[]~`";
    if (*part == '.')
        return "starts with a dot";
    if (text_ends_with(part, ".lance"))
        return "ends in .lance, which only a table's folder does";
    if (first && text_equal(part, layout_catalog_name))
        return "is the catalog's own folder";
    return NULL;
}

char *object_id_join(struct arena *arena, const struct object_id *id, const char *separator)
{
    char *text = arena_strdup(arena, "");
    for (size_t i = 0; i < id->count; i++)
        text = arena_printf(arena, "%s%s%s", text, i == 0 ? "" : separator, id->parts[i]);
    return text;
}

const char *object_id_under(struct arena *arena, const char *folder, const struct object_id *id)
{
    if (id->count == 0)
        return folder;
    return arena_printf(arena, "%s/%s", folder, object_id_join(arena, id, "/"));
}

struct object_id object_id_prefix(struct arena *arena, const struct object_id *id, size_t count)
{
    struct object_id prefix = {.parts = id->parts, .count = MIN(count, id->count), .text = "$"};
    if (prefix.count > 0)
        prefix.text = object_id_join(arena, &prefix, "$");
    return prefix;
}

enum status object_id_child(struct arena *arena, const struct object_id *parent, const char *name,
                            struct object_id *out, struct error *err)
{
    const char *flaw = flaw_of(name, parent->count == 0);
    if (flaw != NULL)
        return error_set(err, STATUS_INVALID, "the name \"%.200s\" %s", name, flaw);
    struct object_id child = {.count = parent->count + 1};
    child.parts = NEW_ARRAY(arena, const char *, child.count);
    for (size_t i = 0; i < parent->count; i++)
        child.parts[i] = parent->parts[i];
    child.parts[parent->count] = arena_strdup(arena, name);
    child.text = object_id_join(arena, &child, "$");
    if (child.count > parts_max || strlen(child.text) > id_bytes_max)
        return error_set(err, STATUS_INVALID, "an id has at most %d parts and %d bytes", parts_max,
                         id_bytes_max);
    *out = child;
    return STATUS_OK;
}

enum status object_id_parse(struct arena *arena, const char *text, const char *delimiter,
                            struct object_id *out, struct error *err)
{
    if (delimiter == NULL)
        delimiter = "$";
    if (*delimiter == '\0')
        return error_set(err, STATUS_INVALID, "the delimiter is empty");
    struct object_id id = {.text = "$"};
    for (const char *rest = text_equal(text, delimiter) ? NULL : text; rest != NULL;) {
        const char *end = strstr(rest, delimiter);
        const char *part = end == NULL ? rest : arena_strndup(arena, rest, (size_t)(end - rest));
        TRY(object_id_child(arena, &id, part, &id, err));
        rest = end == NULL ? NULL : end + strlen(delimiter);
    }
    *out = id;
    return STATUS_OK;
}
