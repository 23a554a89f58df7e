#include "core/format/fragments.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

enum { id_count = 900, rounds = 120 };

/* The model: each id's physical rows, or 0 where there is no fragment. */
struct model {
    uint32_t rows[id_count];
};

/* Everything about it follows from `rows`. Some are large enough to fill a chunk by their size. */
static Pb__Fragment *fragment_of(struct arena *arena, uint32_t id, uint32_t rows)
{
    Pb__Fragment *fragment = wire_new(arena, &pb__fragment__descriptor);
    Pb__DataFile *file = wire_new(arena, &pb__data_file__descriptor);
    fragment->id = id;
    fragment->physical_rows = rows;
    file->path = arena_printf(arena, "%0*u.lance", rows % 97 == 0 ? 20000 : 8, id);
    file->major_version = 2;
    WIRE_APPEND(arena, file, fields, FIELD_TOMBSTONE);
    WIRE_APPEND(arena, file, fields, (int32_t)rows);
    WIRE_APPEND(arena, fragment, files, file);
    if (rows % 3 == 0) {
        fragment->deletion_file = wire_new(arena, &pb__deletion_file__descriptor);
        fragment->deletion_file->deleted_rows = 1;
    }
    return fragment;
}

static void assert_matches(const struct fragments *list, const struct model *model)
{
    struct fragment_totals totals = {.max_field_id = -1};
    struct fragment_cursor cursor = fragments_from(list, 0);
    const struct fragment_entry *last = NULL;
    bool agrees = true;
    for (uint32_t id = 0; id < id_count && agrees; id++) {
        uint32_t rows = model->rows[id];
        const struct fragment_entry *entry = fragments_find(list, id);
        agrees = entry == NULL ? rows == 0
                               : entry->id == id && entry->physical_rows == rows &&
                                     fragments_next(&cursor) == entry;
        last = entry != NULL ? entry : last;
        totals.count += rows > 0;
        totals.physical_rows += rows;
        totals.deleted_rows += rows > 0 && rows % 3 == 0;
        totals.max_field_id = MAX(totals.max_field_id, rows > 0 ? (int32_t)rows : -1);
    }
    ck_assert(agrees);
    ck_assert_ptr_null(fragments_next(&cursor));
    ck_assert_ptr_eq(fragments_last(list), last);
    ck_assert_uint_eq(list->totals.count, totals.count);
    ck_assert_uint_eq(list->totals.physical_rows, totals.physical_rows);
    ck_assert_uint_eq(list->totals.deleted_rows, totals.deleted_rows);
    ck_assert_int_eq(list->totals.max_field_id, totals.max_field_id);
    ck_assert(list->totals.has_deletions == (totals.deleted_rows > 0));
}

/* Changes a few scattered ids or a long run of them, in descending order. */
static edit_list random_edits(struct arena *arena, uint64_t *seed, struct model *model)
{
    edit_list edits = {0};
    bool scattered = seeded_below(seed, 2) == 0;
    uint64_t removals_in_4 = seeded_below(seed, 5);
    uint64_t left = 1 + seeded_below(seed, scattered ? 5 : 300);
    for (int64_t id = (int64_t)seeded_below(seed, id_count); id >= 0 && left > 0; left--) {
        uint32_t rows =
            seeded_below(seed, 4) < removals_in_4 ? 0 : 1 + (uint32_t)seeded_below(seed, 1000);
        Pb__Fragment *after = rows == 0 ? NULL : fragment_of(arena, (uint32_t)id, rows);
        LIST_PUSH(arena, &edits, (struct fragment_edit){(uint32_t)id, NULL, after});
        model->rows[id] = rows;
        id -= 1 + (scattered ? (int64_t)seeded_below(seed, 200) : 0);
    }
    return edits;
}

static void assert_diff(struct arena *arena, const struct fragments *before,
                        const struct fragments *after, const struct model *was,
                        const struct model *is)
{
    struct error err;
    edit_list diff = {0};
    ck_assert_int_eq(fragments_diff(arena, before, after, &diff, &err), STATUS_OK);
    struct fragment_cursor fresh = fragments_from(after, 0);
    size_t next = 0;
    for (uint32_t id = 0; id < id_count; id++) {
        if (was->rows[id] == is->rows[id])
            continue;
        ck_assert_uint_lt(next, diff.count);
        const struct fragment_edit *edit = &diff.items[next++];
        ck_assert(edit->id == id &&
                  (edit->before ? edit->before->physical_rows : 0) == was->rows[id] &&
                  (edit->after ? edit->after->physical_rows : 0) == is->rows[id] &&
                  (edit->after == NULL ||
                   fragments_next_new(&fresh, before) == fragments_find(after, id)));
    }
    ck_assert_uint_eq(next, diff.count);
    ck_assert_ptr_null(fragments_next_new(&fresh, before));
}

