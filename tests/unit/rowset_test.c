/* Also run under Valgrind: ASan does not see into the packaged CRoaring. */
#include "core/format/rowset.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

static const struct {
    const char *hex, *says;
} malformed[] = {
    {"", "cut short"},
    {"3a300000", "cut short"},
    {"39300000 00000000", "does not start"},
    {"3a300100 00000000", "does not start"},
    {"3a300000 01000100", "more than 65536"},
    {"3a300000 00000000 00", "bytes follow"},
    {"3a300000 01000000 0000 0100 10000000 0000", "cut short"},
    {"3a300000 01000000 0000 0100 10000000 0100 0000", "values are out of order"},
    {"3a300000 01000000 0000 0100 10000000 0100 0100", "values are out of order"},
    {"3a300000 02000000 0100 0000 0100 0000 18000000 1a000000 0000 0000", "containers are out"},
    {"3a300000 02000000 0100 0000 0000 0000 18000000 1a000000 0000 0000", "containers are out"},
    {"3b300000 01 0000 0000 0000", "do not add up"},
    {"3b300000 01 0000 0100 0100 ffff 0100", "passes the end"},
    {"3b300000 01 0000 0300 0200 0000 0100 0100 0100", "overlap"},
    {"3b300000 01 0000 0300 0200 0000 0100 0200 0100", "touch"},
    {"3b300000 01 0000 0100 0200 0900 0000 0100 0000", "out of order"},
    {"3b300000 01 0000 0500 0100 0000 0100", "do not add up"},
    {"3b300000 01 0000 0100 0200 0000 0100", "cut short"},
};

static void expect_refusal(struct arena *arena, struct bytes bytes, const char *says)
{
    struct error err;
    rowset *set;
    ck_assert_int_eq(rowset_decode(arena, bytes, &set, &err), STATUS_INVALID);
    ck_assert_msg(strstr(err.message, says) != NULL, "%s", err.message);
}

START_TEST(refuses_what_croaring_would_trust)
{
    struct arena *arena = arena_new();
    for (size_t i = 0; i < ARRAY_LEN(malformed); i++)
        expect_refusal(arena, seeded_from_hex(arena, malformed[i].hex), malformed[i].says);

    /* A container that declares 5000 values, with no bit set and with every bit set. */
    for (int fill = 0; fill <= 0xff; fill += 0xff) {
        struct bytes parts[] = {seeded_from_hex(arena, "3a300000 01000000 0000 8713 10000000"),
                                {memset(arena_reserve(arena, 8192), fill, 8192), 8192}};
        expect_refusal(arena, bytes_join(arena, parts, 2), "bits do not add up");
    }
    arena_free(arena);
}
END_TEST

static rowset *round_trip(struct arena *arena, const rowset *set)
{
    struct error err;
    rowset *again;
    struct bytes encoded = seeded_exact(arena, rowset_encode(arena, set));
    ck_assert_msg(rowset_decode(arena, encoded, &again, &err) == STATUS_OK, "%s", err.message);
    return again;
}

START_TEST(encodes_the_edge_cases)
{
    struct arena *arena = arena_new();
    ck_assert(bytes_equal(rowset_encode(arena, rowset_full(arena, 0)),
                          seeded_from_hex(arena, "3a300000 00000000")));
    ck_assert(rowset_below(rowset_new(arena), 0));
    ck_assert(rowset_below(rowset_full(arena, 5), 5) && !rowset_below(rowset_full(arena, 5), 4));
    ck_assert_uint_eq(rowset_count(round_trip(arena, rowset_full(arena, 1ULL << 32))), 1ULL << 32);

    rowset *on_the_line = rowset_new(arena);
    for (uint32_t i = 0; i < 5000; i++)
        roaring_bitmap_add(on_the_line, 2 * i);
    roaring_bitmap_remove_range_closed(on_the_line, 2 * 4096, 60000);
    ck_assert(memcmp(rowset_values(arena, round_trip(arena, on_the_line)),
                     rowset_values(arena, on_the_line), 4096 * sizeof(uint32_t)) == 0);
    arena_free(arena);
}
END_TEST

enum { universe = 2 << 16 };

