/* The view route's answer, straight from storage. */
#include "api/snapshot_json.h"
#include "core/format/features.h"
#include "server/catalog/refs.h"
#include "server/cli/commands.h"
#include "server/cli/place.h"
#include "server/table/versions.h"

#include <stdio.h>
#include <stdlib.h>

struct view_settings {
    struct place place;
    uint64_t version;
    const char *tag, *branch, *fields, *output_encodings;
    bool indices;
};

static enum status find_manifest(struct arena *arena, const struct view_settings *settings,
                                 struct version_log *log, struct version *out, struct error *err)
{
    const char *table = settings->place.table, *branch = settings->branch;
    uint64_t version = settings->version;
    if (table == NULL)
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no Lance table at that path");
    if (settings->tag != NULL && (version != 0 || branch != NULL))
        return error_set(err, STATUS_INVALID, "--tag goes with neither --version nor --branch");
    if (branch != NULL && text_equal(branch, "main"))
        branch = NULL;
    if (branch != NULL)
        TRY(refs_check_branch_name(branch, err));
    if (settings->tag != NULL)
        TRY(refs_resolve_tag(log->store, arena, table, settings->tag, &branch, &version, err));
    log->location = refs_branch_location(arena, table, branch);
    version_list versions;
    TRY(versions_list(log, arena, false, &versions, err));
    if (versions.count == 0)
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no Lance table at %s",
                         log->location);
    if (version == 0)
        version = versions.items[versions.count - 1].version;
    TRY(versions_read_one(log, arena, NULL, version, out, err));
    return features_check_read(out->manifest->header, FEATURES_ALL, err);
}

static enum status print_views(struct arena *arena, const struct view_settings *settings,
                               struct store *store, struct error *err)
{
    struct version_log log = {.store = store};
    struct version found = {0};
    json_t *body;
    TRY(find_manifest(arena, settings, &log, &found, err));
    TRY(snapshot_outline(arena, found.manifest, settings->output_encodings, &body, err));
    json_object_set_new(body, "location", json_text(log.location));
    json_object_set_new(body, "storage_options",
                        pairs_to_json(store_client_options(store, arena, log.location)));
    enum status status = snapshot_add_views(arena, found.manifest,
                                            (struct view_options){.indices = settings->indices},
                                            settings->fields, body, err);
    struct bytes text = json_render(arena, body);
    TRY(status);
    if (fwrite(text.data, 1, text.len, stdout) != text.len || fflush(stdout) != 0)
        return error_set(err, STATUS_UNAVAILABLE, "cannot write to standard output");
    return STATUS_OK;
}

int view_main(struct arena *arena, int argc, char **argv)
{
    struct view_settings settings = {0};
    struct cli_option options[] = {
        [place_option_count] = {"version", "N", "A version other than the newest",
                                .number = &settings.version, .min = 1},
        {"tag", "NAME", "The version that a tag names", .text = &settings.tag},
        {"branch", "NAME", "A branch other than main", .text = &settings.branch},
        {"indices", NULL, "Keep the indices; never commit from such a view",
         .flag = &settings.indices},
        {"fields", "JSON", "Split by the layouts of these fields only", .text = &settings.fields},
        {"output-encodings", "JSON", "Override output encodings, by field",
         .text = &settings.output_encodings},
    };
    place_options(&settings.place, options);
    const struct cli_usage usage = {
        .synopsis = "view PATH [OPTIONS]",
        .description =
            "Prints the table at PATH, a directory or an s3:// location, as JSON with plain Lance\n"
            "manifests that together hold every fragment once. It needs no daemon and writes "
            "nothing.\n",
        .examples = "  lance-commitd view warehouse/team/events.lance > views.json\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    text_list operands = {0};
    int exit_code;
    if (!options_parse(arena, &usage, argc, argv, &operands, &exit_code))
        return exit_code;
    struct error err;
    enum status status = place_open(arena, operands.items[0], true, &settings.place, &err);
    if (status == STATUS_OK)
        status = print_views(arena, &settings, settings.place.store, &err);
    return status == STATUS_OK ? 0 : cli_fail(EXIT_FAILURE, "%s", err.message);
}
