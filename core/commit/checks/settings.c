#include "core/commit/checks/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Each rule returns what a value must be, or NULL if it is that. */
typedef const char *setting_rule(const char *value);

static bool read_count(const char *value, uint64_t *count)
{
    value += *value == '+';
    return text_to_u64(value, strlen(value), count);
}

static bool is_word(const char *value, const char *word)
{
    return strcasecmp(value, word) == 0;
}

static const char *count(const char *value)
{
    uint64_t number;
    return read_count(value, &number) ? NULL : "a whole number";
}

static const char *positive_count(const char *value)
{
    uint64_t number;
    return read_count(value, &number) && number > 0 ? NULL : "a whole number above 0";
}

static const char *count_or_none(const char *value)
{
    return is_word(value, "none") || count(value) == NULL ? NULL : "a whole number, or none";
}

static const char *fraction(const char *value)
{
    char *end;
    (void)strtod(value, &end);
    return end > value && *end == '\0' && *value != ' ' ? NULL : "a number, such as 0.1";
}

static const char *boolean(const char *value)
{
    return is_word(value, "true") || is_word(value, "false") ? NULL : "true or false";
}

static const char *zero_or_one(const char *value)
{
    return text_equal(value, "0") || text_equal(value, "1") ? NULL : "0 or 1";
}

static const char *remap_mode(const char *value)
{
    return is_word(value, "compact") || is_word(value, "direct") ? NULL : "compact or direct";
}

static const char *compaction_mode(const char *value)
{
    return is_word(value, "reencode") || is_word(value, "try_binary_copy") ||
                   is_word(value, "force_binary_copy")
               ? NULL
               : "reencode, try_binary_copy or force_binary_copy";
}

static const char *data_format(const char *value)
{
    return data_version_parse_alias(value) != DATA_UNKNOWN ? NULL
                                                           : "a data storage version, such as 2.2";
}

/* The keys whose values Lance parses only when it next needs them, and then fails on. Lance passes
 * over a key that it does not know, and so do we. */
static const struct {
    const char *key;
    setting_rule *rule;
} settings[] = {
    {"lance.compaction.batch_size", positive_count},
    {"lance.compaction.binary_copy_read_batch_bytes", count},
    {"lance.compaction.compaction_mode", compaction_mode},
    {"lance.compaction.data_storage_version", data_format},
    {"lance.compaction.defer_index_remap", boolean},
    {"lance.compaction.index_remap_mode", remap_mode},
    {"lance.compaction.io_buffer_size", count},
    {"lance.compaction.materialize_deletions", boolean},
    {"lance.compaction.materialize_deletions_threshold", fraction},
    {"lance.compaction.max_bytes_per_file", count},
    {"lance.compaction.max_data_files_per_fragment", positive_count},
    {"lance.compaction.max_overlays_per_fragment", count_or_none},
    {"lance.compaction.max_rows_per_group", count},
    {"lance.compaction.max_source_bytes", positive_count},
    {"lance.compaction.max_source_fragments", positive_count},
    {"lance.compaction.max_source_rows", positive_count},
    {"lance.compaction.target_rows_per_fragment", count},
    {"lance.deletions.inline_max_bytes", count},
    {"lance.row_lineage.inline_max_bytes", count},
    {"lance.zone_write_seeds.version", zero_or_one},
};

/* What a well-formed setting would have Lance write that this table cannot take; or NULL. */
static const char *unsupported_effect(const struct draft *draft, const char *key, const char *value)
{
    uint64_t bytes;
    if (text_equal(key, "lance.deletions.inline_max_bytes") && read_count(value, &bytes) &&
        bytes > 0)
        return "keep deletions in the manifest (flag 524288), which lance-commitd does not "
               "implement";
    if (text_equal(key, "lance.row_lineage.spill") && is_word(value, "true"))
        return "keep row ids in data files (flag 2048), which lance-commitd does not implement";
    if (text_equal(key, "lance.compaction.defer_index_remap") && is_word(value, "true") &&
        draft_has_stable_row_ids(draft))
        return "defer the remapping of indices, which it cannot do with stable row ids";
    if (text_equal(key, "lance.compaction.data_storage_version") &&
        (data_version_parse_alias(value) == DATA_0_1) != (draft_data_version(draft) == DATA_0_1))
        return "mix data files of format 0.1 with later ones, which it cannot do";
    return NULL;
}

