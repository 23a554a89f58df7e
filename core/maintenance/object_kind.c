#include "core/maintenance/object_kind.h"

#include <string.h>

const char *object_kind_name(enum object_kind kind)
{
    static const char *const names[] = {
        "staged_files",      "data_files",        "blob_files",
        "deletion_files",    "index_files",       "assignment_files",
        "transaction_files", "detached_versions", "other_files"};
    return names[kind];
}

static enum object_kind classify_in_versions(const char *name)
{
    if (strchr(name, '/') != NULL)
        return OBJECT_OTHER;
    if (strstr(name, ".manifest-") != NULL || text_after(name, ".tmp") != NULL)
        return OBJECT_STAGED;
    return *name == 'd' && text_ends_with(name, ".manifest") ? OBJECT_DETACHED : OBJECT_OTHER;
}

enum object_kind object_classify(struct arena *arena, const char *path, const char **owner)
{
    const char *name = strrchr(path, '/'), *in_versions = text_after(path, "_versions/");
    const char *in_indices = text_after(path, "_indices/"), *in_data = text_after(path, "data/");
    *owner = path;
    if (in_versions != NULL)
        return classify_in_versions(in_versions);
    if (in_indices != NULL && name > in_indices) {
        *owner = arena_strndup(arena, path, (size_t)(strchr(in_indices, '/') - path));
        return OBJECT_INDEX;
    }
    if (in_data != NULL && name > in_data && text_ends_with(path, ".blob")) {
        *owner = arena_printf(arena, "%.*s.lance", (int)(name - path), path);
        return OBJECT_BLOB;
    }
    if (in_data != NULL && text_ends_with(path, ".lance"))
        return OBJECT_DATA;
    if (in_data != NULL && text_after(name, "/.tmp") != NULL)
        return OBJECT_STAGED;
    if (text_after(path, "_deletions/") != NULL &&
        (text_ends_with(path, ".arrow") || text_ends_with(path, ".bin")))
        return OBJECT_DELETION;
    if (text_after(path, "_transactions/") != NULL && text_ends_with(path, ".txn"))
        return OBJECT_TRANSACTION;
    return text_after(path, "_field_assignments/") != NULL ? OBJECT_ASSIGNMENT : OBJECT_OTHER;
}
