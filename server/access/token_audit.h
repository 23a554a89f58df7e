/* Puts changes to the token file in the audit log. The file is edited with no daemon at hand, so a
 * daemon compares each reading of it with a record of what the log last saw. On the loop's thread.
 */
#pragma once

#include "server/access/tokens.h"
#include "server/service.h"

struct token_audit;

/* Compares the tokens of start-up, and waits for that. Borrows the service. */
struct token_audit *token_audit_start(const struct service *service, const token_list *tokens);
/* Compares them on a worker. Borrows nothing. */
void token_audit_reloaded(struct token_audit *audit, const token_list *tokens);
/* Call once the service's workers have ended. Accepts NULL. */
void token_audit_free(struct token_audit *audit);

/* Whether events with this action are about tokens. Any thread. */
bool token_audit_is_action(const char *action);
