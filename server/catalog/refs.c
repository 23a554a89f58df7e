#include "server/catalog/refs.h"

#include "server/base/system.h"
#include "server/catalog/document.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ref_name_bytes_max = 240, ref_file_bytes_max = 16 << 20 };

static const struct {
    const char *noun, *folder, *branch_key, *version_key;
    enum status missing, exists;
} kinds[] = {
    [REF_TAG] = {"tag", "tags", "branch", "version", STATUS_TAG_NOT_FOUND, STATUS_TAG_EXISTS},
    [REF_BRANCH] = {"branch", "branches", "parentBranch", "parentVersion", STATUS_BRANCH_NOT_FOUND,
                    STATUS_BRANCH_EXISTS},
};

static const char *flaw_of(enum ref_kind kind, const char *name)
{
    if (*name == '\0' || strlen(name) > ref_name_bytes_max)
        return "must have 1 to 240 bytes";
    for (const unsigned char *at = (const unsigned char *)name; *at != '\0'; at++) {
        if (*at < 0x80 && !isalnum(*at) && strchr(kind == REF_TAG ? ".-_" : ".-_/", *at) == NULL)
            return kind == REF_TAG ? "may hold only letters, digits and .-_"
                                   : "may hold only letters, digits and .-_/";
    }
    if (strstr(name, "..") != NULL || text_ends_with(name, ".lock"))
        return "cannot hold \"..\" or end in \".lock\"";
    if (kind == REF_TAG)
        return *name == '.' || text_ends_with(name, ".") ? "cannot start or end with a dot" : NULL;
    if (text_equal(name, "main"))
        return "is reserved for the table itself";
    for (const char *part = name;; part += strcspn(part, "/") + 1) {
        size_t length = strcspn(part, "/");
        if (length == 0 || (length == 1 && *part == '.'))
            return "has an empty part";
        if (part[length] == '\0')
            return NULL;
    }
}

static enum status check_name(enum ref_kind kind, const char *name, struct error *err)
{
    const char *flaw = flaw_of(kind, name);
    if (flaw == NULL)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "the %s name \"%.240s\" %s", kinds[kind].noun, name,
                     flaw);
}

enum status refs_check_branch_name(const char *name, struct error *err)
{
    return check_name(REF_BRANCH, name, err);
}

const char *refs_branch_location(struct arena *arena, const char *table, const char *branch)
{
    return branch == NULL ? table : arena_printf(arena, "%s/tree/%s", table, branch);
}

static const char *folder_of(struct arena *arena, const char *table, enum ref_kind kind)
{
    return arena_printf(arena, "%s/_refs/%s", table, kinds[kind].folder);
}

/* Lance percent-encodes slashes and all that is not ASCII. */
static const char *location_of(struct arena *arena, const char *table, enum ref_kind kind,
                               const char *name)
{
    char *escaped = arena_alloc(arena, strlen(name) + 1, 3), *end = escaped;
    for (const unsigned char *at = (const unsigned char *)name; *at != '\0'; at++) {
        if (*at == '/' || *at >= 0x80)
            end += snprintf(end, 4, "%%%02X", *at);
        else
            *end++ = (char)*at;
    }
    return arena_printf(arena, "%s/%s.json", folder_of(arena, table, kind), escaped);
}

/* NULL for a file that is no reference. */
static const char *name_of(struct arena *arena, const char *file)
{
    if (!text_ends_with(file, ".json"))
        return NULL;
    char *name = arena_strndup(arena, file, strlen(file) - strlen(".json")), *end = name;
    for (const char *at = name; *at != '\0'; at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *end++ = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *end++ = *at;
        }
    }
    *end = '\0';
    return name;
}

static struct store_call reading(const char *location)
{
    return (struct store_call){
        .verb = STORE_GET, .location = location, .bytes_max = ref_file_bytes_max};
}

static enum status decode(struct arena *arena, enum ref_kind kind, const char *name,
                          const struct store_call *get, struct ref *out, struct error *err)
{
    if (get->status == STATUS_NOT_FOUND)
        return error_set(err, kinds[kind].missing, "there is no %s \"%s\"", kinds[kind].noun, name);
    TRY(store_call_status(get, err));
    *out = (struct ref){.name = name};
    enum status status = json_parse(arena, get->content, &out->file, err);
    if (status == STATUS_OK) {
        struct json_reader reader;
        struct json_at root = json_root(&reader, arena, out->file, err);
        out->branch = json_read_text(json_member(&root, kinds[kind].branch_key));
        out->version = json_read_u64(json_need(&root, kinds[kind].version_key), UINT64_MAX);
        out->manifest_size = json_read_u64(json_member(&root, "manifestSize"), UINT64_MAX);
        status = json_status(&root);
    }
    if (out->branch != NULL && text_equal(out->branch, "main"))
        out->branch = NULL;
    if (status == STATUS_OK && out->branch != NULL)
        status = refs_check_branch_name(out->branch, err);
    return status == STATUS_OK ? status : error_wrap(err, STATUS_DAMAGED, "%s", get->location);
}

enum status refs_get(struct store *store, struct arena *arena, const char *table,
                     enum ref_kind kind, const char *name, struct ref *out, struct error *err)
{
    TRY(check_name(kind, name, err));
    struct store_call get = reading(location_of(arena, table, kind, name));
    store_run(store, arena, &get, 1);
    return decode(arena, kind, name, &get, out, err);
}

