#include "server/catalog/document.h"

#include "server/base/system.h"

#include <inttypes.h>

enum { CATALOG_FORMAT = 1, attempts_max = 24, pause_ms_max = 200 };

char *document_token(struct arena *arena)
{
    uint8_t random[16];
    system_random(random, sizeof(random));
    return bytes_hex(arena, (struct bytes){random, sizeof(random)});
}

struct json_at document_open(struct json_reader *reader, struct arena *arena,
                             const struct record *record, struct error *err)
{
    json_t *value = NULL;
    if (record->generation == 0)
        return json_root(reader, arena, NULL, err);
    enum status parsed = json_parse(arena, record->content, &value, err);
    struct json_at root = json_root(reader, arena, value, err);
    reader->status = parsed;
    uint64_t format = json_read_u64(json_need(&root, "format"), UINT64_MAX);
    if (format > CATALOG_FORMAT)
        reader->status = error_set(err, STATUS_UNSUPPORTED_FEATURE,
                                   "it has catalog format %" PRIu64
                                   ", and this release reads up to %d; upgrade the daemon",
                                   format, CATALOG_FORMAT);
    return root;
}

enum status document_close(const struct json_at *root, const char *folder)
{
    enum status status = json_status(root);
    if (status == STATUS_OK)
        return STATUS_OK;
    return error_wrap(root->reader->err,
                      status == STATUS_UNSUPPORTED_FEATURE ? status : STATUS_DAMAGED,
                      "the catalog record %s", folder);
}

struct bytes document_render(struct arena *arena, const char *token, json_t *body)
{
    json_object_set_new(body, "format", json_integer(CATALOG_FORMAT));
    json_object_set_new(body, "token", json_text(token != NULL ? token : document_token(arena)));
    return json_render(arena, body);
}

enum status document_write(struct store *store, struct arena *arena, const char *folder,
                           uint64_t previous, const char *token, json_t *body, struct error *err)
{
    return record_write(store, folder, previous, document_render(arena, token, body), err);
}

bool document_retry(enum status status, unsigned attempt)
{
    if (status != STATUS_CONFLICT || attempt + 1 >= attempts_max)
        return false;
    unsigned random;
    system_random(&random, sizeof(random));
    system_sleep_ms(random % MIN(4U << attempt, (unsigned)pause_ms_max));
    return true;
}
