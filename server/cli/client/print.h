/* Parts of the daemon's replies that several subcommands print. */
#pragma once

#include "server/cli/client/terminal.h"

/* One item of `schema_changes`, such as `~ price: retyped (float -> double)`. */
const char *describe_change(struct arena *arena, const json_t *change);
/* A line for each of the `schema_changes` and `other_changes` of a body, which may be NULL. */
text_list list_changes(struct arena *arena, const json_t *body);
/* The `violations` or else the `error` of a reply or an event, and its `warnings`. */
text_list list_causes(struct arena *arena, const json_t *body);
/* Prints the body's changes, and then its causes. */
void print_changes(struct arena *arena, const json_t *body, const char *indent);
