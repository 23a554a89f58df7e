#include "server/cli/schema_folder.h"

#include "api/definition_json.h"
#include "api/policy_json.h"
#include "server/cli/json_file.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static const char schema_suffix[] = ".schema.json", policy_suffix[] = ".policy.json";

struct reading {
    struct arena *arena;
    const char *folder;
    schema_folder *entries;
};

const char *schema_folder_definition(struct arena *arena, const char *folder,
                                     const struct object_id *table)
{
    return arena_printf(arena, "%s%s", object_id_under(arena, folder, table), schema_suffix);
}

const char *schema_folder_policy(struct arena *arena, const char *folder,
                                 const struct object_id *id, bool is_table)
{
    return arena_printf(arena, "%s%s", object_id_under(arena, folder, id),
                        is_table ? policy_suffix : "/policy.json");
}

/* A link that leads nowhere counts, so that reading it reports the mistake. */
static bool exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static enum status read_policy(const struct reading *reading, struct folder_entry *entry,
                               struct error *err)
{
    bool is_table = entry->definition != NULL;
    const char *path = schema_folder_policy(reading->arena, reading->folder, &entry->id, is_table);
    json_t *document = NULL;
    if (!exists(path))
        return STATUS_OK;
    TRY(json_file_read(reading->arena, path, &document, err));
    struct json_reader reader;
    struct json_at root = json_root(&reader, reading->arena, document, err);
    policy_from_json(&root, POLICY_REPLY_KEYS, (struct rule_source){entry->id.text, is_table});
    if (json_status(&root) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", path);
    entry->policy = json_give(reading->arena, policy_json_rules(document));
    return STATUS_OK;
}

static const char *without(struct arena *arena, const char *name, const char *suffix)
{
    return text_ends_with(name, suffix) ? arena_strndup(arena, name, strlen(name) - strlen(suffix))
                                        : NULL;
}

static enum status read_table(const struct reading *reading, const char *path,
                              const struct object_id *parent, const char *name, struct error *err)
{
    struct folder_entry entry = {0};
    if (object_id_child(reading->arena, parent, name, &entry.id, err) != STATUS_OK)
        return error_wrap(err, err->status, "%s", path);
    TRY(json_file_read(reading->arena, path, &entry.definition, err));
    struct arena *scratch = arena_new();
    struct definition checked;
    enum status status = definition_from_json(scratch, entry.definition, &checked, err);
    arena_free(scratch);
    if (status != STATUS_OK)
        return error_wrap(err, status, "%s", path);
    TRY(read_policy(reading, &entry, err));
    LIST_PUSH(reading->arena, reading->entries, entry);
    return STATUS_OK;
}

/* Other files may lie about, but JSON that would be passed over is likely misnamed. */
static enum status read_file(const struct reading *reading, const char *path,
                             const struct object_id *parent, const char *name, struct error *err)
{
    const char *stem = without(reading->arena, name, schema_suffix);
    if (stem != NULL)
        return read_table(reading, path, parent, stem, err);
    stem = without(reading->arena, path, policy_suffix);
    if (stem != NULL && !exists(arena_printf(reading->arena, "%s%s", stem, schema_suffix)))
        return error_set(err, STATUS_INVALID, "%s: there is no %s%s", path, stem, schema_suffix);
    const char *dot = strrchr(name, '.');
    bool is_json =
        (dot != NULL && strcasecmp(dot, ".json") == 0) || text_ends_with(name, ".json.txt");
    if (stem == NULL && is_json && !text_equal(name, "policy.json"))
        return error_set(err, STATUS_INVALID, "%s: expected policy.json, TABLE%s or TABLE%s", path,
                         schema_suffix, policy_suffix);
    return STATUS_OK;
}

static enum status list_folder(struct arena *arena, const char *folder, text_list *names,
                               struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return error_set(err, STATUS_INVALID, "cannot read %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            LIST_PUSH(arena, names, arena_strdup(arena, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return STATUS_OK;
}

static enum status read_namespace(const struct reading *reading, const struct object_id *id,
                                  struct error *err)
{
    struct arena *arena = reading->arena;
    const char *folder = object_id_under(arena, reading->folder, id);
    text_list names = {0};
    struct folder_entry entry = {.id = *id};
    TRY(list_folder(arena, folder, &names, err));
    TRY(read_policy(reading, &entry, err));
    LIST_PUSH(arena, reading->entries, entry);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, names.items[i]);
        struct stat info;
        struct object_id child;
        if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
            TRY(read_file(reading, path, id, names.items[i], err));
        else if (object_id_child(arena, id, names.items[i], &child, err) != STATUS_OK)
            return error_wrap(err, err->status, "%s", path);
        else
            TRY(read_namespace(reading, &child, err));
    }
    return STATUS_OK;
}

enum status schema_folder_read(struct arena *arena, const char *folder, schema_folder *out,
                               struct error *err)
{
    *out = (schema_folder){0};
    return read_namespace(&(struct reading){arena, folder, out}, &(struct object_id){.text = "$"},
                          err);
}
