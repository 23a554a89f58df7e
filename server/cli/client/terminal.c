#include "server/cli/client/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { column_gap = 2, columns_max = 8 };

static bool is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Reads one character of valid UTF-8. */
static uint32_t take_character(const char **at)
{
    uint32_t character = (uint8_t) * (*at)++;
    if (character >= 0x80)
        character &= 0x3fU >> (character >= 0xf0 ? 3 : character >= 0xe0 ? 2 : 1);
    while (is_continuation(**at))
        character = character << 6 | ((uint8_t) * (*at)++ & 0x3f);
    return character;
}

static bool acts_on_display(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

const char *terminal_text(struct arena *arena, const char *text)
{
    const char *at = bytes_to_text(arena, bytes_of_text(text));
    enum { escape_bytes = sizeof("\\u001b") };
    char *shown = arena_alloc(arena, strlen(at) + 1, escape_bytes), *end = shown;
    while (*at != '\0') {
        const char *start = at;
        uint32_t character = take_character(&at);
        if (acts_on_display(character))
            end += snprintf(end, escape_bytes, "\\u%04x", (uint16_t)character);
        else
            end = mempcpy(end, start, (size_t)(at - start));
    }
    return shown;
}

void terminal_line(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    puts(terminal_text(arena, arena_vprintf(arena, format, arguments)));
    va_end(arguments);
}

void terminal_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    putchar('\n');
}

static const char *value_text(struct arena *arena, const json_t *value)
{
    if (json_is_string(value))
        return json_string_value(value);
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    arena_defer(arena, free, text);
    return text;
}

const char *terminal_member(struct arena *arena, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = "";
    if (value != NULL && !json_is_null(value) && !json_is_array(value))
        text = value_text(arena, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        text = arena_printf(arena, "%s%s%s", text, i == 0 ? "" : ", ",
                            value_text(arena, json_array_get(value, i)));
    return *text == '\0' ? "-" : text;
}

const char *terminal_time(struct arena *arena, const json_t *object, const char *key)
{
    const char *time = terminal_member(arena, object, key);
    return strlen(time) > 19 ? arena_printf(arena, "%.19sZ", time) : time;
}

void grid_row(struct grid *grid, ...)
{
    text_list row = {0};
    va_list arguments;
    va_start(arguments, grid);
    for (const char *cell; row.count < columns_max && (cell = va_arg(arguments, const char *));)
        LIST_PUSH(grid->arena, &row, terminal_text(grid->arena, cell));
    va_end(arguments);
    while (row.count > 0 && *row.items[row.count - 1] == '\0')
        row.count--;
    LIST_PUSH(grid->arena, &grid->rows, row);
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++)
        width += !is_continuation(*text);
    return width;
}

void grid_print(const struct grid *grid)
{
    int widths[columns_max] = {0};
    for (size_t i = 0; i < grid->rows.count; i++) {
        const text_list *row = &grid->rows.items[i];
        for (size_t column = 0; column + 1 < row->count; column++)
            widths[column] = MAX(widths[column], width_of(row->items[column]));
    }
    for (size_t i = 0; i < grid->rows.count; i++) {
        const text_list *row = &grid->rows.items[i];
        for (size_t column = 0; column < row->count; column++) {
            const char *cell = row->items[column];
            int padding =
                column + 1 < row->count ? widths[column] + column_gap - width_of(cell) : 0;
            printf("%s%*s", cell, padding, "");
        }
        putchar('\n');
    }
}
