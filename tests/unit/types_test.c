/* Seeded properties of logical types, and of the compatibility built on them. */
#include "core/schema/compat.h"
#include "core/schema/semantic.h"
#include "tests/unit/seeded.h"
#include "tests/unit/unit.h"

#define PICK(seed, words) ((words)[seeded_below(seed, ARRAY_LEN(words))])

/* An exact type without children, as a data file spells it. */
static const char *random_layout(struct arena *arena, uint64_t *seed)
{
    static const char *const plain[] = {"int32",          "double",
                                        "bool",           "timestamp:ns:+05:30",
                                        "timestamp:us:-", "fixed_size_binary:16",
                                        "date32:day"};
    static const char *const texts[] = {"string", "large_string", "binary", "large_binary"};
    static const char *const keys[] = {"int8", "int32", "uint16", "uint64"};
    static const int precisions[] = {1, 10, 38, 39, 76};
    int precision = PICK(seed, precisions), scale = (int)seeded_below(seed, 3) - 1;
    switch (seeded_below(seed, 5)) {
    case 0:
        return PICK(seed, plain);
    case 1:
        return PICK(seed, texts);
    case 2: {
        const char *values = PICK(seed, texts);
        return arena_printf(arena, "dict:%s:%s:false", values, PICK(seed, keys));
    }
    case 3:
        return arena_printf(arena, "decimal:%d:%d:%d",
                            precision > 38 || seeded_below(seed, 2) ? 256 : 128, precision, scale);
    default: {
        const char *item = random_layout(arena, seed);
        return arena_printf(arena, "fixed_size_list:%s:%d", item, 2 + (int)seeded_below(seed, 2));
    }
    }
}

static const struct schema *schema_of(struct arena *arena, Pb__Field *field)
{
    const struct schema *schema;
    struct error err;
    ck_assert_int_eq(schema_build(arena, &field, 1, &schema, &err), STATUS_OK);
    return schema;
}

static Pb__Field *field_of(struct arena *arena, const char *type)
{
    Pb__Field *field = wire_new(arena, &pb__field__descriptor);
    field->name = "f";
    field->parent_id = -1;
    field->logical_type = (char *)type;
    return field;
}

START_TEST(parsing_and_printing_round_trip)
{
    struct arena *arena = arena_new();
    uint64_t seed = 1;
    for (int i = 0; i < 3000; i++) {
        const char *text = random_layout(arena, &seed);
        struct logical_type type, canonical;
        struct error err;
        ck_assert_msg(type_parse(arena, text, &type, &err) == STATUS_OK, "%s", text);
        ck_assert_str_eq(type_layout(arena, &type, type.implied, false), text);
        ck_assert_int_eq(type_parse(arena, type.canonical, &canonical, &err), STATUS_OK);
        ck_assert_str_eq(canonical.canonical, type.canonical);
        ck_assert_ptr_null(canonical.implied);
    }
    arena_free(arena);
}
END_TEST

START_TEST(an_upgraded_alias_reads_as_before)
{
    struct arena *arena = arena_new();
    uint64_t seed = 2;
    for (int i = 0; i < 3000; i++) {
        const char *text = random_layout(arena, &seed);
        const struct field *alias = schema_of(arena, field_of(arena, text))->fields[0];
        Pb__Field *stored = CLONE(arena, alias->pb);
        struct logical_type type;
        struct error err;
        ck_assert_int_eq(semantic_spell(arena, alias, true, stored, &err), STATUS_OK);
        const struct field *upgraded = schema_of(arena, stored)->fields[0];
        ck_assert_int_eq(field_type(arena, upgraded, &type, &err), STATUS_OK);
        ck_assert_ptr_null(type.implied);
        ck_assert_pstr_eq(semantic_encoding(arena, upgraded), semantic_encoding(arena, alias));
        ck_assert_str_eq(type_layout(arena, &type, semantic_encoding(arena, upgraded), false),
                         text);
    }
    arena_free(arena);
}
END_TEST

