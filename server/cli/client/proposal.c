#include "server/cli/client/proposal.h"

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
