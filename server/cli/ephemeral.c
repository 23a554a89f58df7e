#include "server/cli/ephemeral.h"

#include "api/definition_json.h"
#include "core/format/features.h"
#include "server/catalog/namespaces.h"
#include "server/cli/schema_folder.h"
#include "server/commit/queue.h"
#include "server/policy/policies.h"

#include <errno.h>
#include <ftw.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { open_folders_max = 16 };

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

static void note_answer(struct commit_job *job)
{
    sem_post(job->context);
}

static enum status create_table(const struct service *service, struct arena *arena,
                                const struct folder_entry *entry, struct error *err)
{
    struct definition definition;
    TRY(definition_from_json(arena, entry->definition, &definition, err));
    struct commit_job job = {.arena = arena, .id = entry->id, .request = definition.create};
    job.request.features = FEATURES_ALL;
    job.request.may_alter = true;
    /* This is the main thread, before any request is served. */
    sem_t answered;
    sem_init(&answered, 0, 0);
    job.done = note_answer;
    job.context = &answered;
    queue_submit(service->queues, &job);
    while (sem_wait(&answered) != 0) {
    }
    sem_destroy(&answered);
    return job.error.status == STATUS_OK ? STATUS_OK : error_copy(err, &job.error);
}

/* A table's policy comes first, to judge its schema. */
static enum status load_entry(const struct service *service, struct arena *arena,
                              const char *folder, const struct folder_entry *entry,
                              struct error *err)
{
    bool is_table = entry->definition != NULL;
    struct table_entry table;
    if (is_table)
        TRY(catalog_resolve(service->store, arena, &entry->id, &table, NULL, err));
    else if (entry->id.count > 0)
        TRY(namespace_write(service->store, arena, &entry->id,
                            &(struct namespace_state){.exists = true}, err));
    struct policy_change change = {.document = entry->policy, .caller = ""};
    if (entry->policy != NULL &&
        policies_change(service->store, arena, &entry->id, is_table ? &table : NULL, &change,
                        err) != STATUS_OK)
        return error_wrap(err, err->status, "%s",
                          schema_folder_policy(arena, folder, &entry->id, is_table));
    if (is_table && create_table(service, arena, entry, err) != STATUS_OK)
        return error_wrap(err, err->status, "%s",
                          schema_folder_definition(arena, folder, &entry->id));
    return STATUS_OK;
}

enum status ephemeral_load(const struct service *service, const char *folder, struct error *err)
{
    struct arena *arena = arena_new();
    schema_folder entries;
    enum status status = schema_folder_read(arena, folder, &entries, err);
    for (size_t i = 0; status == STATUS_OK && i < entries.count; i++)
        status = load_entry(service, arena, folder, &entries.items[i], err);
    arena_free(arena);
    return status;
}
