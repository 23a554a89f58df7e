#include "core/format/deletion.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* Written by pylance for a fragment of 1000 rows. Release 15 left rows 3, 7 and 900 as they are. */
static const char raw_by_15[] =
    "4152524f573100000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "000000000000000000000000000000000000ffffffff780000001000000000000a000c000a00090004000a000000"
    "100000000001040008000800000004000800000004000000010000001400000010001600100000000f0004000000"
    "080010000000180000001c0000000000000218000000000006000800040006000000200000000000000006000000"
    "726f775f69640000ffffffffb8000000100000000c00140012001100040008000c0000001c000000400000000000"
    "0000000304000c001c0010000c00080004000c0000005c0000002c00000010000000030000000000000000000000"
    "01000000030000000000000000000000000000000000000002000000000000000000000000000000000000000000"
    "00000000000014000000000000000000060008000700060000000000000100000000000000000000000000000000"
    "00000000000000000000000000000000ffffffffffffffff03000000840300000700000000000000000000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000ffffffff0000000014000000"
    "000000000c00140012000c00080004000c0000006c00000088000000100000000000040008000800000004000800"
    "000004000000010000001400000010001600100000000f0004000000080010000000180000001c00000000000002"
    "18000000000006000800040006000000200000000000000006000000726f775f6964000001000000c00000000000"
    "0000c00000000000000040000000000000000000000000000000a80000004152524f5731";

/* Release 0.38 compressed those and every fourth row, in a frame that does not state its size. */
static const char compressed_by_0_38[] =
    "4152524f573100000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "000000000000000000000000000000000000ffffffff780000001000000000000a000c000a00090004000a000000"
    "100000000001040008000800000004000800000004000000010000001400000010001600100000000f0004000000"
    "080010000000180000001c0000000000000218000000000006000800040006000000200000000000000006000000"
    "726f775f69640000ffffffffb8000000100000000c00140012001100040008000c0000001c000000400200000000"
    "0000000304000c001c0010000c00080004000c0000005c0000002c00000010000000fc0000000000000000000000"
    "01000000fc0000000000000000000000000000000000000002000000000000000000000019000000000000004000"
    "000000000000e6010000000000000000060008000700060000000000000100000000000000000000000000000000"
    "00000000000000000000000000000000200000000000000028b52ffd005845000010ffff010022c0020000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000f00300000000000028b52ffd"
    "0058ad0e00763e722c5065551a030081201004824010080241200804812010048240100802412008048120100482"
    "400508b2b74c016400650068005b2e8f8b6192995edef3727ef3322e324d4c017f7926eff3243e73815ce23a6fe3"
    "03afe23d3c91e7f150dec44f1ec775aa9804ce71cd5c0217ccc531915c2aff38ce6bb9c074f19069e68d9ce01d4c"
    "0dd7c86432294c1b13ca3472986be10cb7b850ae8e97cdb5f19549e72a57cdd471b97ce406ef7831d7c5dbb9645e"
    "c175f0201ef36a5ec317ae70555c038fe10dbfb8c3295e70655c09d7c9f530b93c924f4c1657c3d3996e268f29e1"
    "f1dce32a791da79978a6cf0bf00c5ec94b9854dec543780157cc6d268203f5990a2690cbe2dd4c3b93c6457285dc"
    "e5095c2617c594737ddce45298182e881731b53c8b835c2fff4c0f57c0518e70693c9ccb618239cb83991c269bf3"
    "4c3453ca531e601a78ce5bb85a26840b615a987a9ecc8571dd1cc0c572ad4c276fe6d1bc90e7f08aef0457c14533"
    "c54c19afb970a68307f28ca7719249e2104fe5184f984ade8be0929870a688cb4c2b13c484f108dec9243285bc81"
    "47fce1f5bc956b4caf8829c0c492381ec653f8c144f1521ec525f292a9e6b94c0657cab3993eae8907bc97c7f28d"
    "f771191c0200d2ce844c740198020000000000000000000000000000000000000000000000000000ffffffff0000"
    "000014000000000000000c00140012000c00080004000c0000006c00000088000000100000000000040008000800"
    "000004000800000004000000010000001400000010001600100000000f0004000000080010000000180000001c00"
    "00000000000218000000000006000800040006000000200000000000000006000000726f775f6964000001000000"
    "c000000000000000c00000000000000040020000000000000000000000000000a80000004152524f5731";

