/* Turns a JWT from one of the trusted issuers into a caller with grants. Any thread; no call waits
 * for the network. */
#pragma once

#include "server/access/issuer.h"
#include "server/access/tokens.h"

struct oidc;

struct oidc_settings {
    text_list issuers, audiences;
    const char *client_id; /* the console's; NULL for the first audience */
    const char *groups_claim;
    const char *ca_file; /* or NULL */
};

/* Borrows the settings, which name at least one issuer and one audience. */
MUST_USE enum status oidc_open(const struct oidc_settings *settings, struct oidc **out,
                               struct error *err);
/* Accepts NULL. */
void oidc_close(struct oidc *oidc);
/* With several issuers, refuses a rule that does not say whose subject or group it means. */
MUST_USE enum status oidc_check_rules(const struct oidc *oidc, const token_list *rules,
                                      struct error *err);

/* The caller, in `arena`, if this very JWT has been verified and is still good; else NULL. Quick
 * enough for the event loop. The caller's grants are borrowed from `rules`. */
const struct token *oidc_recall(struct oidc *oidc, struct arena *arena, const char *text,
                                const token_list *rules);
/* Verifies the JWT. If only newer keys could still make it pass, sets `*stale` to their issuer, and
 * otherwise to NULL. */
MUST_USE enum status oidc_verify(struct oidc *oidc, struct arena *arena, const char *text,
                                 const token_list *rules, const struct token **out,
                                 struct issuer **stale, struct error *err);

/* How the console signs in, at the first issuer that serves browsers. */
struct oidc_sign_in {
    const char *issuer, *client_id;
    struct sign_in at;
};

/* False if there is no such issuer, as for a NULL `oidc`. */
bool oidc_sign_in(struct oidc *oidc, struct arena *arena, struct oidc_sign_in *out);
