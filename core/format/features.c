#include "core/format/features.h"

#include "core/wire/entries.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define FLAGS_STICKY (FLAG_TAGGED_REUSE_INDEX | FLAG_MANAGED_BLOBS | FLAG_ZONE_SEEDS)
#define FLAGS_SEMANTIC (FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES)
#define FLAGS_IMPLEMENTED                                                                          \
    (FLAG_DELETIONS | FLAG_STABLE_ROW_IDS | FLAG_OBSOLETE_V2 | FLAG_CONFIG | FLAG_BASE_PATHS |     \
     FLAG_NO_TRANSACTION_FILE | FLAG_COVERING_INDEX | FLAG_MIXED_VERSIONS | FLAGS_STICKY |         \
     FLAG_FIELD_ID_COUNTER | FLAG_ADDRESS_INDICES | GUARD_SEMANTIC_TYPES | GUARD_FIELD_ASSIGNMENT)

static const char *const released_meanings[64] = {
    "deletion files",
    "stable row ids",
    "an obsolete format marker",
    "table configuration",
    "base paths",
    "no transaction file",
    "data overlays",
    "covering indices",
    "mixed data file versions",
    "a fragment reuse index with stable row ids",
    "a tagged fragment reuse index",
    "row lineage in columns",
    "a fragment tree",
    "independent covering fields",
    "managed blobs",
    "field ids that are never reused",
    "zone statistics seeds",
    "fragment and index metadata",
    "indices of row addresses with stable row ids",
    "inline deletions",
    "retention leases",
    [61] = "the guard of semantic types",
    [62] = "the guard of field assignment",
};

const char *feature_name(enum feature feature)
{
    return feature == FEATURE_SEMANTIC_TYPES ? "semantic_types" : "field_assignment";
}

unsigned features_parse(const char *header)
{
    unsigned named = 0;
    while (header != NULL && *header != '\0') {
        size_t length = strcspn(header, ", \t");
        for (unsigned feature = 1; feature <= FEATURES_ALL; feature <<= 1) {
            const char *name = feature_name(feature);
            if (length == strlen(name) && strncasecmp(header, name, length) == 0)
                named |= feature;
        }
        header += MAX(length, 1);
    }
    return named;
}

unsigned features_of(const Pb__Manifest *header)
{
    return (header->writer_flags & GUARD_SEMANTIC_TYPES ? FEATURE_SEMANTIC_TYPES : 0) |
           (header->writer_flags & GUARD_FIELD_ASSIGNMENT ? FEATURE_FIELD_ASSIGNMENT : 0);
}

const char *features_describe(const Pb__Manifest *header, uint64_t bit)
{
    assert(bit != 0 && (bit & (bit - 1)) == 0);
    unsigned features = features_of(header);
    if (bit == FLAG_SEMANTIC_TYPES && (features & FEATURE_SEMANTIC_TYPES))
        return "semantic types";
    if (bit == FLAG_FIELD_ASSIGNMENT && (features & FEATURE_FIELD_ASSIGNMENT))
        return "field assignment";
    return released_meanings[__builtin_ctzll(bit)];
}

static const char *contradiction(const Pb__Manifest *header)
{
    uint64_t reader = header->reader_flags, writer = header->writer_flags;
    bool semantic = ((reader | writer) & GUARD_SEMANTIC_TYPES) != 0;
    bool tracked = ((reader | writer) & GUARD_FIELD_ASSIGNMENT) != 0;
    if (semantic && (reader & writer & FLAGS_SEMANTIC) != FLAGS_SEMANTIC)
        return "semantic types need flag 2048 and the guard 2^61 in both words";
    if (tracked && (!(reader & writer & FLAG_FIELD_ASSIGNMENT) || reader & GUARD_FIELD_ASSIGNMENT))
        return "field assignment needs flag 256 in both words and the guard 2^62 for writers only";
    if ((reader ^ writer) & (FLAG_MIXED_VERSIONS | FLAG_SEMANTIC_TYPES | FLAGS_STICKY))
        return "flags 256, 1024, 2048, 16384 and 65536 must be set in both words or in neither";
    if (tracked != (header->n_assignments > 0))
        return tracked ? "field assignment is flagged, but no field is tracked"
                       : "it holds field assignment state without flag 256 and its guard";
    if (!semantic && (header->semantic_format != 0 || header->n_usual_layouts > 0))
        return "it holds semantic type state without flag 2048 and its guard";
    return NULL;
}

static enum status check_implemented(const Pb__Manifest *header, uint64_t flags, const char *word,
                                     struct error *err)
{
    uint64_t unknown = flags & ~FLAGS_IMPLEMENTED;
    if (flags & GUARD_SEMANTIC_TYPES)
        unknown &= ~FLAG_SEMANTIC_TYPES;
    if (unknown == 0)
        return STATUS_OK;
    uint64_t bit = unknown & -unknown;
    const char *meaning = features_describe(header, bit);
    return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                     "version %" PRIu64 " has %s flag %" PRIu64 " (bit %d, %s), which "
                     "lance-commitd does not implement; use Lance directly for this table",
                     header->version, word, bit, __builtin_ctzll(bit),
                     meaning == NULL ? "an unknown feature" : meaning);
}

enum status features_require(unsigned used, unsigned named, struct error *err)
{
    static const char *const flags[] = {
        [FEATURE_SEMANTIC_TYPES] = "semantic_types (flag 2048)",
        [FEATURE_FIELD_ASSIGNMENT] = "field_assignment (flag 256)",
        [FEATURES_ALL] = "semantic_types (flag 2048) and field_assignment (flag 256)",
    };
    unsigned missing = used & ~named;
    if (missing == 0)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                     "this request involves %s; a client that understands that says so with the "
                     "header \"Lance-Features: %s\"",
                     flags[missing],
                     used == FEATURES_ALL ? "semantic_types, field_assignment"
                                          : feature_name(used));
}

