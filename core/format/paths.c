#include "core/format/paths.h"

#include "core/format/deletion.h"

#include <inttypes.h>
#include <string.h>

enum { v2_digits = 20, segment_bytes_max = 255, path_bytes_max = 900 };

char *path_of_manifest(struct arena *arena, const char *table, enum manifest_naming naming,
                       uint64_t version)
{
    if (naming == NAMING_V1)
        return arena_printf(arena, "%s/_versions/%" PRIu64 ".manifest", table, version);
    return arena_printf(arena, "%s/_versions/%020" PRIu64 ".manifest", table, UINT64_MAX - version);
}

bool path_parse_manifest_name(const char *name, uint64_t *version, enum manifest_naming *naming)
{
    size_t digits = strcspn(name, ".");
    uint64_t number;
    if (!text_equal(name + digits, ".manifest") || !text_to_u64(name, digits, &number))
        return false;
    *naming = digits == v2_digits ? NAMING_V2 : NAMING_V1;
    *version = digits == v2_digits ? UINT64_MAX - number : number;
    return *version > 0 && *version <= INT64_MAX;
}

bool path_is_plain(const char *path)
{
    for (const char *at = path; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f || *at == '\\' || at - path >= path_bytes_max)
            return false;
    }
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length > segment_bytes_max || (length <= 2 && strspn(path, ".") == length))
            return false;
        if (path[length] == '\0')
            return true;
        path += length + 1;
    }
}

bool path_is_data_name(const char *name)
{
    for (const char *at = name; *at != '\0'; at++) {
        if ((unsigned char)*at > 0x7f)
            return false;
    }
    return strpbrk(name, "/%#?*~^|\"`<>[]{}") == NULL;
}

char *path_to_location(struct arena *arena, const char *uri)
{
    const char *local = text_after(uri, "file://");
    char *location = arena_strdup(arena, local == NULL ? uri : local);
    for (size_t length = strlen(location); length > 1 && location[length - 1] == '/'; length--)
        location[length - 1] = '\0';
    return location;
}

/* `base_id` is NULL for the table itself. */
static enum status locate(struct arena *arena, const char *table, const Pb__Manifest *header,
                          const uint32_t *base_id, const char *folder, const char *path,
                          const char **out, struct error *err)
{
    if (!path_is_plain(path))
        return error_set(err, STATUS_INVALID,
                         "\"%.300s\" is not a plain relative path; give the file's name under the "
                         "table's %s folder, without \"..\" or a leading \"/\"",
                         path, *folder == '\0' ? "own" : folder);
    for (size_t i = 0; base_id != NULL && i < header->n_base_paths; i++) {
        const Pb__BasePath *base = header->base_paths[i];
        if (base->id == *base_id) {
            table = path_to_location(arena, base->path);
            folder = base->is_dataset_root ? folder : "";
            base_id = NULL;
        }
    }
    if (base_id != NULL)
        return error_set(err, STATUS_INVALID,
                         "\"%.300s\" names base path %" PRIu32 ", which the table does not have",
                         path, *base_id);
    char *location = arena_reserve(arena, strlen(table) + strlen(folder) + strlen(path) + 2);
    stpcpy(stpcpy(stpcpy(stpcpy(location, table), "/"), folder), path);
    *out = location;
    return STATUS_OK;
}

#define BASE_OF(file) ((file)->base_case != 0 ? &(file)->base_id : NULL)

enum status path_of_data(struct arena *arena, const char *table, const Pb__Manifest *header,
                         const Pb__DataFile *file, const char **out, struct error *err)
{
    return locate(arena, table, header, BASE_OF(file), "data/", file->path, out, err);
}

enum status path_of_deletions(struct arena *arena, const char *table, const Pb__Manifest *header,
                              const Pb__Fragment *fragment, const char **out, struct error *err)
{
    const Pb__DeletionFile *file = fragment->deletion_file;
    if (file->file_type != DELETION_ARROW && file->file_type != DELETION_BITMAP)
        return error_set(err, STATUS_INVALID,
                         "fragment %" PRIu64 " has a deletion file of the unknown type %" PRId32,
                         fragment->id, file->file_type);
    const char *name = arena_printf(arena, "%" PRIu64 "-%" PRIu64 "-%" PRIu64 ".%s", fragment->id,
                                    file->read_version, file->id,
                                    file->file_type == DELETION_ARROW ? "arrow" : "bin");
    return locate(arena, table, header, BASE_OF(file), "_deletions/", name, out, err);
}

enum status path_of_index(struct arena *arena, const char *table, const Pb__Manifest *header,
                          const Pb__Index *index, const char **out, struct error *err)
{
    if (index->uuid == NULL || index->uuid->bytes.len != 16)
        return error_set(err, STATUS_INVALID, "index \"%s\" has no uuid of 16 bytes", index->name);
    return locate(arena, table, header, BASE_OF(index), "_indices/",
                  uuid_format(arena, index->uuid->bytes.data), out, err);
}

enum status path_of_assignment(struct arena *arena, const char *table, const Pb__Manifest *header,
                               const Pb__AssignmentFile *file, const char **out, struct error *err)
{
    return locate(arena, table, header, BASE_OF(file), "", file->path, out, err);
}