enum status refs_resolve_tag(struct store *store, struct arena *arena, const char *table,
                             const char *tag, const char **branch, uint64_t *version,
                             struct error *err)
{
    struct ref ref = {0};
    TRY(refs_get(store, arena, table, REF_TAG, tag, &ref, err));
    *branch = ref.branch;
    *version = ref.version;
    return STATUS_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

enum status refs_list(struct store *store, struct arena *arena, const char *table,
                      enum ref_kind kind, const char *after, size_t limit, ref_list *out,
                      struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = folder_of(arena, table, kind)};
    TRY(store_do(store, arena, &list, err));
    text_list names = {0};
    for (size_t i = 0; i < list.entries.count; i++) {
        const char *name = name_of(arena, list.entries.items[i].name);
        if (name != NULL && (after == NULL || strcmp(name, after) > 0))
            LIST_PUSH(arena, &names, name);
    }
    *out = (ref_list){0};
    if (names.count == 0)
        return STATUS_OK;
    qsort(names.items, names.count, sizeof(*names.items), compare_names);

    /* A reference may go between the listing and the reading. */
    for (size_t at = 0; at < names.count && (limit == 0 || out->count < limit);) {
        size_t count = limit == 0 ? names.count : MIN(limit - out->count, names.count - at);
        struct store_call *gets = NEW_ARRAY(arena, struct store_call, count);
        for (size_t i = 0; i < count; i++)
            gets[i] = reading(location_of(arena, table, kind, names.items[at + i]));
        store_run(store, arena, gets, count);
        for (size_t i = 0; i < count; i++, at++) {
            if (gets[i].status == STATUS_NOT_FOUND)
                continue;
            struct ref ref = {0};
            TRY(decode(arena, kind, names.items[at], &gets[i], &ref, err));
            LIST_PUSH(arena, out, ref);
        }
    }
    return STATUS_OK;
}

/* Takes the caller's reference to `file`. */
static enum status write_file(struct store *store, struct arena *arena, const char *table,
                              enum ref_kind kind, const struct ref *ref, json_t *file,
                              enum store_verb verb, struct error *err)
{
    json_object_set_new(file, kinds[kind].branch_key, json_text(ref->branch));
    json_object_set_new(file, kinds[kind].version_key, json_u64(ref->version));
    json_object_set_new(file, "manifestSize", json_u64(ref->manifest_size));
    struct bytes content = json_render(arena, file);
    TRY(check_name(kind, ref->name, err));
    struct store_call call = {.verb = verb,
                              .location = location_of(arena, table, kind, ref->name),
                              .parts = &content,
                              .part_count = 1};
    enum status status = store_do(store, arena, &call, err);
    if (status == STATUS_EXISTS)
        return error_set(err, kinds[kind].exists, "the %s \"%s\" already exists", kinds[kind].noun,
                         ref->name);
    return status;
}

enum status refs_write_tag(struct store *store, struct arena *arena, const char *table,
                           const struct ref *tag, bool replace, struct error *err)
{
    for (const char *at = tag->name; !replace && *at != '\0'; at++) {
        if ((unsigned char)*at >= 0x80)
            return error_set(
                err, STATUS_INVALID,
                "Lance cannot list a table's tags once one of their names is not ASCII");
    }
    struct ref old = {0};
    if (replace)
        TRY(refs_get(store, arena, table, REF_TAG, tag->name, &old, err));
    int64_t now = system_now_ns();
    json_t *file = replace ? json_incref(old.file)
                           : json_pack("{s:o, s:{}}", "createdAt", json_time(now), "metadata");
    json_object_set_new(file, "updatedAt", json_time(now));
    return write_file(store, arena, table, REF_TAG, tag, file, replace ? STORE_PUT : STORE_CREATE,
                      err);
}

enum status refs_write_branch(struct store *store, struct arena *arena, const char *table,
                              const struct ref *branch, struct error *err)
{
    struct ref parent = {0};
    if (branch->branch != NULL)
        TRY(refs_get(store, arena, table, REF_BRANCH, branch->branch, &parent, err));
    /* Lance's cleanup follows this line of descent to the versions that branches still need. */
    json_t *descent = json_array();
    json_array_extend(
        descent, json_object_get(json_object_get(parent.file, "identifier"), "version_mapping"));
    json_array_append_new(descent,
                          json_pack("[o, s]", json_u64(branch->version), document_token(arena)));
    json_t *file = json_pack("{s:{s:o}, s:I, s:{}}", "identifier", "version_mapping", descent,
                             "createAt", (json_int_t)(system_now_ns() / NS_PER_SECOND), "metadata");
    return write_file(store, arena, table, REF_BRANCH, branch, file, STORE_CREATE, err);
}

enum status refs_delete(struct store *store, struct arena *arena, const char *table,
                        enum ref_kind kind, const char *name, struct error *err)
{
    TRY(check_name(kind, name, err));
    struct store_call call = {.verb = STORE_DELETE,
                              .location = location_of(arena, table, kind, name)};
    return store_do(store, arena, &call, err);
}

enum status refs_check_unused(struct store *store, struct arena *arena, const char *table,
                              const char *branch, const u64_list *versions, struct error *err)
{
    for (enum ref_kind kind = REF_TAG; kind <= REF_BRANCH; kind++) {
        ref_list refs;
        TRY(refs_list(store, arena, table, kind, NULL, 0, &refs, err));
        for (size_t i = 0; i < refs.count; i++) {
            const struct ref *ref = &refs.items[i];
            if (text_equal(ref->branch == NULL ? "" : ref->branch, branch == NULL ? "" : branch) &&
                (versions == NULL || bsearch(&ref->version, versions->items, versions->count,
                                             sizeof(uint64_t), compare_u64) != NULL))
                return error_set(err, STATUS_INVALID,
                                 "the %s \"%s\" needs version %" PRIu64 "; delete it first",
                                 kinds[kind].noun, ref->name, ref->version);
        }
    }
    return STATUS_OK;
}
