/* Who holds a role on a table, by the token file that this daemon has loaded. */
#include "server/router/request.h"

static json_t *holder_to_json(const struct token *token)
{
    const char *kind = token->subject != NULL ? "subject"
                       : token->group != NULL ? "group"
                                              : "token";
    const char *name = token->subject != NULL ? token->subject
                       : token->group != NULL ? token->group
                                              : token->name;
    return json_pack("{s:s, s:o, s:s*, s:o, s:o*}", "kind", kind, "name", json_text(name), "issuer",
                     token->issuer, "grants", token_grants_json(token), "expires",
                     token_expiry_json(token));
}

static enum status handle_access(struct request *request, struct error *err)
{
    (void)err;
    const token_list *tokens = request_all_tokens(request);
    json_t *holders = json_array();
    for (size_t i = 0; tokens != NULL && i < tokens->count; i++) {
        struct token holder = token_for_table(request->arena, &tokens->items[i], &request->id);
        if (holder.grants.count > 0)
            json_array_append_new(holders, holder_to_json(&holder));
    }
    return reply_json(request, 200,
                      json_pack("{s:b, s:o}", "open", tokens == NULL, "holders", holders));
}

const struct route access_routes[] = {
    {"GET", "/v1/table/{id}/access", SCOPE_TABLE, ROLE_ADMIN, handle_access, .query = ""},
    {0},
};
