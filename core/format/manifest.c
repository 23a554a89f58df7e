/* A manifest file, with no padding between its parts:
 *
 *   dictionary values            0.1 tables only
 *   u32 length, IndexSection     optional; Manifest.index_section points at the length
 *   u32 length, Transaction      optional; Manifest.transaction_section likewise
 *   u32 length, Manifest
 *   u64 position of that length, u16 major, u16 minor, "LANC"
 */
#include "core/format/manifest.h"

#include "core/format/features.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { footer_bytes = 16, length_bytes = 4, inline_transaction_bytes_max = 20 << 20 };

struct owned_manifest {
    struct manifest manifest;
    atomic_size_t references;
    struct arena *arena;
};

static const Pb__IndexSection no_indices = PB__INDEX_SECTION__INIT;

static struct owned_manifest *owned_new(void)
{
    struct arena *arena = arena_new();
    struct owned_manifest *owned = NEW(arena, struct owned_manifest);
    owned->arena = arena;
    owned->manifest.indices = &no_indices;
    atomic_init(&owned->references, 1);
    return owned;
}

static enum status hand_over(struct owned_manifest *owned, enum status status,
                             const struct manifest **out)
{
    if (status == STATUS_OK)
        *out = &owned->manifest;
    else
        arena_free(owned->arena);
    return status;
}

const struct manifest *manifest_ref(const struct manifest *manifest)
{
    if (manifest != NULL)
        atomic_fetch_add(&((struct owned_manifest *)manifest)->references, 1);
    return manifest;
}

void manifest_unref(const struct manifest *manifest)
{
    struct owned_manifest *owned = (struct owned_manifest *)manifest;
    if (owned != NULL && atomic_fetch_sub(&owned->references, 1) == 1)
        arena_free(owned->arena);
}

static void release(void *manifest)
{
    manifest_unref(manifest);
}

const struct manifest *manifest_give(struct arena *arena, const struct manifest *manifest)
{
    if (manifest != NULL)
        arena_defer(arena, release, (void *)manifest);
    return manifest;
}

static enum data_version data_version_in(const struct manifest *manifest)
{
    if (manifest->header->data_format != NULL)
        return data_version_parse(manifest->header->data_format->version);
    /* Before the format was recorded there were only 0.1 and 2.0. */
    unsigned in_files = manifest->fragments.totals.data_versions;
    bool second = in_files == 0 ? (manifest->header->writer_flags & FLAG_OBSOLETE_V2) != 0
                                : (in_files & 1U << DATA_0_1) == 0;
    return second ? DATA_2_0 : DATA_0_1;
}

static enum status take_header(struct owned_manifest *owned, struct bytes encoded,
                               struct error *err)
{
    struct manifest *manifest = &owned->manifest;
    Pb__Manifest *header;
    TRY(wire_unpack(owned->arena, &pb__manifest__descriptor, encoded, &header, err));
    manifest->header = header;
    manifest->version = header->version;
    manifest->data_version = data_version_in(manifest);
    return schema_build(owned->arena, header->fields, header->n_fields, &manifest->schema, err);
}

static bool section_at(struct bytes file, uint64_t position, struct bytes *section)
{
    size_t end = file.len - footer_bytes;
    if (position > end || end - position < length_bytes)
        return false;
    *section = (struct bytes){file.data + position + length_bytes,
                              load_le(file.data + position, length_bytes)};
    return section->len <= end - position - length_bytes;
}

