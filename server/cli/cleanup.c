/* `lance-commitd cleanup`. */
#include "core/policy/rules.h"
#include "server/audit/audit.h"
#include "server/cli/client/terminal.h"
#include "server/cli/commands.h"
#include "server/cli/place.h"
#include "server/maintenance/leftovers.h"
#include "server/maintenance/temporaries.h"
#include "server/policy/policies.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NOT_GIVEN UINT64_MAX

struct cleaning {
    struct place place;
    struct retention given;
    uint64_t audit_age_ms;
    bool deletes, json, verbose;
    struct cleanup cleanup;
    bool found_any, failed;
};

/* An option beats the policy's retention rule, which beats the default. */
static enum status choose_retention(const struct cleaning *run, struct arena *arena,
                                    const struct listed_table *table, struct retention *out,
                                    struct error *err)
{
    const struct policy *policy;
    TRY(policies_resolve(run->place.store, arena, &table->id, &table->entry, &policy, NULL, err));
    bool has_rule = policy != NULL && policy->retention != NULL;
    const struct retention *given = &run->given,
                           usual = has_rule ? *policy->retention : RETENTION_DEFAULT;
    *out = (struct retention){
        given->older_than_ms == NOT_GIVEN ? usual.older_than_ms : given->older_than_ms,
        given->keep_versions == NOT_GIVEN ? usual.keep_versions : given->keep_versions,
        given->grace_ms == NOT_GIVEN ? usual.grace_ms : given->grace_ms,
        /* Whoever names an age, as for an erasure, means it. */
        given->older_than_ms == NOT_GIVEN ? usual.readers_ms : 0};
    if (has_rule && out->older_than_ms >= usual.older_than_ms &&
        out->keep_versions >= usual.keep_versions)
        return STATUS_OK;
    finding_list violations = {0}, warnings = {0};
    return policy_check_action(arena, policy, ACTION_DELETE_VERSIONS, NULL, &violations, &warnings,
                               err);
}

static void print_report(const struct cleaning *run, struct arena *arena, const char *name,
                         const struct cleanup_report *report)
{
    size_t counts[OBJECT_DETACHED] = {0};
    for (size_t i = 0; i < report->files.count; i++)
        counts[report->files.items[i].kind]++;
    json_t *line =
        json_give(arena, json_pack("{s:o, s:b, s:o, s:o, s:o}", "table", json_text(name), "deleted",
                                   run->deletes, "versions", json_u64(report->versions.count),
                                   "kept_versions", json_u64(report->kept_versions), "bytes",
                                   json_u64(report->bytes)));
    const char *kinds = "";
    for (enum object_kind kind = 0; kind < ARRAY_LEN(counts); kind++) {
        json_object_set_new(line, object_kind_name(kind), json_u64(counts[kind]));
        if (counts[kind] > 0)
            kinds = arena_printf(arena, "%s, %s %zu", kinds, object_kind_name(kind), counts[kind]);
    }
    if (!run->json)
        terminal_line(arena, "%s: %s %" PRIu64 " bytes: versions %zu of %" PRIu64 "%s", name,
                      run->deletes ? "removed" : "would remove", report->bytes,
                      report->versions.count, report->versions.count + report->kept_versions,
                      kinds);
    json_t *paths = json_give(arena, json_array());
    for (size_t i = 0; run->verbose && i < report->versions.count + report->files.count; i++) {
        const struct doomed *doomed = i < report->versions.count
                                          ? &report->versions.items[i]
                                          : &report->files.items[i - report->versions.count];
        if (run->json)
            json_array_append_new(paths, json_text(doomed->location));
        else
            terminal_line(arena, "  %s", doomed->location);
    }
    if (run->verbose)
        json_object_set(line, "objects", paths);
    if (run->json)
        terminal_json(line);
}

static void clean_one(struct cleaning *run, const struct listed_table *table)
{
    struct arena *arena = arena_new();
    struct retention retention;
    struct cleanup_report report;
    struct error err;
    enum status status = choose_retention(run, arena, table, &retention, &err);
    if (status == STATUS_OK)
        status = cleanup_table(&run->cleanup, arena, table, &retention, &report, &err);
    if (status == STATUS_OK) {
        run->found_any |= report.versions.count + report.files.count > 0;
        print_report(run, arena, table->id.text, &report);
    } else if (run->json) {
        terminal_json(json_give(
            arena, json_pack("{s:o, s:s, s:o}", "table", json_text(table->id.text), "reason",
                             status_reason(status), "error", json_text(err.message))));
    } else {
        cli_fail(EXIT_FAILURE, "%s: %s", table->id.text, terminal_text(arena, err.message));
    }
    run->failed |= status != STATUS_OK;
    fflush(stdout);
    arena_free(arena);
}

/* Scripts take each object that --json prints for a table's, so with it this goes to standard
 * error. */
static void print_leftovers(const struct cleaning *run, struct arena *arena,
                            const struct leftovers *leftovers, size_t segments)
{
    FILE *out = run->json ? stderr : stdout;
    for (size_t i = 0; i < leftovers->purged.count; i++)
        fprintf(out, "%s: %s the dropped table\n", terminal_text(arena, leftovers->purged.items[i]),
                run->deletes ? "purged" : "would purge");
    fprintf(out,
            "The catalog: %s the records of %zu dropped tables, %zu old horizons and %zu audit "
            "segments\n",
            run->deletes ? "removed" : "would remove", leftovers->forgotten, leftovers->generations,
            segments);
}