/* Mixes the three kinds of container, and notes the members in `plain`. */
static rowset *random_set(struct arena *arena, uint64_t *seed, bool *plain)
{
    rowset *set = rowset_new(arena);
    for (uint32_t base = 0; base < universe; base += 1 << 16) {
        static const struct {
            uint32_t count, length_max;
        } shapes[] = {{0, 1},    {3, 1},    {200, 1},   {900, 1},
                      {4230, 1}, {9000, 1}, {3, 40000}, {200, 30}};
        size_t shape = seeded_below(seed, ARRAY_LEN(shapes));
        for (uint32_t i = 0; i < shapes[shape].count; i++) {
            uint32_t first = (uint32_t)seeded_below(seed, 1 << 16);
            uint32_t last = first + (uint32_t)seeded_below(seed, shapes[shape].length_max);
            last = MIN(last, 0xffff);
            roaring_bitmap_add_range_closed(set, base + first, base + last);
            memset(plain + base + first, true, last - first + 1);
        }
    }
    return seeded_below(seed, 3) == 0 ? set : round_trip(arena, set);
}

/* Bit 2a + b of `truth` says whether a value with those memberships belongs. */
static void expect_members(struct arena *arena, const rowset *set, const bool *a, const bool *b,
                           unsigned truth)
{
    set = round_trip(arena, set);
    const uint32_t *values = rowset_values(arena, set);
    uint64_t count = rowset_count(set), at = 0;
    bool same = true;
    for (uint32_t value = 0; value < universe && same; value++) {
        if ((truth >> (2 * a[value] + b[value]) & 1) != 0)
            same = at < count && values[at++] == value;
    }
    ck_assert(same && at == count);
}

START_TEST(set_operations_agree_with_plain_arrays)
{
    for (uint64_t round = 0; round < 60; round++) {
        struct arena *arena = arena_new();
        uint64_t seed = round;
        bool *in_a = NEW_ARRAY(arena, bool, universe), *in_b = NEW_ARRAY(arena, bool, universe);
        rowset *a = random_set(arena, &seed, in_a), *b = random_set(arena, &seed, in_b);
        expect_members(arena, rowset_union(arena, a, b), in_a, in_b, 0xe);
        expect_members(arena, rowset_common(arena, a, b), in_a, in_b, 0x8);
        expect_members(arena, rowset_minus(arena, a, b), in_a, in_b, 0x4);
        expect_members(arena, rowset_minus(arena, rowset_full(arena, universe), a), in_a, in_b,
                       0x3);
        ck_assert_uint_eq(roaring_bitmap_and_cardinality(a, b),
                          rowset_count(rowset_common(arena, a, b)));
        arena_free(arena);
    }
}
END_TEST

START_TEST(damaged_bitmaps_are_refused_or_sound)
{
    struct arena *sources = arena_new();
    bool *ignored = NEW_ARRAY(sources, bool, universe);
    uint64_t seed = 1, accepted = 0, refused = 0;
    for (int source = 0; source < 30; source++) {
        rowset *original = random_set(sources, &seed, ignored);
        struct bytes encoded = rowset_encode(sources, original);
        for (int round = 0; round < 100; round++) {
            struct arena *arena = arena_new();
            struct error err;
            rowset *set;
            if (rowset_decode(arena, seeded_damage(arena, &seed, encoded), &set, &err) ==
                STATUS_OK) {
                uint64_t count = rowset_count(set), rising = MIN(count, 1);
                const uint32_t *values = rowset_values(arena, set);
                while (rising < count && values[rising - 1] < values[rising])
                    rising++;
                ck_assert_uint_eq(rising, count);
                ck_assert_uint_eq(rowset_count(rowset_union(arena, set, original)),
                                  count + rowset_count(rowset_minus(arena, original, set)));
                accepted++;
            } else {
                refused++;
            }
            arena_free(arena);
        }
    }
    ck_assert(accepted > 50 && refused > 1000);
    arena_free(sources);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, refuses_what_croaring_would_trust);
    tcase_add_test(tests, encodes_the_edge_cases);
    tcase_add_test(tests, set_operations_agree_with_plain_arrays);
    tcase_add_test(tests, damaged_bitmaps_are_refused_or_sound);
}
