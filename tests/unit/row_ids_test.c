#include "core/format/row_ids.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* From a fragment that pylance 15 compacted after deletes and an update: ranges, holes, a bitmap
 * and a sorted array. */
static const char ids_by_15[] =
    "0a0f120d10f4031a080a060807120200000a0f1a0d08f403109c041a056ddbb66ddb0a080a0608e80710d00f0a15"
    "121308d00f10c4131a0b0a0908d10f120400008f010a080a0608c41310b7170a0d220b0a0908d10f120400008f01"
    "0a080a0608b71710b817";
static const char versions_by_15[] =
    "0a130a0f120d10f4031a080a0608071202000010010a0f0a0b1a0910281a056ddbb66ddb10010a090a050a0310f4"
    "0310010a090a050a0310f40310010a150a11120f10f4031a0a0a080801120400008f0110010a090a050a0310f303"
    "10010a080a040a0210031003";

static bool same_runs(const run_list *a, const run_list *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof(struct run)) == 0);
}

START_TEST(reads_what_lance_writes)
{
    struct arena *arena = arena_new();
    run_list expected = {0}, found;
    for (uint64_t id = 0; id < 2999; id++) {
        bool deleted = id == 7 || (id >= 500 && id < 1000 && (id % 3 == 0 || id >= 540));
        if (!deleted && id != 2001 && id != 2400)
            row_ids_push(arena, &expected, id, 1);
    }
    row_ids_push(arena, &expected, 2001, 1);
    row_ids_push(arena, &expected, 2400, 1);
    row_ids_push(arena, &expected, 2999, 1);
    struct error err;
    struct bytes ids = seeded_from_hex(arena, ids_by_15);
    ck_assert_int_eq(row_ids_decode(arena, ids, 2526, &found, &err), STATUS_OK);
    ck_assert(same_runs(&found, &expected));
    ck_assert_int_eq(row_ids_decode(arena, ids, 2525, &found, &err), STATUS_INVALID);

    struct bytes versions = seeded_from_hex(arena, versions_by_15);
    run_list stamps = {(struct run[]){{1, 2523}, {3, 3}}, 2, 2};
    ck_assert_int_eq(row_versions_decode(arena, versions, 2526, &found, &err), STATUS_OK);
    ck_assert(same_runs(&found, &stamps));
    ck_assert_int_eq(
        row_versions_decode(arena, row_versions_encode(arena, &stamps), 2526, &found, &err),
        STATUS_OK);
    ck_assert(same_runs(&found, &stamps));
    arena_free(arena);
}
END_TEST

static const struct {
    const char *hex, *says;
} malformed[] = {
    {"0a05 0a", "cut short"},
    {"0801", "wrong wire type"},
    {"0a00", "unknown kind"},
    {"0a02 3200", "unknown kind"},
    {"0a06 0a04 0805 1004", "ends before it starts"},
    {"0a0d 0a0b 10ffffffffffffffffff01", "longer than"},
    {"0a04 1202 1004", "array is missing"},
    {"0a0c 120a 1004 1a06 0a04 1202 0400", "hole lies outside"},
    {"0a07 1a05 1009 1a01ff", "does not fit"},
    {"0a07 1a05 1004 1a011f", "bits past"},
    {"0a0a 2208 0a06 1204 0200 0200", "out of order"},
    {"0a09 2a07 0a05 1203 020002", "inside a value"},
    {"0a13 2a11 0a0f 08ffffffffffffffffff01 1202 0200", "too large"},
};

START_TEST(refuses_malformed_sequences)
{
    struct arena *arena = arena_new();
    for (size_t i = 0; i < ARRAY_LEN(malformed); i++) {
        struct error err;
        run_list ids;
        ck_assert_int_eq(
            row_ids_decode(arena, seeded_from_hex(arena, malformed[i].hex), 100, &ids, &err),
            STATUS_INVALID);
        ck_assert_msg(strstr(err.message, malformed[i].says) != NULL, "%zu: %s", i, err.message);
    }
    arena_free(arena);
}
END_TEST

START_TEST(any_ids_round_trip_compactly)
{
    static const uint64_t reaches[] = {2, 9, 300, 70000, 1ULL << 40};
    for (uint64_t round = 0; round < 500; round++) {
        struct arena *arena = arena_new();
        uint64_t seed = round, next = 0;
        run_list ids = {0}, again;
        for (uint64_t stretch = seeded_below(&seed, 4); stretch > 0; stretch--) {
            uint64_t gap_max = reaches[seeded_below(&seed, 5)];
            uint64_t length_max = reaches[seeded_below(&seed, 3)] - 1;
            bool shuffled = seeded_below(&seed, 3) == 0;
            for (uint64_t left = seeded_below(&seed, 200); left > 0; left--) {
                uint64_t first = (shuffled ? 0 : next) + seeded_below(&seed, gap_max);
                next = first + 1 + seeded_below(&seed, length_max);
                row_ids_push(arena, &ids, first, next - first);
            }
        }
        struct error err;
        struct bytes encoded = row_ids_encode(arena, &ids);
        ck_assert_int_eq(row_ids_decode(arena, encoded, runs_length(&ids), &again, &err),
                         STATUS_OK);
        ck_assert(same_runs(&ids, &again));
        ck_assert_uint_le(encoded.len, 8 * runs_length(&ids) + 64);
        arena_free(arena);
    }

    struct arena *arena = arena_new();
    run_list every_other = {0};
    for (uint64_t id = 0; id < 80000; id += 2)
        row_ids_push(arena, &every_other, id, 1);
    ck_assert_uint_le(row_ids_encode(arena, &every_other).len, 80000 / 8 + 32);
    arena_free(arena);
}
END_TEST

START_TEST(damaged_sequences_stay_within_the_fragment)
{
    uint64_t seed = 1, refused = 0;
    for (int round = 0; round < 4000; round++) {
        struct arena *arena = arena_new();
        bool of_ids = round % 2 == 0;
        struct bytes bytes = seeded_damage(
            arena, &seed, seeded_from_hex(arena, of_ids ? ids_by_15 : versions_by_15));
        struct error err;
        run_list runs;
        if ((of_ids ? row_ids_decode : row_versions_decode)(arena, bytes, 2526, &runs, &err) ==
            STATUS_OK)
            ck_assert_uint_le(runs_length(&runs), 2526);
        else
            refused++;
        arena_free(arena);
    }
    ck_assert_uint_gt(refused, 1000);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, reads_what_lance_writes);
    tcase_add_test(tests, refuses_malformed_sequences);
    tcase_add_test(tests, any_ids_round_trip_compactly);
    tcase_add_test(tests, damaged_sequences_stay_within_the_fragment);
}
