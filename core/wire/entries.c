#include "core/wire/entries.h"

#include "core/base/map.h"

#include <strings.h>

const Pb__Entry *entries_find(struct entries entries, const char *key)
{
    for (size_t i = entries.count; i > 0; i--) {
        if (text_equal(entries.items[i - 1]->key, key))
            return entries.items[i - 1];
    }
    return NULL;
}

struct bytes entries_value(struct entries entries, const char *key)
{
    const Pb__Entry *entry = entries_find(entries, key);
    return entry == NULL ? (struct bytes){0} : wire_bytes(entry->value);
}

bool entries_true(struct entries entries, const char *key)
{
    static const char *const spellings[] = {"true", "1", "on", "yes", "y"};
    struct bytes value = entries_value(entries, key);
    for (size_t i = 0; value.len > 0 && i < ARRAY_LEN(spellings); i++) {
        if (value.len == bytes_of_text(spellings[i]).len &&
            strncasecmp((const char *)value.data, spellings[i], value.len) == 0)
            return true;
    }
    return false;
}

struct entries entries_without(struct arena *arena, struct entries entries, const char *key)
{
    /* One spare slot, which entries_with fills. */
    struct entries kept = {NEW_ARRAY(arena, Pb__Entry *, entries.count + 1), 0};
    for (size_t i = 0; i < entries.count; i++) {
        if (!text_equal(entries.items[i]->key, key))
            kept.items[kept.count++] = entries.items[i];
    }
    return kept;
}

struct entries entries_with(struct arena *arena, struct entries entries, const char *key,
                            struct bytes value)
{
    Pb__Entry *entry = wire_new(arena, &pb__entry__descriptor);
    entry->key = (char *)key;
    entry->value = wire_data(value);
    entries = entries_without(arena, entries, key);
    entries.items[entries.count++] = entry;
    return entries;
}

static bool same_in_order(struct entries a, struct entries b)
{
    for (size_t i = 0; a.items != b.items && a.count == b.count && i < a.count; i++) {
        if (!text_equal(a.items[i]->key, b.items[i]->key) ||
            !bytes_equal(wire_bytes(a.items[i]->value), wire_bytes(b.items[i]->value)))
            return false;
    }
    return a.count == b.count;
}

static bool entries_within(struct arena *arena, struct entries a, struct entries b)
{
    struct map in_b = {0}, seen = {0};
    for (size_t i = 0; i < b.count; i++)
        map_put(arena, &in_b, bytes_of_text(b.items[i]->key), b.items[i]);
    for (size_t i = a.count; i > 0; i--) {
        struct bytes key = bytes_of_text(a.items[i - 1]->key);
        const Pb__Entry *other = map_get(&in_b, key);
        if (map_get(&seen, key) == NULL &&
            (other == NULL ||
             !bytes_equal(wire_bytes(a.items[i - 1]->value), wire_bytes(other->value))))
            return false;
        map_put(arena, &seen, key, a.items[i - 1]);
    }
    return true;
}

bool entries_equal(struct entries a, struct entries b)
{
    if (same_in_order(a, b))
        return true;
    struct arena *scratch = arena_new();
    bool equal = entries_within(scratch, a, b) && entries_within(scratch, b, a);
    arena_free(scratch);
    return equal;
}
