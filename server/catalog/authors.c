#include "server/catalog/authors.h"

#include "server/base/system.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

#include <inttypes.h>
#include <string.h>

enum { hash_bytes = 12, author_bytes_max = 64 << 10 };

/* Several manifests can compete for a version, so the name also says which one it is about. */
static const char *location_of(const struct authors *authors, struct arena *arena,
                               const struct manifest *manifest)
{
    uint8_t digest[32];
    system_sha256(bytes_of_text(arena_printf(arena, "%" PRId64 " %s", manifest_time_ns(manifest),
                                             manifest->header->transaction_file)),
                  digest);
    return arena_printf(arena, "%s/%" PRIu64 "-%s",
                        layout_authors(authors->store, arena, authors->uid, authors->branch),
                        manifest->version, bytes_hex(arena, (struct bytes){digest, hash_bytes}));
}

struct store_call authors_call(const struct authors *authors, struct arena *arena,
                               const struct manifest *manifest, const Pb__Member *author)
{
    struct bytes content = document_render(
        arena, "",
        json_pack("{s:o, s:o, s:o}", "caller", json_text(author->caller), "request_id",
                  json_text(author->request_id), "operation", json_text(author->operation)));
    /* It replaces, because a request that failed may be sent again. */
    return (struct store_call){.verb = STORE_PUT,
                               .location = location_of(authors, arena, manifest),
                               .parts = CLONE(arena, &content),
                               .part_count = 1};
}

/* A damaged record must not stop commits. That it is there still shows that the daemon was asked.
 */
static Pb__Member *decode(struct arena *arena, struct bytes content)
{
    struct json_reader reader;
    struct error ignored;
    struct json_at root = document_open(&reader, arena, &(struct record){1, content}, &ignored);
    Pb__Member *author = wire_new(arena, &pb__member__descriptor), read = *author;
    read.caller = json_read_text(json_need(&root, "caller"));
    read.request_id = json_read_text(json_need(&root, "request_id"));
    read.operation = json_read_text(json_need(&root, "operation"));
    if (json_status(&root) == STATUS_OK)
        *author = read;
    return author;
}

enum status authors_read(const struct authors *authors, struct arena *arena,
                         const struct manifest *const *manifests, size_t count, Pb__Member **out,
                         struct error *err)
{
    struct store_call *gets = NEW_ARRAY(arena, struct store_call, count), *get = gets;
    for (size_t i = 0; i < count; i++) {
        if (manifests[i] != NULL)
            *get++ = (struct store_call){.verb = STORE_GET,
                                         .location = location_of(authors, arena, manifests[i]),
                                         .bytes_max = author_bytes_max};
    }
    if (get > gets)
        store_run(authors->store, arena, gets, (size_t)(get - gets));
    for (size_t i = 0; i < count; i++) {
        out[i] = NULL;
        if (manifests[i] == NULL)
            continue;
        get = gets++;
        if (get->status == STATUS_OK || get->status == STATUS_TOO_LARGE)
            out[i] = decode(arena, get->content);
        else if (get->status != STATUS_NOT_FOUND)
            return store_call_status(get, err);
    }
    return STATUS_OK;
}

enum status authors_expire(struct store *store, struct arena *arena, const char *uid,
                           const struct horizon *horizon, struct error *err)
{
    text_list doomed = {0};
    for (size_t i = 0; i < horizon->branches.count; i++) {
        const struct branch_horizon *branch = &horizon->branches.items[i];
        struct store_call list = {.verb = STORE_LIST,
                                  .location = layout_authors(store, arena, uid, branch->branch)};
        TRY(store_do(store, arena, &list, err));
        for (size_t j = 0; j < list.entries.count; j++) {
            const char *name = list.entries.items[j].name;
            uint64_t version;
            if (text_to_u64(name, strcspn(name, "-"), &version) && horizon_expires(branch, version))
                LIST_PUSH(arena, &doomed, arena_printf(arena, "%s/%s", list.location, name));
        }
    }
    return records_delete(store, &doomed, err);
}