static enum status check_readable(const Pb__Manifest *header, struct error *err)
{
    const char *fault = contradiction(header);
    if (fault != NULL)
        return error_set(err, STATUS_DAMAGED,
                         "version %" PRIu64 " is invalid, with reader flags %" PRIu64
                         " and writer flags %" PRIu64 ": %s",
                         header->version, header->reader_flags, header->writer_flags, fault);
    if (header->semantic_format > SEMANTIC_FORMAT || header->assignment_format > ASSIGNMENT_FORMAT)
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "version %" PRIu64 " stores semantic types in format %" PRIu32
                         " and field assignment in format %" PRIu32
                         ", which need a newer lance-commitd",
                         header->version, header->semantic_format, header->assignment_format);
    return check_implemented(header, header->reader_flags, "reader", err);
}

enum status features_check_read(const Pb__Manifest *header, unsigned named, struct error *err)
{
    TRY(check_readable(header, err));
    return features_require(features_of(header), named, err);
}

enum status features_check_write(const Pb__Manifest *header, unsigned named, struct error *err)
{
    TRY(check_readable(header, err));
    TRY(check_implemented(header, header->writer_flags, "writer", err));
    return features_require(features_of(header), named, err);
}

bool features_mixed_versions(const Pb__Manifest *header)
{
    if (header->writer_flags & GUARD_FIELD_ASSIGNMENT)
        return header->keeps_mixed_versions;
    return (header->writer_flags & FLAG_MIXED_VERSIONS) != 0;
}

void features_inherit(Pb__Manifest *header, const Pb__Manifest *from)
{
    uint64_t kept = from->reader_flags & FLAGS_STICKY;
    if (features_mixed_versions(from)) {
        kept |= FLAG_MIXED_VERSIONS;
        header->keeps_mixed_versions = true;
    }
    header->reader_flags |= kept;
    header->writer_flags |= kept;
}

static bool has_mixed_versions(const Pb__Manifest *header, const struct fragment_totals *totals)
{
    if (features_mixed_versions(header))
        return true;
    return header->data_format != NULL &&
           (totals->data_versions & ~(1U << data_version_parse(header->data_format->version))) != 0;
}

/* Lance has moved one kind of index after another from row ids to addresses, each time under a new
 * version. -1 if the kind never held ids, or is unknown. */
static int32_t last_version_with_row_ids(const Pb__Index *index)
{
    static const struct {
        const char *details;
        int32_t version;
    } kinds[] = {
        {".BTreeIndexDetails", 0},    {".BitmapIndexDetails", 0}, {".NGramIndexDetails", 0},
        {".JsonIndexDetails", 0},     {".RTreeIndexDetails", 0},  {".LabelListIndexDetails", 1},
        {".InvertedIndexDetails", 3}, {".VectorIndexDetails", 2},
    };
    if (index->details == NULL) /* older than any index of addresses */
        return INT32_MAX;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (text_ends_with(index->details->type_url, kinds[i].details))
            return kinds[i].version;
    }
    return -1;
}

bool features_index_holds_addresses(const Pb__Index *index)
{
    return (index->versioned_case != 0 ? index->index_version : 0) >
           last_version_with_row_ids(index);
}

/* Only adding such an index sets the flag: Lance 14 makes them without it, and would be locked out
 * of its own table. */
static bool keeps_address_indices(const Pb__Manifest *header, const Pb__IndexSection *indices)
{
    bool found = false;
    for (size_t i = 0; i < indices->n_indices && !found; i++)
        found = features_index_holds_addresses(indices->indices[i]);
    return found && (header->writer_flags & FLAG_ADDRESS_INDICES) != 0 &&
           (header->reader_flags & FLAG_STABLE_ROW_IDS) != 0;
}

void features_derive(Pb__Manifest *header, const struct fragment_totals *totals,
                     const Pb__IndexSection *indices)
{
    bool mixed = has_mixed_versions(header, totals), tracked = header->n_assignments > 0;
    bool semantic = (header->writer_flags & GUARD_SEMANTIC_TYPES) != 0;
    uint64_t both = header->reader_flags & (FLAG_STABLE_ROW_IDS | FLAGS_STICKY);
    both |= semantic ? FLAGS_SEMANTIC : 0;
    both |= mixed || tracked ? FLAG_MIXED_VERSIONS : 0;
    both |= totals->has_deletions ? FLAG_DELETIONS : 0;
    both |= header->n_base_paths > 0 ? FLAG_BASE_PATHS : 0;
    if (entries_true(ENTRIES(header, schema_metadata), "lance.blob.managed"))
        both |= FLAG_MANAGED_BLOBS;
    for (size_t i = 0; i < indices->n_indices; i++)
        both |= indices->indices[i]->n_covering_fields > 0 ? FLAG_COVERING_INDEX : 0;

    uint64_t addresses = keeps_address_indices(header, indices) ? FLAG_ADDRESS_INDICES : 0;
    header->reader_flags = both;
    header->writer_flags = both | addresses | (header->n_config > 0 ? FLAG_CONFIG : 0) |
                           (header->field_counter_case != 0 ? FLAG_FIELD_ID_COUNTER : 0) |
                           (tracked ? GUARD_FIELD_ASSIGNMENT : 0);
    header->keeps_mixed_versions = tracked && mixed;
    header->assignment_format = tracked ? ASSIGNMENT_FORMAT : 0;
    header->semantic_format = semantic ? SEMANTIC_FORMAT : 0;
}
