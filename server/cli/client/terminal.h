/* Printing what users wrote, so that it cannot act on a terminal or pose as another line. */
#pragma once

#include "api/json.h"

/* A copy with control and direction characters spelled out, as in \u001b. */
const char *terminal_text(struct arena *arena, const char *text);
/* Prints one line on standard output, through terminal_text. */
PRINTF_LIKE(2, 3) void terminal_line(struct arena *arena, const char *format, ...);
/* One line of ASCII on standard output. */
void terminal_json(const json_t *value);

/* A member as it should be read: text as it is, a list with commas, `-` if absent or empty. */
const char *terminal_member(struct arena *arena, const json_t *object, const char *key);
/* An RFC 3339 member, to the second. */
const char *terminal_time(struct arena *arena, const json_t *object, const char *key);

/* Text in aligned columns. All zeros but for `arena` is empty. */
struct grid {
    struct arena *arena;
    LIST(text_list) rows;
};

/* Takes cells up to a NULL. A row's last cell does not widen its column. */
__attribute__((sentinel)) void grid_row(struct grid *grid, ...);
void grid_print(const struct grid *grid);
