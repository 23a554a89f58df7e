#include "server/cli/client/proposal.h"

#include "api/schema_json.h"
#include "core/format/footer.h"
#include "server/cli/client/terminal.h"
#include "server/cli/json_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status read_tail(struct arena *arena, int descriptor, uint64_t size, uint64_t wanted,
                             struct bytes *out, struct error *err)
{
    size_t length = MIN(size, wanted);
    uint8_t *tail = arena_reserve(arena, length);
    if (pread(descriptor, tail, length, (off_t)(size - length)) != (ssize_t)length)
        return error_set(err, STATUS_INVALID, "cannot read its end");
    *out = (struct bytes){tail, length};
    return STATUS_OK;
}

/* Leaves `*out` alone unless the file ends as a Lance file does. */
static enum status read_footer(struct arena *arena, int descriptor, const struct footer **out,
                               struct error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode))
        return STATUS_OK;
    struct map schemas = {0};
    struct bytes tail = {0};
    uint64_t size = (uint64_t)info.st_size, wanted = footer_tail_bytes;
    enum status status = STATUS_NEEDS_INPUTS;
    while (status == STATUS_NEEDS_INPUTS) {
        TRY(read_tail(arena, descriptor, size, wanted, &tail, err));
        if (tail.len < 4 || memcmp(tail.data + tail.len - 4, "LANC", 4) != 0)
            return STATUS_OK;
        status = footer_parse(arena, &schemas, tail, size, out, &wanted, err);
    }
    return status;
}

enum status proposal_read_definition(struct arena *arena, const char *path, json_t **document,
                                     struct definition *out, struct error *err)
{
    const struct footer *footer = NULL;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0) {
        enum status status = read_footer(arena, descriptor, &footer, err);
        close(descriptor);
        if (status != STATUS_OK)
            return error_wrap(err, status, "%s", path);
    }
    if (footer != NULL) {
        /* A file's field ids are its own, so its columns must bind by name. */
        *document = json_give(arena, schema_to_json(footer->schema, (struct entries){0}, NULL));
        schema_json_forget(*document, "id");
        json_object_del(*document, "metadata");
    } else {
        TRY(json_file_read(arena, path, document, err));
    }
    /* One of the daemon's replies, such as what `show --json` prints, stands for its schema. */
    if (json_object_get(*document, "version") != NULL &&
        json_is_object(json_object_get(*document, "schema")))
        *document = json_object_get(*document, "schema");
    if (definition_from_json(arena, *document, out, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", path);
    return STATUS_OK;
}

struct answer proposal_try_definition(struct remote *remote, const char *table, const char *branch,
                                      json_t *request)
{
    const char *path = remote_path(remote, "table", table, "definition?dry_run=true");
    return remote_call(remote, "PUT", remote_query(remote, path, "branch", branch),
                       json_incref(request));
}

int proposal_unanswered(struct remote *remote, const struct answer *answer)
{
    remote_fail(remote, answer);
    return EXIT_UNANSWERED;
}

bool proposal_read_id(struct remote *remote, const json_t *name, struct object_id *out)
{
    struct error err;
    if (object_id_parse(remote->arena, json_is_string(name) ? json_string_value(name) : "", NULL,
                        out, &err) == STATUS_OK)
        return true;
    cli_fail(EXIT_UNANSWERED, "in the daemon's list, %s",
             terminal_text(remote->arena, err.message));
    return false;
}

struct answer proposal_try_policy(struct remote *remote, const char *path, json_t *document)
{
    path = remote_query(remote, path, "dry_run", "true");
    struct answer first = remote_call(remote, "PUT", path, json_incref(document));
    for (struct answer page = first; json_object_get(page.body, "page_token") != NULL;) {
        const char *token = json_string_value(json_object_get(page.body, "page_token"));
        page = remote_call(remote, "PUT", remote_query(remote, path, "page_token", token),
                           json_incref(document));
        if (!answer_ok(&page))
            return page;
        json_array_extend(json_object_get(first.body, "tables"),
                          json_object_get(page.body, "tables"));
    }
    json_object_del(first.body, "page_token");
    return first;
}
