#include "server/cli/commands.h"
#include "server/cli/options.h"
#include "server/routes/areas.h"

#include <stdio.h>

static json_t *route_json(const struct route *route)
{
    static const char *const scopes[] = {[SCOPE_PUBLIC] = "public",
                                         [SCOPE_CALLER] = "caller",
                                         [SCOPE_NAMESPACE] = "namespace",
                                         [SCOPE_TABLE] = "table"};
    return json_pack("{s:s,s:s,s:s,s:s,s:s?,s:b}", "method", route->method, "path", route->pattern,
                     "scope", scopes[route->scope], "role", role_name(route->role), "query",
                     route->query, "large_body", route->large_body);
}

int routes_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "routes",
        .description = "Prints every HTTP route as JSON. A route's scope is `public` (no token), "
                       "`caller` (any\n"
                       "token; the reply holds what it may see), or `namespace` or `table` (the "
                       "role, on {id}).\n",
        .examples = "  lance-commitd routes | jq -r '.[] | select(.role == \"admin\") | .path'\n",
    };
    int exit_code;
    if (!options_parse(arena, &usage, argc, argv, NULL, &exit_code))
        return exit_code;

    json_t *routes = json_array();
    for (const struct route *const *area = route_areas; *area != NULL; area++) {
        for (const struct route *route = *area; route->method != NULL; route++)
            json_array_append_new(routes, route_json(route));
    }
    json_dumpf(routes, stdout, JSON_INDENT(2));
    json_decref(routes);
    putchar('\n');
    return 0;
}
