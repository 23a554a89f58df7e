/* Parts of the daemon's replies that several subcommands print. */
#pragma once

#include "server/cli/client/terminal.h"

/* One item of `schema_changes`, such as `~ price: retyped (float -> double)`. */
const char *describe_change(struct arena *arena, const json_t *change);
/* The `violations` or else the `error` of a reply or an event, and its `warnings`. */
text_list list_causes(struct arena *arena, const json_t *body);
/* A line for each of the body's `schema_changes`, and for each of those causes. */
void print_changes(struct arena *arena, const json_t *body, const char *indent);