static rowset *decode(struct arena *arena, enum deletion_type type, const char *hex, uint64_t rows,
                      struct error *err)
{
    rowset *set = NULL;
    enum status status = deletion_decode(arena, type, seeded_from_hex(arena, hex), rows, &set, err);
    ck_assert_int_eq(status, set == NULL ? STATUS_INVALID : STATUS_OK);
    return set;
}

START_TEST(reads_what_lance_writes)
{
    struct arena *arena = arena_new();
    struct error err;
    rowset *expected = rowset_new(arena);
    roaring_bitmap_add_many(expected, 3, (uint32_t[]){3, 7, 900});
    ck_assert(roaring_bitmap_equals(decode(arena, DELETION_ARROW, raw_by_15, 901, &err), expected));
    for (uint32_t row = 0; row < 1000; row += 4)
        roaring_bitmap_add(expected, row);
    for (uint64_t rows = 0; rows <= 1000; rows += 1000)
        ck_assert(roaring_bitmap_equals(
            decode(arena, DELETION_ARROW, compressed_by_0_38, rows, &err), expected));
    arena_free(arena);
}
END_TEST

START_TEST(refuses_rows_outside_the_fragment)
{
    struct arena *arena = arena_new();
    struct error err;
    const char *first_two = "3a300000 01000000 0000 0100 10000000 0000 0100";
    ck_assert_uint_eq(rowset_count(decode(arena, DELETION_BITMAP, first_two, 2, &err)), 2);
    ck_assert_ptr_null(decode(arena, DELETION_BITMAP, first_two, 1, &err));
    ck_assert_str_eq(err.message, "it deletes row 1 of a fragment of 1 rows");
    ck_assert_ptr_null(decode(arena, DELETION_ARROW, raw_by_15, 900, &err));
    ck_assert_str_eq(err.message, "it deletes row 900 of a fragment of 900 rows");
    ck_assert_ptr_null(decode(arena, DELETION_ARROW, compressed_by_0_38, 100, &err));
    ck_assert_str_eq(err.message, "it lists 252 rows, and there can be at most 100");
    arena_free(arena);
}
END_TEST

START_TEST(refuses_other_contents)
{
    struct arena *arena = arena_new();
    struct error err;
    ck_assert_ptr_null(decode(arena, DELETION_BITMAP, raw_by_15, 1000, &err));
    ck_assert_ptr_null(decode(arena, DELETION_ARROW, "3a300000 00000000", 1000, &err));
    ck_assert_ptr_null(decode(arena, (enum deletion_type)2, raw_by_15, 1000, &err));

    char *renamed = arena_strdup(arena, raw_by_15);
    for (char *at = renamed; (at = strstr(at, "726f775f6964")) != NULL;)
        at[0] = '6';
    ck_assert_ptr_null(decode(arena, DELETION_ARROW, renamed, 1000, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "row_id"));
    arena_free(arena);
}
END_TEST

START_TEST(damaged_files_are_refused_or_in_range)
{
    uint64_t seed = 1, refused = 0;
    for (int round = 0; round < 6000; round++) {
        struct arena *arena = arena_new();
        struct bytes file = seeded_from_hex(arena, round % 2 == 0 ? raw_by_15 : compressed_by_0_38);
        struct error err;
        rowset *set;
        if (deletion_decode(arena, DELETION_ARROW, seeded_damage(arena, &seed, file), 1000, &set,
                            &err) == STATUS_OK)
            ck_assert(rowset_below(set, 1000));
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
    tcase_add_test(tests, refuses_rows_outside_the_fragment);
    tcase_add_test(tests, refuses_other_contents);
    tcase_add_test(tests, damaged_files_are_refused_or_in_range);
}
