/* A folder of definitions and policies, as `serve --load`, `plan`, `apply` and `export` use it:
 *
 *   policy.json, team/policy.json   the policies of the root and of the namespace team
 *   team/events.schema.json         the definition of the table team$events
 *   team/events.policy.json         its policy
 *
 * Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "server/catalog/object_id.h"

struct folder_entry {
    struct object_id id;
    json_t *definition; /* NULL for a namespace */
    json_t *policy;     /* its rules alone; NULL if there is no file */
};

/* A namespace comes before all that is in it, so the root is first. */
typedef LIST(struct folder_entry) schema_folder;

/* Checks every file by itself. A mistake is named with its file. */
MUST_USE enum status schema_folder_read(struct arena *arena, const char *folder, schema_folder *out,
                                        struct error *err);
/* Where an entry's files are. */
const char *schema_folder_definition(struct arena *arena, const char *folder,
                                     const struct object_id *table);
const char *schema_folder_policy(struct arena *arena, const char *folder,
                                 const struct object_id *id, bool is_table);
