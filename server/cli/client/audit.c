/* Prints and follows the audit log. */
#include "server/base/system.h"
#include "server/cli/client/print.h"
#include "server/cli/client/remote.h"
#include "server/cli/commands.h"

#include <stdio.h>

enum { retry_ms = 1000, retries_max = 60 };

static const char *detail_of(struct arena *arena, const json_t *event)
{
    const char *detail = "";
    static const char *const parts[][2] = {
        {"reason", ""}, {"version", "version "}, {"branch", "on branch "}, {"message", ""}};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        if (json_object_get(event, parts[i][0]) != NULL)
            detail = arena_printf(arena, "%s%s%s%s", detail, *detail == '\0' ? "" : ", ",
                                  parts[i][1], terminal_member(arena, event, parts[i][0]));
    }
    return detail;
}

static void add_event(struct grid *grid, const json_t *event)
{
    struct arena *arena = grid->arena;
    grid_row(grid, terminal_time(arena, event, "time"), terminal_member(arena, event, "outcome"),
             terminal_member(arena, event, "caller"), terminal_member(arena, event, "action"),
             terminal_member(arena, event, "object"), detail_of(arena, event), NULL);
    text_list causes = list_causes(arena, event);
    for (size_t i = 0; i < causes.count; i++)
        grid_row(grid, arena_printf(arena, "    %s", causes.items[i]), NULL);
}

static void print_events(struct arena *arena, const json_t *body)
{
    const json_t *events = json_object_get(body, "events");
    struct grid grid = {.arena = arena};
    grid_row(&grid, "TIME", "OUTCOME", "WHO", "ACTION", "OBJECT", "DETAIL", NULL);
    for (size_t i = 0; i < json_array_size(events); i++)
        add_event(&grid, json_array_get(events, i));
    if (json_array_size(events) > 0)
        grid_print(&grid);
    else
        terminal_line(arena, "No events.");
}

static void print_stream(const struct remote *remote, const json_t *body, bool backwards)
{
    const json_t *events = json_object_get(body, "events");
    struct grid grid = {.arena = remote->arena};
    for (size_t i = 0, count = json_array_size(events); i < count; i++) {
        const json_t *event = json_array_get(events, backwards ? count - 1 - i : i);
        if (remote->json)
            terminal_json(event);
        else
            add_event(&grid, event);
    }
    grid_print(&grid);
    fflush(stdout);
}

/* Runs until it is interrupted. It outlasts a restart of the daemon, and misses nothing. */
static int follow(struct remote *remote, const char *path, const char *after)
{
    char cursor[32];
    snprintf(cursor, sizeof(cursor), "%s", after);
    int exit_code = 0;
    for (int failures = 0; exit_code == 0;) {
        struct remote poll = *remote;
        poll.arena = arena_new();
        const char *waiting = remote_query(&poll, path, "wait", "30");
        waiting = remote_query(&poll, waiting, "limit", "1000");
        struct answer answer =
            remote_call(&poll, "GET", remote_query(&poll, waiting, "after", cursor), NULL);
        if (answer_ok(&answer)) {
            failures = 0;
            print_stream(&poll, answer.body, false);
            snprintf(cursor, sizeof(cursor), "%s",
                     terminal_member(poll.arena, answer.body, "cursor"));
        } else if ((answer.status == 0 || answer.status >= 429) && ++failures < retries_max) {
            system_sleep_ms(retry_ms);
        } else {
            exit_code = remote_fail(&poll, &answer);
        }
        arena_free(poll.arena);
    }
    return exit_code;
}

int audit_main(struct arena *arena, int argc, char **argv)
{
    const char *filters[6] = {0}, *after = NULL;
    bool refused = false, following = false;
    uint64_t limit = 0;
    const struct cli_option options[] = {
        {"outcome", "OUTCOME", "accepted, refused, warned, or outside (written around the daemon)",
         .text = &filters[0]},
        {"namespace", "ID", "Only this namespace and all below it", .text = &filters[1]},
        {"caller", "NAME", "Only this token's requests", .text = &filters[2]},
        {"action", "NAME", "Such as append, drop_table or set_policy", .text = &filters[3]},
        {"since", "TIME", "From this date or RFC 3339 time, or this long ago, such as 1h",
         .text = &filters[4]},
        {"until", "TIME", "Up to such a time", .text = &filters[5]},
        {"refused", NULL, "Short for --outcome refused", .flag = &refused},
        {"limit", "N", "How many events; 0 for all", "20", .number = &limit},
        {"follow", NULL, "Print oldest first and wait for more; with --json, an event a line",
         .flag = &following},
        {"after", "CURSOR",
         "With --follow: go on after the event that had this `cursor`, or from the start with 0",
         .text = &after},
    };
    const struct cli_usage usage = {
        .synopsis = "audit [TABLE] [OPTIONS]",
        .description = "Prints who did what, newest first, with the cause of each refusal.\n",
        .examples = "  lance-commitd audit --refused --limit 1\n"
                    "  lance-commitd audit 'team$events' --since 1h\n"
                    "  lance-commitd audit --namespace team --follow --json\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    if (refused && filters[0] != NULL)
        return cli_fail(EXIT_USAGE, "--refused and --outcome exclude each other");
    if (after != NULL && !following)
        return cli_fail(EXIT_USAGE, "--after goes with --follow");
    if (refused)
        filters[0] = "refused";

    const char *path = remote_query(&remote, "/v1/audit", "table",
                                    remote.operands.count > 0 ? remote.operands.items[0] : NULL);
    for (size_t i = 0; i < ARRAY_LEN(filters); i++)
        path = remote_query(&remote, path, options[i].name, filters[i]);
    if (after != NULL)
        return follow(&remote, path, after);
    struct answer answer = remote_pages(&remote, path, "events", limit);
    if (!following || !answer_ok(&answer))
        return remote_show(&remote, &answer, print_events);
    print_stream(&remote, answer.body, true);
    return follow(&remote, path, terminal_member(arena, answer.body, "cursor"));
}
