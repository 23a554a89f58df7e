#include "server/cli/ephemeral.h"

#include "api/commit_json.h"
#include "core/format/features.h"
#include "server/cli/json_file.h"
#include "server/commit/queue.h"
#include "server/policy/policies.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { open_folders_max = 16 };

static const char schema_suffix[] = ".schema.json", policy_suffix[] = ".policy.json";

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_directory(void *directory)
{
    nftw(directory, remove_entry, open_folders_max, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

enum status ephemeral_make(struct arena *arena, const char **directory, struct error *err)
{
    const char *parent = getenv("TMPDIR");
    parent = parent == NULL || *parent == '\0' ? "/tmp" : parent;
    char *path = arena_printf(arena, "%s/lance-commitd-XXXXXX", parent);
    if (mkdtemp(path) == NULL)
        return error_set(err, STATUS_INVALID, "cannot make a directory in %s: %s", parent,
                         strerror(errno));
    arena_defer(arena, remove_directory, path);
    *directory = path;
    return STATUS_OK;
}

struct loader {
    const struct service *service;
    struct arena *arena;
};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A missing file is no policy. `entry` is NULL for a namespace. */
static enum status load_policy(const struct loader *loader, const char *path,
                               const struct object_id *id, const struct table_entry *entry,
                               struct error *err)
{
    json_t *document = NULL;
    if (!exists(path))
        return STATUS_OK;
    TRY(json_file_read(loader->arena, path, &document, err));
    json_object_del(document, "version"); /* of the warehouse that it was exported from */
    if (policies_replace(loader->service->store, loader->arena, id, entry, document, "", err) !=
        STATUS_OK)
        return error_wrap(err, err->status, "%s", path);
    return STATUS_OK;
}

static void note_answer(struct commit_job *job)
{
    sem_post(job->context);
}

static enum status create_table(const struct loader *loader, const struct object_id *id,
                                json_t *document, struct error *err)
{
    json_t *body = json_object_get(document, "schema") != NULL
                       ? document
                       : json_give(loader->arena, json_pack("{s:O}", "schema", document));
    json_object_set_new(body, "operation", json_string("create"));
    struct commit_job job = {.arena = loader->arena, .id = *id};
    TRY(commit_from_json(loader->arena, body, &job.request, err));
    job.request.features = FEATURES_ALL;
    job.request.may_alter = true;
    /* This is the main thread, before any request is served. */
    sem_t answered;
    sem_init(&answered, 0, 0);
    job.done = note_answer;
    job.context = &answered;
    queue_submit(loader->service->queues, &job);
    while (sem_wait(&answered) != 0) {
    }
    sem_destroy(&answered);
    return job.error.status == STATUS_OK ? STATUS_OK : error_copy(err, &job.error);
}

/* `stem` is the files' path without their suffixes. The policy comes first, to judge the schema. */
static enum status load_table(const struct loader *loader, const char *stem,
                              const struct object_id *parent, struct error *err)
{
    struct arena *arena = loader->arena;
    const char *path = arena_printf(arena, "%s%s", stem, schema_suffix);
    struct object_id id;
    struct table_entry entry;
    json_t *document = NULL;
    if (object_id_child(arena, parent, strrchr(stem, '/') + 1, &id, err) != STATUS_OK)
        return error_wrap(err, err->status, "%s", path);
    TRY(catalog_resolve(loader->service->store, arena, &id, &entry, NULL, err));
    TRY(load_policy(loader, arena_printf(arena, "%s%s", stem, policy_suffix), &id, &entry, err));
    TRY(json_file_read(arena, path, &document, err));
    if (create_table(loader, &id, document, err) != STATUS_OK)
        return error_wrap(err, err->status, "%s", path);
    return STATUS_OK;
}

static const char *without(struct arena *arena, const char *path, const char *suffix)
{
    return text_ends_with(path, suffix) ? arena_strndup(arena, path, strlen(path) - strlen(suffix))
                                        : NULL;
}

/* Other files may lie about, but JSON that would be passed over is likely misnamed. */
static enum status load_file(const struct loader *loader, const char *path,
                             const struct object_id *parent, struct error *err)
{
    const char *stem = without(loader->arena, path, schema_suffix);
    if (stem != NULL)
        return load_table(loader, stem, parent, err);
    stem = without(loader->arena, path, policy_suffix);
    if (stem != NULL && !exists(arena_printf(loader->arena, "%s%s", stem, schema_suffix)))
        return error_set(err, STATUS_INVALID, "%s: there is no %s%s", path, stem, schema_suffix);
    if (stem == NULL && text_ends_with(path, ".json") && !text_ends_with(path, "/policy.json"))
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

static enum status load_namespace(const struct loader *loader, const char *folder,
                                  const struct object_id *id, struct error *err)
{
    struct arena *arena = loader->arena;
    text_list names = {0};
    TRY(list_folder(arena, folder, &names, err));
    TRY(load_policy(loader, arena_printf(arena, "%s/policy.json", folder), id, NULL, err));
    for (size_t i = 0; i < names.count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, names.items[i]);
        struct stat info;
        struct object_id child;
        if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
            TRY(load_file(loader, path, id, err));
        else if (object_id_child(arena, id, names.items[i], &child, err) != STATUS_OK)
            return error_wrap(err, err->status, "%s", path);
        else
            TRY(load_namespace(loader, path, &child, err));
    }
    return STATUS_OK;
}

enum status ephemeral_load(const struct service *service, const char *folder, struct error *err)
{
    struct loader loader = {service, arena_new()};
    enum status status = load_namespace(&loader, folder, &(struct object_id){.text = "$"}, err);
    arena_free(loader.arena);
    return status;
}
