/* The route table. Each area is an array of `struct route`, ended by {0}, in a file of its own. The
 * first route that fits a request takes it. */
#pragma once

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
    X(ref_routes) \
    X(index_routes) \
    X(alter_routes) \
    X(unsupported_routes) \
    X(operations_routes) \
    X(policy_routes) \
    X(audit_routes) \
    X(console_routes) \
    /* the end of the list */
/* clang-format on */