/* `table` is NULL for the whole warehouse. Sets `*found` if there was anything to remove. */
static enum status clean_catalog(struct cleaning *run, struct arena *arena,
                                 const struct listed_table *table, struct audit *audit, bool *found,
                                 struct error *err)
{
    const struct table_list *all = run->cleanup.tables;
    struct leftovers leftovers = {
        .cleanup = &run->cleanup,
        .grace_ms = run->given.grace_ms == NOT_GIVEN ? GRACE_BY_POLICY : run->given.grace_ms};
    size_t segments = 0;
    enum status status = table == NULL ? leftovers_of_drops(&leftovers, arena, err) : STATUS_OK;
    if (status == STATUS_OK)
        status = leftovers_of_horizons(&leftovers, arena, table == NULL ? all->tables.items : table,
                                       table == NULL ? all->tables.count : 1, err);
    if (status == STATUS_OK && run->audit_age_ms != NOT_GIVEN)
        status = audit_trim(audit, run->audit_age_ms, run->cleanup.caller, !run->deletes, &segments,
                            err);
    *found = leftovers.purged.count + leftovers.forgotten + leftovers.generations + segments > 0;
    if (*found)
        print_leftovers(run, arena, &leftovers, segments);
    TRY(status);
    return run->deletes ? temporaries_remove_from_catalog(run->place.store, err) : STATUS_OK;
}

static enum status clean(struct cleaning *run, struct arena *arena, const char *path,
                         struct error *err)
{
    const struct place *place = &run->place;
    TRY(place_open(arena, path, !run->deletes, &run->place, err));
    if (!place->in_warehouse)
        return error_set(err, STATUS_INVALID,
                         "no folder above %s has a _catalog; give --warehouse, where cleanup "
                         "records its horizon for the daemons",
                         place->table);
    if (place->table != NULL && run->audit_age_ms != NOT_GIVEN)
        return error_set(
            err, STATUS_INVALID,
            "the audit log is the whole warehouse's; give its path for --audit-older-than");
    struct table_list *tables = NEW(arena, struct table_list);
    TRY(table_list_read(place->store, arena, tables, err));
    TRY(table_list_find_loans(place->store, arena, tables, NULL, err));
    struct audit *audit = audit_open(place->store);
    run->cleanup =
        (struct cleanup){place->store, run->deletes ? audit : NULL, tables, NULL, "command line"};
    const struct listed_table *matched = NULL;
    for (size_t i = 0; i < tables->tables.count; i++) {
        if (place->table == NULL ||
            text_equal(place->table, tables->tables.items[i].entry.location))
            clean_one(run, matched = &tables->tables.items[i]);
    }
    enum status status = STATUS_OK;
    bool found = false;
    if (place->table == NULL || matched != NULL)
        status =
            clean_catalog(run, arena, place->table == NULL ? NULL : matched, audit, &found, err);
    run->found_any |= found;
    audit_close(audit);
    if (status != STATUS_OK || matched != NULL || found)
        return status;
    return error_set(err, STATUS_TABLE_NOT_FOUND, "the warehouse %s has no table%s%s",
                     store_warehouse(place->store), place->table == NULL ? "" : " at ",
                     place->table == NULL ? "" : place->table);
}

int cleanup_main(struct arena *arena, int argc, char **argv)
{
    struct cleaning run = {.given = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, 0},
                           .audit_age_ms = NOT_GIVEN};
    struct cli_option options[7 + place_option_count] = {
        {"delete", NULL, "Remove it; without this, only report", .flag = &run.deletes},
        {"older-than", "TIME",
         "Expire versions that were replaced this long ago (the policy's, or 7d)",
         .milliseconds = &run.given.older_than_ms, .max = RETENTION_MS_MAX},
        {"keep-versions", "N", "Always keep this many of the newest (the policy's, or 1)",
         .number = &run.given.keep_versions, .min = 1, .max = INT64_MAX},
        {"grace", "TIME", "Keep every file younger than this (the policy's, or 7d)",
         .milliseconds = &run.given.grace_ms, .max = RETENTION_MS_MAX},
        {"audit-older-than", "TIME",
         "For a warehouse: also remove the audit events that are this old",
         .milliseconds = &run.audit_age_ms, .max = RETENTION_MS_MAX},
        {"verbose", NULL, "Name each object", .flag = &run.verbose},
        {"json", NULL, "Print one JSON object for each table", .flag = &run.json},
    };
    place_options(&run.place, options + 7);
    const struct cli_usage usage = {
        .synopsis = "cleanup PATH [OPTIONS]",
        .description =
            "Expires the old versions of a table, or of each table in a warehouse, and "
            "removes the files\n"
            "that nothing needs. Heads, tags and branches stay. It is safe beside "
            "running daemons, and\n"
            "needs none. For a warehouse it also purges the dropped tables whose period is over.\n"
            "Exits 1 if a table was refused or could not be finished.\n",
        .examples =
            "  lance-commitd cleanup ./warehouse\n"
            "  lance-commitd cleanup s3://bucket/lake/events.lance --older-than 6h --delete\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    text_list operands = {0};
    int exit_code;
    if (!options_parse(arena, &usage, argc, argv, &operands, &exit_code))
        return exit_code;
    json_object_seed(0);
    struct error err;
    if (clean(&run, arena, operands.items[0], &err) != STATUS_OK)
        return cli_fail(EXIT_FAILURE, "%s", err.message);
    if (run.found_any && !run.deletes && !run.json)
        puts("Nothing was removed. Add --delete to do so.");
    return run.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