START_TEST(an_explicit_entry_beats_the_implied_one)
{
    struct arena *arena = arena_new();
    Pb__Field *field = field_of(arena, "large_string");
    ENTRIES_STORE(
        field, metadata,
        entries_with(arena, (struct entries){0}, KEY_OUTPUT_ENCODING, bytes_of_text("utf8_view")));
    ck_assert_str_eq(semantic_encoding(arena, schema_of(arena, field)->fields[0]), "utf8_view");
    arena_free(arena);
}
END_TEST

enum { population = 120 };

START_TEST(compatibility_is_an_equivalence_within_one_identity)
{
    static const char *const identities[][2] = {{"", ""}, {"a.x", ""}, {"a.x", "1"}, {"a.y", ""}};
    static bool fits[population][population];
    struct arena *arena = arena_new();
    uint64_t seed = 3;
    const struct schema *schemas[population];
    size_t identity[population], fitting_pairs = 0;
    for (size_t i = 0; i < population; i++) {
        Pb__Field *field = field_of(arena, random_layout(arena, &seed));
        identity[i] = seeded_below(&seed, ARRAY_LEN(identities));
        struct entries metadata = entries_with(arena, (struct entries){0}, KEY_EXTENSION_NAME,
                                               bytes_of_text(identities[identity[i]][0]));
        /* Absent and empty metadata are the same. */
        if (*identities[identity[i]][1] != '\0' || seeded_below(&seed, 2))
            metadata = entries_with(arena, metadata, KEY_EXTENSION_METADATA,
                                    bytes_of_text(identities[identity[i]][1]));
        ENTRIES_STORE(field, metadata, metadata);
        schemas[i] = schema_of(arena, field);
    }
    for (size_t a = 0; a < population; a++) {
        struct comparison comparison = {
            .arena = arena, .semantic = _i, .source = "b", .table = schemas[a]};
        struct error err;
        for (size_t b = 0; b < population; b++)
            fits[a][b] = compat_input(&comparison, schemas[b], true, &err) == STATUS_OK;
    }
    for (size_t a = 0; a < population; a++) {
        ck_assert(fits[a][a]);
        for (size_t b = 0; b < population; b++) {
            if (!fits[a][b])
                continue;
            fitting_pairs += a != b;
            ck_assert_uint_eq(identity[a], identity[b]);
            /* Equal rows make the relation symmetric and transitive. */
            ck_assert_mem_eq(fits[a], fits[b], population);
        }
    }
    ck_assert_uint_gt(fitting_pairs, 20);
    arena_free(arena);
}
END_TEST

START_TEST(malformed_types_are_refused)
{
    static const char *const malformed[] = {
        "",
        "String",
        "float32",
        "decimal:0:0",
        "decimal:77:0",
        "decimal:10:11",
        "decimal:128:39:0",
        "decimal:64:10:2",
        "decimal:010:2",
        "decimal:10",
        "decimal:10:-0",
        "dict:string:float:false",
        "dict:string:int8",
        "dict:list:int8:false",
        "fixed_size_list:float",
        "fixed_size_list::4",
        "fixed_size_list:list:4",
        "fixed_size_list:float:-1",
        "timestamp:us",
        "timestamp:h:UTC",
        "fixed_size_binary:",
        "lance.bfloat16",
    };
    struct arena *arena = arena_new();
    for (size_t i = 0; i < ARRAY_LEN(malformed); i++) {
        struct logical_type type;
        struct error err;
        ck_assert_msg(type_parse(arena, malformed[i], &type, &err) == STATUS_INVALID, "%s",
                      malformed[i]);
    }
    arena_free(arena);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, parsing_and_printing_round_trip);
    tcase_add_test(tests, an_upgraded_alias_reads_as_before);
    tcase_add_test(tests, an_explicit_entry_beats_the_implied_one);
    tcase_add_loop_test(tests, compatibility_is_an_equivalence_within_one_identity, 0, 2);
    tcase_add_test(tests, malformed_types_are_refused);
}
