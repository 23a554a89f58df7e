/* `lance-commitd verify`. */
#include "server/maintenance/verify.h"
#include "server/catalog/horizons.h"
#include "server/cli/client/terminal.h"
#include "server/cli/commands.h"
#include "server/cli/place.h"
#include "server/idempotency/journal.h"
#include "server/maintenance/table_list.h"
#include "server/maintenance/verify_audit.h"
#include "server/policy/policies.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum verdict { VERDICT_SOUND, VERDICT_DAMAGED, VERDICT_UNKNOWN };
enum { bar_width = 30 };

struct verifying {
    struct place place;
    struct verify_options options;
    bool json;
    size_t done, total; /* tables */
    int percent;        /* as last drawn; -1 while there is no bar */
    enum verdict verdict;
};

static void draw_bar(void *context, double fraction)
{
    struct verifying *run = context;
    int percent = (int)(100 * ((double)run->done + fraction) / (double)run->total + 0.5);
    if (percent == run->percent)
        return;
    run->percent = percent;
    fputs("\r[", stderr);
    for (int i = 0; i < bar_width; i++)
        fputc(i < percent * bar_width / 100 ? '#' : '.', stderr);
    fprintf(stderr, "] %3d%%  table %zu of %zu", percent, run->done + 1, run->total);
}

/* Damage is certain, so it outweighs doubt. */
static enum verdict worse(enum verdict a, enum verdict b)
{
    return a == VERDICT_DAMAGED || b == VERDICT_DAMAGED ? VERDICT_DAMAGED : MAX(a, b);
}

static json_t *version_or_null(uint64_t version)
{
    return version == 0 ? json_null() : json_u64(version);
}

static void print_json(const char *name, enum verdict verdict, const struct verify_report *report)
{
    static const char *const verdicts[] = {"sound", "damaged", "unknown"};
    json_t *branches = json_array(), *findings = json_array();
    for (size_t i = 0; i < report->branches.count; i++) {
        const struct verify_branch *branch = &report->branches.items[i];
        json_array_append_new(branches,
                              json_pack("{s:o, s:o, s:o, s:o}", "branch", json_text(branch->name),
                                        "versions", json_u64(branch->versions), "head",
                                        json_u64(branch->head), "last_good_version",
                                        version_or_null(branch->last_good)));
    }
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct verify_finding *finding = report->findings.items[i];
        json_array_append_new(findings,
                              json_pack("{s:b, s:o, s:o, s:o, s:o}", "fault", finding->is_fault,
                                        "branch", json_text(finding->branch), "first_version",
                                        version_or_null(finding->first_version), "last_version",
                                        version_or_null(finding->last_version), "message",
                                        json_text(finding->message)));
    }
    json_t *line = json_pack("{s:o, s:s, s:o, s:o}", "table", json_text(name), "verdict",
                             verdicts[verdict], "branches", branches, "findings", findings);
    terminal_json(line);
    json_decref(line);
}

static const char *describe_place(struct arena *arena, const struct verify_finding *finding)
{
    const char *branch =
        finding->branch == NULL ? "" : arena_printf(arena, " of branch %s", finding->branch);
    if (finding->first_version == 0)
        return "";
    if (finding->first_version == finding->last_version)
        return arena_printf(arena, " in version %" PRIu64 "%s", finding->first_version, branch);
    return arena_printf(arena, " in versions %" PRIu64 " to %" PRIu64 "%s", finding->first_version,
                        finding->last_version, branch);
}

static void print_text(struct arena *arena, const char *name, enum verdict verdict,
                       const struct verify_report *report)
{
    static const char *const verdicts[] = {"sound", "DAMAGED", "could not tell"};
    uint64_t versions = 0;
    for (size_t i = 0; i < report->branches.count; i++)
        versions += report->branches.items[i].versions;
    terminal_line(arena, "%s: %s (%" PRIu64 " version%s checked)", name, verdicts[verdict],
                  versions, versions == 1 ? "" : "s");
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct verify_finding *finding = report->findings.items[i];
        terminal_line(arena, "  %s%s: %s", finding->is_fault ? "fault" : "unchecked",
                      describe_place(arena, finding), finding->message);
    }
    for (size_t i = 0; verdict != VERDICT_SOUND && i < report->branches.count; i++) {
        const struct verify_branch *branch = &report->branches.items[i];
        terminal_line(arena, "  last good version of %s: %s (the head is %" PRIu64 ")",
                      branch->name == NULL ? "main" : branch->name,
                      branch->last_good == 0 ? "none"
                                             : arena_printf(arena, "%" PRIu64, branch->last_good),
                      branch->head);
        if (branch->head_is_torn && branch->last_good != 0)
            terminal_line(
                arena,
                "    to go back to it, POST {\"operation\": \"restore\", \"version\": %" PRIu64
                "} to a daemon's /v1/table/%s/commit%s%s",
                branch->last_good, name,
                branch->name == NULL ? "" : "?branch=", branch->name == NULL ? "" : branch->name);
    }
}