static enum status parse_sections(struct owned_manifest *owned, struct bytes file,
                                  uint64_t first_section, struct bytes *transaction,
                                  struct error *err)
{
    struct manifest *manifest = &owned->manifest;
    const Pb__Manifest *header = manifest->header;
    struct bytes section;
    if (header->indices_case != 0) {
        if (!section_at(file, header->index_section, &section))
            return error_set(err, STATUS_DAMAGED, "its index section lies outside the file");
        TRY(wire_unpack(owned->arena, &pb__index_section__descriptor, section, &manifest->indices,
                        err));
        first_section = MIN(first_section, header->index_section);
    }
    /* Lance opens a version whatever is wrong with its inline transaction, and so do we. */
    uint64_t position = header->new_inline_case != 0 ? header->transaction_section
                                                     : header->old_transaction_section;
    if ((header->new_inline_case != 0 || header->old_inline_case != 0) &&
        section_at(file, position, &section)) {
        *transaction = section;
        first_section = MIN(first_section, position);
    }
    if (manifest->data_version == DATA_0_1)
        manifest->dictionaries = bytes_copy(owned->arena, (struct bytes){file.data, first_section});
    return STATUS_OK;
}

static enum status parse(struct owned_manifest *owned, struct bytes file,
                         const struct manifest *like, struct bytes *transaction, struct error *err)
{
    if (file.len < footer_bytes || memcmp(file.data + file.len - 4, "LANC", 4) != 0)
        return error_set(err, STATUS_DAMAGED, "it does not end in a Lance footer");
    uint64_t position = load_le(file.data + file.len - footer_bytes, 8);
    struct bytes message;
    if (!section_at(file, position, &message) ||
        position + length_bytes + message.len + footer_bytes != file.len)
        return error_set(err, STATUS_DAMAGED, "its footer does not point at a manifest");

    bytes_list others = {0};
    TRY(fragments_parse(owned->arena, message, like == NULL ? NULL : &like->fragments,
                        &owned->manifest.fragments, &others, err));
    TRY(take_header(owned, bytes_join(owned->arena, others.items, others.count), err));
    owned->manifest.file_size = file.len;
    return parse_sections(owned, file, position, transaction, err);
}

enum status manifest_parse(struct bytes file, const struct manifest *like,
                           const struct manifest **out, struct bytes *transaction,
                           struct error *err)
{
    struct owned_manifest *owned = owned_new();
    *transaction = (struct bytes){0};
    enum status status = parse(owned, file, like, transaction, err);
    if (status != STATUS_OK)
        status = error_wrap(err, STATUS_DAMAGED, "not a sound manifest");
    return hand_over(owned, status, out);
}

struct file_writer {
    struct arena *arena;
    bytes_list *parts;
    uint64_t size;
};

static void put(struct file_writer *writer, struct bytes part)
{
    LIST_PUSH(writer->arena, writer->parts, part);
    writer->size += part.len;
}

static void put_number(struct file_writer *writer, size_t width, uint64_t value)
{
    uint8_t *encoded = arena_reserve(writer->arena, width);
    store_le(encoded, width, value);
    put(writer, (struct bytes){encoded, width});
}

/* Returns the section's position; `more` of its bytes follow `start`. */
static uint64_t put_section(struct file_writer *writer, struct bytes start, uint64_t more)
{
    uint64_t position = writer->size;
    put_number(writer, length_bytes, start.len + more);
    put(writer, start);
    return position;
}

static enum status encode(struct owned_manifest *owned, struct file_writer *writer,
                          const struct manifest_parts *parts, Pb__Manifest *header,
                          struct error *err)
{
    struct manifest *manifest = &owned->manifest;
    manifest->dictionaries = bytes_copy(owned->arena, parts->dictionaries);
    put(writer, manifest->dictionaries);

    header->indices_case = PB__MANIFEST__INDICES__NOT_SET;
    if (parts->indices->n_indices > 0) {
        struct bytes section = wire_pack(writer->arena, parts->indices);
        TRY(wire_unpack(owned->arena, &pb__index_section__descriptor, section, &manifest->indices,
                        err));
        header->indices_case = PB__MANIFEST__INDICES_INDEX_SECTION;
        header->index_section = put_section(writer, section, 0);
    }
    header->old_inline_case = PB__MANIFEST__OLD_INLINE__NOT_SET;
    header->new_inline_case = PB__MANIFEST__NEW_INLINE__NOT_SET;
    if (parts->transaction.len <= inline_transaction_bytes_max) {
        header->old_inline_case = PB__MANIFEST__OLD_INLINE_OLD_TRANSACTION_SECTION;
        header->new_inline_case = PB__MANIFEST__NEW_INLINE_TRANSACTION_SECTION;
        header->transaction_section = put_section(writer, parts->transaction, 0);
        header->old_transaction_section = header->transaction_section;
    }