static struct bytes encode(struct arena *arena, const struct fragments *list)
{
    bytes_list parts = {0};
    fragments_emit(arena, list, &parts);
    return bytes_join(arena, parts.items, parts.count);
}

static enum status parse(struct arena *arena, struct bytes encoded, const struct fragments *like,
                         struct fragments *out)
{
    struct error err;
    return fragments_parse(arena, encoded, like, out, &(bytes_list){0}, &err);
}

START_TEST(edits_parses_and_diffs_follow_a_model)
{
    uint64_t seed = (uint64_t)_i;
    struct model model = {0};
    struct fragments list;
    struct arena *holder = arena_new();
    ck_assert_int_eq(parse(holder, (struct bytes){0}, NULL, &list), STATUS_OK);
    for (int round = 0; round < rounds; round++) {
        struct arena *arena = arena_new();
        struct model earlier = model;
        struct fragments edited, parsed;
        struct error err;
        edit_list edits = random_edits(arena, &seed, &model);
        ck_assert_int_eq(fragments_edit(arena, &list, &edits, &edited, &err), STATUS_OK);
        struct bytes encoded = encode(arena, &edited);
        ck_assert_uint_eq(encoded.len, edited.totals.encoded_bytes);
        ck_assert_int_eq(parse(arena, encoded, round % 3 ? &list : NULL, &parsed), STATUS_OK);
        assert_diff(arena, &list, &edited, &earlier, &model);
        assert_diff(arena, &list, &parsed, &earlier, &model);
        assert_matches(&list, &earlier);

        /* Shared chunks outlive the list that they came from. */
        arena_free(holder);
        holder = arena;
        assert_matches(&edited, &model);
        assert_matches(&parsed, &model);
        ck_assert(bytes_equal(encode(arena, &parsed), encoded));
        list = round % 2 ? edited : parsed;
    }
    arena_free(holder);
}
END_TEST

static struct fragments run_of(struct arena *arena, const struct fragments *base, uint32_t first,
                               uint32_t count)
{
    edit_list edits = {0};
    for (uint32_t id = first; id < first + count; id++)
        LIST_PUSH(arena, &edits, (struct fragment_edit){id, NULL, fragment_of(arena, id, 1)});
    struct fragments list;
    struct error err;
    ck_assert_int_eq(fragments_edit(arena, base, &edits, &list, &err), STATUS_OK);
    return list;
}

START_TEST(an_append_shares_nearly_all_with_the_version_before)
{
    struct arena *arena = arena_new();
    struct fragments before = run_of(arena, &(struct fragments){0}, 0, 10000), parsed;
    struct fragments after = run_of(arena, &before, 10000, 1);
    ck_assert_int_eq(parse(arena, encode(arena, &after), &before, &parsed), STATUS_OK);
    size_t whole = fragments_unshared_bytes(&after, NULL);
    ck_assert_uint_lt(fragments_unshared_bytes(&after, &before), whole / 50);
    ck_assert_uint_lt(fragments_unshared_bytes(&parsed, &before), whole / 50);
    arena_free(arena);
}
END_TEST

START_TEST(fragments_out_of_order_are_sorted_and_doubled_ids_refused)
{
    struct arena *arena = arena_new();
    const struct fragments none = {0};
    struct fragments low = run_of(arena, &none, 0, 200), high = run_of(arena, &none, 200, 200);
    struct fragments all = run_of(arena, &none, 0, 400), parsed;
    struct bytes parts[] = {encode(arena, &high), encode(arena, &low), encode(arena, &high)};
    ck_assert_int_eq(parse(arena, bytes_join(arena, parts, 2), &all, &parsed), STATUS_OK);
    ck_assert(parsed.was_unsorted && bytes_equal(encode(arena, &parsed), encode(arena, &all)));
    ck_assert_int_eq(parse(arena, bytes_join(arena, parts, 3), &high, &parsed), STATUS_DAMAGED);

    struct fragment_edit twice[] = {{5, NULL, fragment_of(arena, 5, 1)}, {5, NULL, NULL}};
    struct error err;
    ck_assert_int_eq(fragments_edit(arena, &low, &(edit_list){twice, 2, 2}, &parsed, &err),
                     STATUS_INVALID);
    arena_free(arena);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, edits_parses_and_diffs_follow_a_model, 0, 3);
    tcase_add_test(tests, an_append_shares_nearly_all_with_the_version_before);
    tcase_add_test(tests, fragments_out_of_order_are_sorted_and_doubled_ids_refused);
}
