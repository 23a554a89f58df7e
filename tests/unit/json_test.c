#include "api/json.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

static const char *any_text(struct arena *arena, uint64_t *seed)
{
    static const char *const pieces[] = {"a", "b",  "ab", "B",    " ",    "/", "\"",
                                         "é", "\\", "\n", "\x01", "\x7f", "€", "😀"};
    const char *text = "";
    for (uint64_t left = seeded_below(seed, 4); left > 0; left--)
        text = arena_printf(arena, "%s%s", text, pieces[seeded_below(seed, ARRAY_LEN(pieces))]);
    return text;
}

static json_t *any_value(struct arena *arena, uint64_t *seed, int depth)
{
    static const json_int_t integers[] = {0, 1, -1, 9, 10, 4294967296, INT64_MAX, INT64_MIN};
    static const double reals[] = {0.1, -2.0, 1e300, 1.0 / 3};
    switch (seeded_below(seed, depth > 0 ? 9 : 5)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(seeded_below(seed, 2));
    case 2:
        return json_integer(integers[seeded_below(seed, ARRAY_LEN(integers))]);
    case 3:
        return json_real(reals[seeded_below(seed, ARRAY_LEN(reals))]);
    case 4:
        return json_string(any_text(arena, seed));
    default:
        break;
    }
    json_t *container = seeded_below(seed, 2) == 0 ? json_object() : json_array();
    for (uint64_t left = seeded_below(seed, 12); left > 0; left--) {
        json_t *value = any_value(arena, seed, depth - 1);
        if (json_is_array(container))
            json_array_append_new(container, value);
        else
            json_object_set_new(container, any_text(arena, seed), value);
    }
    return container;
}

static const char *by_jansson(struct arena *arena, const json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY);
    arena_defer(arena, free, text);
    return text;
}

/* The first release stored hashes of jansson's text. */
START_TEST(the_canonical_text_is_what_jansson_writes)
{
    uint64_t seed = (uint64_t)_i;
    struct arena *arena = arena_new();
    json_t *value = json_give(arena, any_value(arena, &seed, 3)), *parsed;
    struct error err;
    struct bytes spaced = bytes_of_text(by_jansson(arena, value, JSON_INDENT(2)));
    ck_assert_int_eq(json_parse_read_only(arena, spaced, &parsed, &err), STATUS_OK);
    ck_assert_str_eq(bytes_to_text(arena, json_canonical(arena, parsed)),
                     by_jansson(arena, value, JSON_COMPACT | JSON_SORT_KEYS));
    ck_assert_str_eq(
        bytes_to_text(arena, json_render(arena, json_incref(value))),
        arena_printf(arena, "%s\n",
                     by_jansson(arena, value, JSON_COMPACT | JSON_REAL_PRECISION(15))));
    arena_free(arena);
}
END_TEST

START_TEST(a_wide_integer_is_a_number_in_a_reply_and_a_string_in_the_canonical_text)
{
    struct arena *arena = arena_new();
    ck_assert_str_eq(
        bytes_to_text(arena, json_render(arena, json_pack("[o]", json_u64(UINT64_MAX)))),
        "[18446744073709551615]\n");
    json_t *parsed;
    struct error err;
    ck_assert_int_eq(json_parse(arena, bytes_of_text("[18446744073709551615]"), &parsed, &err),
                     STATUS_OK);
    ck_assert_str_eq(bytes_to_text(arena, json_canonical(arena, parsed)),
                     "[\"18446744073709551615\"]");
    arena_free(arena);
}
END_TEST

/* The sanitizers see a value that is freed twice, or never. */
START_TEST(values_are_on_the_heap_again_after_a_parse_into_an_arena_has_failed)
{
    struct arena *arena = arena_new();
    json_t *parsed;
    struct error err;
    ck_assert_int_eq(json_parse_read_only(arena, bytes_of_text("{\"a\": [1, \"b\""), &parsed, &err),
                     STATUS_INVALID);
    json_t *later = json_string("outlives the arena");
    arena_free(arena);
    ck_assert_str_eq(json_string_value(later), "outlives the arena");
    json_decref(later);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, the_canonical_text_is_what_jansson_writes, 0, 300);
    tcase_add_test(tests, a_wide_integer_is_a_number_in_a_reply_and_a_string_in_the_canonical_text);
    tcase_add_test(tests, values_are_on_the_heap_again_after_a_parse_into_an_arena_has_failed);
}