static void conclude(struct verifying *run, struct arena *arena, const char *name,
                     const struct verify_report *report)
{
    enum verdict verdict = VERDICT_SOUND;
    for (size_t i = 0; i < report->findings.count; i++)
        verdict =
            worse(verdict, report->findings.items[i]->is_fault ? VERDICT_DAMAGED : VERDICT_UNKNOWN);
    if (run->percent >= 0)
        fputs("\r\033[K", stderr);
    run->percent = -1;
    if (run->json)
        print_json(name, verdict, report);
    else
        print_text(arena, name, verdict, report);
    fflush(stdout);
    run->verdict = worse(run->verdict, verdict);
    run->done++;
}

/* What a daemon must read before it commits to the table. */
static enum status check_records(struct store *store, struct arena *arena,
                                 const struct listed_table *table, struct error *err)
{
    const struct policy *policy;
    struct stored_horizon horizon;
    TRY(policies_resolve(store, arena, &table->id, &table->entry, &policy, NULL, err));
    TRY(horizons_read(store, arena, table->entry.uid, &horizon, NULL, err));
    struct journal *journal = journal_new(store, table->entry.uid, NULL, 0);
    enum status status = journal_load(journal, err);
    journal_unref(journal);
    return status;
}

static void verify_warehouse(struct verifying *run, struct arena *arena)
{
    struct store *store = run->place.store;
    struct table_list tables;
    struct error err, failure;
    enum status status = table_list_read(store, arena, &tables, &failure);
    if (status == STATUS_OK && tables.tables.count == 0)
        status = error_set(&failure, STATUS_TABLE_NOT_FOUND, "it is no table, and holds none");
    run->total = tables.tables.count;
    for (size_t i = 0; i < tables.tables.count; i++) {
        const struct listed_table *table = &tables.tables.items[i];
        struct arena *scratch = arena_new();
        struct verify_report report =
            verify_table(store, scratch, table->entry.location, &run->options);
        if (check_records(store, scratch, table, &err) != STATUS_OK)
            verify_note(scratch, &report, &err);
        conclude(run, scratch, table->id.text, &report);
        arena_free(scratch);
    }
    /* The warehouse has a report of its own only if something is wrong with it. */
    struct verify_report report = {0};
    if (status != STATUS_OK)
        verify_note(arena, &report, &failure);
    if (status != STATUS_UNAVAILABLE)
        verify_audit(store, arena, &report);
    if (report.findings.count > 0)
        conclude(run, arena, store_warehouse(store), &report);
}

int verify_main(struct arena *arena, int argc, char **argv)
{
    struct verifying run = {.total = 1, .percent = -1};
    bool progress = isatty(STDERR_FILENO);
    struct cli_option options[3 + place_option_count] = {
        {"head-only", NULL, "Check only the newest version of each branch",
         .flag = &run.options.head_only},
        {"json", NULL, "Print one JSON object for each table", .flag = &run.json},
        {"progress", NULL, "Draw the progress bar even if standard error is no terminal",
         .flag = &progress},
    };
    place_options(&run.place, options + 3);
    const struct cli_usage usage = {
        .synopsis = "verify PATH [OPTIONS]",
        .description = "Checks every version of a table, or of each table in a warehouse, and "
                       "changes nothing.\n"
                       "It needs no daemon. Exits 0 if all is sound, 1 for damage, and 2 if it "
                       "could not tell.\n",
        .examples = "  lance-commitd verify ./warehouse\n"
                    "  lance-commitd verify s3://bucket/lake/team/events.lance --head-only\n",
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
    if (place_open(arena, operands.items[0], true, &run.place, &err) != STATUS_OK)
        return cli_fail(VERDICT_UNKNOWN, "%s", err.message);
    run.options.progress = progress ? draw_bar : NULL;
    run.options.context = &run;
    if (run.place.table == NULL) {
        verify_warehouse(&run, arena);
    } else {
        struct verify_report report =
            verify_table(run.place.store, arena, run.place.table, &run.options);
        conclude(&run, arena, run.place.table, &report);
    }
    return (int)run.verdict;
}