static enum status check_lance_setting(const struct draft *draft, const char *key,
                                       const char *value, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
        const char *expected = text_equal(key, settings[i].key) ? settings[i].rule(value) : NULL;
        if (expected != NULL)
            return error_set(
                err, STATUS_INVALID,
                "config \"%s\": expected %s, found \"%.100s\"; Lance would fail when it "
                "next reads this setting",
                key, expected, value);
    }
    const char *effect = unsupported_effect(draft, key, value);
    if (effect != NULL)
        return error_set(
            err, STATUS_UNSUPPORTED_FEATURE,
            "config \"%s\": the value \"%.100s\" would make Lance %s, so later commits "
            "would fail; leave it unset",
            key, value, effect);
    return STATUS_OK;
}

static enum status check_text(const char *name, struct entries map, struct error *err)
{
    for (size_t i = 0; i < map.count; i++) {
        if (!bytes_are_text(wire_bytes(map.items[i]->value)))
            return error_set(err, STATUS_INVALID, "the %s value of \"%.100s\" is not UTF-8 text",
                             name, map.items[i]->key);
    }
    return STATUS_OK;
}

static enum status check_config(struct draft *draft, struct entries earlier, struct error *err)
{
    struct entries config = ENTRIES(&draft->header, config);
    TRY(check_text("config", config, err));
    for (size_t i = 0; i < config.count; i++) {
        const char *key = config.items[i]->key;
        if (text_after(key, "lance.") == NULL)
            continue;
        struct bytes value = wire_bytes(config.items[i]->value);
        const Pb__Entry *was = entries_find(earlier, key);
        if (was == NULL || !bytes_equal(wire_bytes(was->value), value))
            TRY(check_lance_setting(draft, key, bytes_to_text(draft->arena, value), err));
    }
    return STATUS_OK;
}

/* The store refuses a location outside the operator's roots, whether or not anything is there. */
static enum status check_base(struct draft *draft, const Pb__BasePath *base, struct error *err)
{
    const char *probe =
        arena_printf(draft->arena, "%s/_versions/base", path_to_location(draft->arena, base->path));
    const struct input *found;
    enum status status = inputs_size(draft->context->inputs, probe, &found, err);
    if (status == STATUS_FORBIDDEN || status == STATUS_INVALID)
        return error_set(err, STATUS_FORBIDDEN,
                         "the base path \"%.300s\" is not under the warehouse or a root that the "
                         "daemon was given with --allow-root",
                         base->path);
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

enum status settings_check(struct draft *draft, struct error *err)
{
    const Pb__Manifest *header = &draft->header, *before = draft->head ? draft->head->header : NULL;
    if (before == NULL || header->config != before->config)
        TRY(check_config(draft, before == NULL ? (struct entries){0} : ENTRIES(before, config),
                         err));
    if (before == NULL || header->table_metadata != before->table_metadata)
        TRY(check_text("table metadata", ENTRIES(header, table_metadata), err));
    enum status pending = STATUS_OK;
    for (size_t i = 0;
         i < header->n_base_paths && (before == NULL || header->base_paths != before->base_paths);
         i++) {
        bool known = false;
        for (size_t j = 0; before != NULL && j < before->n_base_paths; j++)
            known |= text_equal(before->base_paths[j]->path, header->base_paths[i]->path);
        if (!known)
            GATHER(pending, check_base(draft, header->base_paths[i], err));
    }
    return pending;
}
