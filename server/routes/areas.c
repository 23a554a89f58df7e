#include "server/routes/areas.h"

/* clang-format off */
#define ROUTE_AREAS(X) \
    X(commit_routes) \
    X(reading_routes) \
    X(assigned_routes) \
    X(staged_routes) \
    X(version_routes) \
    X(table_description_routes) \
    X(table_name_routes) \
    X(namespace_routes) \
    X(dropped_routes) \
    X(ref_routes) \
    X(index_routes) \
    X(alter_routes) \
    X(unsupported_routes) \
    X(operations_routes) \
    X(table_metrics_routes) \
    X(upkeep_routes) \
    X(policy_routes) \
    X(definition_routes) \
    X(audit_routes) \
    X(access_routes) \
    X(summary_routes) \
    X(console_routes) \
    /* the end of the list */
/* clang-format on */

#define AREA_DECLARATION(name) extern const struct route name[];
ROUTE_AREAS(AREA_DECLARATION)
#define AREA_ROW(name) name,
const struct route *const route_areas[] = {ROUTE_AREAS(AREA_ROW) NULL};