    struct bytes encoded = wire_pack(writer->arena, header);
    uint64_t position = put_section(writer, encoded, manifest->fragments.totals.encoded_bytes);
    fragments_emit(writer->arena, &manifest->fragments, writer->parts);
    writer->size += manifest->fragments.totals.encoded_bytes;
    put_number(writer, 8, position);
    put(writer, (struct bytes){(const uint8_t *)"\0\0\2\0LANC", 8});
    manifest->file_size = writer->size;
    if (writer->size > manifest_bytes_max)
        return error_set(err, STATUS_TOO_LARGE,
                         "the manifest would pass %d bytes; compact the table", manifest_bytes_max);
    return take_header(owned, encoded, err);
}

enum status manifest_build(struct arena *arena, const struct manifest_parts *parts,
                           void (*finish)(Pb__Manifest *, const struct fragment_totals *,
                                          const Pb__IndexSection *),
                           const struct manifest **out, bytes_list *file, struct error *err)
{
    assert(parts->base != NULL && parts->indices != NULL);
    struct owned_manifest *owned = owned_new();
    struct fragments *fragments = &owned->manifest.fragments;
    enum status status = fragments_edit(owned->arena, parts->base, parts->edits, fragments, err);
    if (status == STATUS_OK) {
        Pb__Manifest header = *parts->header;
        if (finish != NULL)
            finish(&header, &fragments->totals, parts->indices);
        status = encode(owned, &(struct file_writer){arena, file, 0}, parts, &header, err);
    }
    return hand_over(owned, status, out);
}

size_t manifest_memory(const struct manifest *manifest, const struct manifest *other)
{
    return arena_size(((const struct owned_manifest *)manifest)->arena) +
           fragments_unshared_bytes(&manifest->fragments, other == NULL ? NULL : &other->fragments);
}

int32_t manifest_max_field_id(const struct manifest *manifest)
{
    int32_t largest = manifest->fragments.totals.max_field_id;
    if (manifest->schema->count > 0)
        largest = MAX(largest, manifest->schema->by_id[manifest->schema->count - 1]->id);
    if (manifest->header->field_counter_case != 0)
        largest = MAX(largest, manifest->header->max_allocated_field_id);
    return largest;
}

uint64_t manifest_next_fragment_id(const struct manifest *manifest)
{
    const struct fragment_entry *last = fragments_last(&manifest->fragments);
    uint64_t next = last == NULL ? 0 : (uint64_t)last->id + 1;
    if (manifest->header->fragment_counter_case != 0)
        next = MAX(next, (uint64_t)manifest->header->max_fragment_id + 1);
    return next;
}

int64_t manifest_time_ns(const struct manifest *manifest)
{
    const Pb__Timestamp *time = manifest->header->timestamp;
    const int64_t second = 1000000000, seconds_max = INT64_MAX / second - 4;
    return time == NULL ? 0 : MIN(MAX(time->seconds, 0), seconds_max) * second + time->nanos;
}

bool manifest_has_stable_row_ids(const struct manifest *manifest)
{
    return (manifest->header->reader_flags & FLAG_STABLE_ROW_IDS) != 0;
}

bool manifest_is_trusted(const struct manifest *manifest)
{
    const Pb__WriterVersion *writer = manifest->header->writer_version;
    if (writer == NULL)
        return false;
    const char *minor = text_after(writer->version, "0.");
    if (!text_equal(writer->library, "lance") || minor == NULL)
        return true;
    char *patch;
    unsigned long number = strtoul(minor, &patch, 10);
    return number > 8 || (number == 8 && *patch == '.' && strtoul(patch + 1, NULL, 10) >= 15);
}
