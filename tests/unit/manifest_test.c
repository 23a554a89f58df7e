#include "core/format/features.h"
#include "core/format/manifest.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

/* Version 3 by pylance 15: columns a and p.x, fragments of 2 rows and 1, a deletion, an index. */
static const char by_lance[] =
    "840000000a81010a120a103245cecff8b14c2eb49b3691fed8319c1201001a05615f69647820022a143a30000001"
    "00000000000100100000000000010032210a1f2f6c616e63652e7461626c652e4269746d6170496e646578446574"
    "61696c7338004095b1c0e6aa34521d0a186269746d61705f706167655f6c6f6f6b75702e6c616e636510e905b000"
    "00000802122431376564623935632d326635322d343734352d383530622d613133383536376262616464ba068401"
    "0a81010a120a103245cecff8b14c2eb49b3691fed8319c1201001a05615f69647820022a143a3000000100000000"
    "000100100000000000010032210a1f2f6c616e63652e7461626c652e4269746d6170496e64657844657461696c73"
    "38004095b1c0e6aa34521d0a186269746d61705f706167655f6c6f6f6b75702e6c616e636510e905610100000a18"
    "12016120ffffffffffffffffff012a04696e7438300138010a1a120170180120ffffffffffffffffff012a067374"
    "7275637430010a11120178180220012a04626f6f6c30013801125e12490a38303131303030303131313030303131"
    "30303131303130313039303439663334363463383837643038626263393335653032312e6c616e6365120200021a"
    "0200012002280230f3031a0f1001189caeeee7eff49185fd0120012002124f080112490a38313130313131303130"
    "31313031303130313130303131303066383931363234323338613933663538393164363834353062632e6c616e63"
    "65120200021a0200012002280230e2022001180330003a0c08c093b9d90610b5c7e8bc02480150015801622a322d"
    "31376564623935632d326635322d343734352d383530622d6131333835363762626164642e74786e6a0f0a056c61"
    "6e6365120631352e302e307a0c0a056c616e63651203322e32b80188013c01000000000000000002004c414e43";

static enum status parse(struct arena *arena, struct bytes file, const struct manifest **out,
                         struct bytes *transaction)
{
    struct error err;
    *transaction = (struct bytes){0};
    enum status status = manifest_parse(seeded_exact(arena, file), NULL, out, transaction, &err);
    if (status == STATUS_OK)
        manifest_give(arena, *out);
    return status;
}

/* The manifest as we would write it, parsed again. */
static const struct manifest *rebuilt(struct arena *arena, const struct manifest *source,
                                      struct bytes transaction)
{
    struct manifest_parts parts = {source->header, source->indices,    source->dictionaries,
                                   transaction,    &source->fragments, &(edit_list){0}};
    const struct manifest *built, *parsed;
    bytes_list file = {0};
    struct bytes stored;
    struct error err;
    ck_assert_int_eq(manifest_build(arena, &parts, features_derive, &built, &file, &err),
                     STATUS_OK);
    manifest_give(arena, built);
    ck_assert_int_eq(parse(arena, bytes_join(arena, file.items, file.count), &parsed, &stored),
                     STATUS_OK);
    ck_assert(bytes_equal(stored, transaction) && parsed->file_size == built->file_size);
    ck_assert(wire_equal(arena, parsed->indices, source->indices) ||
              source->indices->n_indices == 0);
    ck_assert_uint_eq(parsed->fragments.totals.count, source->fragments.totals.count);
    return parsed;
}

START_TEST(reads_what_lance_writes_and_writes_it_back)
{
    struct arena *arena = arena_new();
    const struct manifest *original;
    struct bytes transaction;
    ck_assert_int_eq(parse(arena, seeded_from_hex(arena, by_lance), &original, &transaction),
                     STATUS_OK);
    ck_assert_uint_gt(transaction.len, 0);
    const struct manifest *manifest = _i == 0 ? original : rebuilt(arena, original, transaction);
    const struct fragment_totals *totals = &manifest->fragments.totals;
    ck_assert(manifest->version == 3 && manifest->data_version == DATA_2_2);
    ck_assert(totals->count == 2 && totals->physical_rows == 3 && totals->deleted_rows == 1);
    ck_assert_str_eq(manifest->schema->fields[2]->path, "p.x");
    ck_assert_str_eq(manifest->indices->indices[0]->name, "a_idx");
    ck_assert_uint_eq(manifest->header->reader_flags, FLAG_DELETIONS);
    ck_assert(manifest_next_fragment_id(manifest) == 2 && manifest_max_field_id(manifest) == 2);
    arena_free(arena);
}
END_TEST

START_TEST(a_file_cut_at_either_end_is_damaged)
{
    struct arena *arena = arena_new();
    struct bytes file = seeded_from_hex(arena, by_lance), transaction;
    const struct manifest *manifest;
    for (size_t cut = 1; cut < file.len; cut++) {
        struct bytes start = {file.data, cut}, end = {file.data + cut, file.len - cut};
        ck_assert_int_eq(parse(arena, start, &manifest, &transaction), STATUS_DAMAGED);
        ck_assert_int_eq(parse(arena, end, &manifest, &transaction), STATUS_DAMAGED);
    }
    arena_free(arena);
}
END_TEST

START_TEST(a_changed_file_is_damaged_or_can_be_written_back)
{
    size_t refused = 0, rounds = 4000;
    for (uint64_t round = 0, seed = 1; round < rounds; round++) {
        struct arena *arena = arena_new();
        struct bytes file = seeded_damage(arena, &seed, seeded_from_hex(arena, by_lance));
        const struct manifest *manifest;
        struct bytes transaction;
        enum status status = parse(arena, file, &manifest, &transaction);
        if (status == STATUS_OK)
            ck_assert_uint_eq(rebuilt(arena, manifest, transaction)->version, manifest->version);
        else
            ck_assert_int_eq(status, STATUS_DAMAGED);
        refused += status != STATUS_OK;
        arena_free(arena);
    }
    ck_assert(refused > 0 && refused < rounds);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, reads_what_lance_writes_and_writes_it_back, 0, 2);
    tcase_add_test(tests, a_file_cut_at_either_end_is_damaged);
    tcase_add_test(tests, a_changed_file_is_damaged_or_can_be_written_back);
}
