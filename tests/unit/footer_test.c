#include "core/format/footer.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* Data files by pylance 15, each with 3 rows of the columns a and p.x. */
static const char format_0_1[] =
    "01020307000000000000000003000000000000000000000000000000000000000000000003000000000000000300"
    "00000000000000000000000000000103000000000000000001010000000000000000000000000000000034000000"
    "0000000001000000000000003c0000000000000001000000000000003d0000000000000001000000000000000000"
    "00000000000000000000000000003e00000000000000010000000000000046000000000000000100000000000000"
    "470000000000000001000000000000006a0000000a1812016120ffffffffffffffffff012a04696e743830013801"
    "0a1a120170180120ffffffffffffffffff012a0673747275637430010a11120178180220012a04626f6f6c300138"
    "0118016a0f0a056c616e6365120631352e302e307a0c0a056c616e63651203302e31e600000008c8011202000318"
    "042ada010a1612013020ffffffffffffffffff012a067374727563740a17120a6e756c6c5f636f756e7418012a05"
    "696e74363438010a1712096d696e5f76616c756518022a04696e7438300138010a1712096d61785f76616c756518"
    "032a04696e7438300138010a18120132180420ffffffffffffffffff012a067374727563740a19120a6e756c6c5f"
    "636f756e74180520042a05696e74363438010a1912096d696e5f76616c7565180620042a04626f6f6c300138010a"
    "1912096d61785f76616c7565180720042a04626f6f6c300138011208000102030405060718483601000000000000"
    "000002004c414e43";

static const char format_2_0[] =
    "01020348484848484848484848484848484848484848484848484848484848484848484848484848484848484848"
    "48484848484848484848484848484848484807484848484848484848484848484848484848484848484848484848"
    "4848484848484848484848484848484848484848484848484848484848484848484848480a490a1812016120ffff"
    "ffffffffffffff012a04696e7438300138010a1a120170180120ffffffffffffffffff012a067374727563743001"
    "0a11120178180220012a04626f6f6c3001380110030a2912270a250a1f2f6c616e63652e656e636f64696e67732e"
    "436f6c756d6e456e636f64696e6712020a00123c0a01001201031803223212300a2e0a1e2f6c616e63652e656e63"
    "6f64696e67732e4172726179456e636f64696e67120c120a0a080a060a04080812000a2912270a250a1f2f6c616e"
    "63652e656e636f64696e67732e436f6c756d6e456e636f64696e6712020a00122c1803222812260a240a1e2f6c61"
    "6e63652e656e636f64696e67732e4172726179456e636f64696e6712022a000a2912270a250a1f2f6c616e63652e"
    "656e636f64696e67732e436f6c756d6e456e636f64696e6712020a00123c0a01401201011803223212300a2e0a1e"
    "2f6c616e63652e656e636f64696e67732e4172726179456e636f64696e67120c120a0a080a060a0408011200cd00"
    "0000000000006900000000000000360100000000000059000000000000008f010000000000006900000000000000"
    "80000000000000004d00000000000000cd00000000000000f8010000000000002802000000000000010000000300"
    "0000000003004c414e43";

static const char format_2_2[] =
    "10000000484848484848484848484848484848484848484848484848484848484848484848484848484848484848"
    "484848484848484848484848484848484848000003000000fefe010203fefefefefe484848484848484848484848"
    "4848484848484848484848484848484848484848484848484848484848484848484848480a490a1812016120ffff"
    "ffffffffffffff012a04696e7438300138010a1a120170180120ffffffffffffffffff012a067374727563743001"
    "0a11120178180220012a04626f6f6c3001380110030a2912270a250a1f2f6c616e63652e656e636f64696e67732e"
    "436f6c756d6e456e636f64696e6712020a0012420a020040120204101803223612340a320a1d2f6c616e63652e65"
    "6e636f64696e677332312e506167654c61796f757412110a0f1a040a0208083201013801480350010a2912270a25"
    "0a1f2f6c616e63652e656e636f64696e67732e436f6c756d6e456e636f64696e6712020a0012321803222e122c0a"
    "2a0a1d2f6c616e63652e656e636f64696e677332312e506167654c61796f7574120912072a020101320101cd0000"
    "00000000006f000000000000003c010000000000005f0000000000000080000000000000004d00000000000000cd"
    "000000000000009b01000000000000bb010000000000000100000002000000020002004c414e43";

static const struct {
    const char *hex;
    enum data_version version;
    size_t columns; /* from 2.1 on a struct has none of its own */
} samples[] = {{format_0_1, DATA_0_1, 3}, {format_2_0, DATA_2_0, 3}, {format_2_2, DATA_2_2, 2}};

/* Starts with a tail of `length` bytes, and gives as much more as is asked for. */
static enum status parse(struct arena *arena, struct bytes file, uint64_t length,
                         const struct footer **out)
{
    for (;;) {
        struct bytes tail = {file.data + file.len - length, length};
        struct error err;
        uint64_t needed = 0;
        enum status status = footer_parse(arena, &(struct map){0}, seeded_exact(arena, tail),
                                          file.len, out, &needed, &err);
        if (status != STATUS_NEEDS_INPUTS)
            return status;
        ck_assert(needed > length && needed <= file.len);
        length = needed;
    }
}

START_TEST(reads_what_lance_writes_from_a_tail_of_any_length)
{
    struct arena *arena = arena_new();
    struct bytes file = seeded_from_hex(arena, samples[_i].hex);
    for (uint64_t length = 40; length <= file.len; length++) {
        const struct footer *footer;
        ck_assert_int_eq(parse(arena, file, length, &footer), STATUS_OK);
        ck_assert(footer->version == samples[_i].version && footer->rows == 3);
        ck_assert_uint_eq(footer->column_count, samples[_i].columns);
        ck_assert_str_eq(footer->columns[footer->column_count - 1]->path, "p.x");
    }
    arena_free(arena);
}
END_TEST

START_TEST(an_unfinished_file_is_refused)
{
    struct arena *arena = arena_new();
    struct bytes file = seeded_from_hex(arena, samples[_i].hex);
    for (size_t length = 1; length < file.len; length++) {
        const struct footer *footer;
        ck_assert_int_eq(parse(arena, (struct bytes){file.data, length}, length, &footer),
                         STATUS_FILE_MISMATCH);
    }
    arena_free(arena);
}
END_TEST

START_TEST(a_changed_file_is_refused_or_has_columns_of_its_schema)
{
    size_t refused = 0, rounds = 4000;
    for (uint64_t round = 0, seed = 1; round < rounds; round++) {
        struct arena *arena = arena_new();
        struct bytes file = seeded_damage(arena, &seed, seeded_from_hex(arena, samples[_i].hex));
        const struct footer *footer;
        enum status status = parse(arena, file, MIN(file.len, 40), &footer);
        ck_assert(status == STATUS_OK || status == STATUS_FILE_MISMATCH);
        for (size_t i = 0; status == STATUS_OK && i < footer->column_count; i++)
            ck_assert(schema_by_id(footer->schema, footer->columns[i]->id) == footer->columns[i]);
        refused += status != STATUS_OK;
        arena_free(arena);
    }
    ck_assert(refused > 0 && refused < rounds);
}
END_TEST

void unit_register(TCase *tests)
{
    int count = ARRAY_LEN(samples);
    tcase_add_loop_test(tests, reads_what_lance_writes_from_a_tail_of_any_length, 0, count);
    tcase_add_loop_test(tests, an_unfinished_file_is_refused, 0, count);
    tcase_add_loop_test(tests, a_changed_file_is_refused_or_has_columns_of_its_schema, 0, count);
}
