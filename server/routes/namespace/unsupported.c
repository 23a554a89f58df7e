/* The protocol's calls that the daemon does not serve, each with what to do instead. */
#include "server/router/request.h"

static enum status needs_engine(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, STATUS_UNSUPPORTED,
                     "this call reads or writes rows, and the daemon has no query engine; send it "
                     "to a worker (lance-commit worker --listen), or open the "
                     "table with a Lance or LanceDB client, without pushdown, and do it there: its "
                     "commit still goes through the daemon");
}

static enum status needs_jobs(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, STATUS_UNSUPPORTED,
                     "the daemon runs no jobs; compute the values with a Lance client and commit "
                     "them to a table");
}

static enum status spans_tables(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, STATUS_UNSUPPORTED,
                     "the daemon cannot commit to several tables at once; send each table its own "
                     "declare, version/create, version/delete or deregister");
}

static enum status alters_transaction(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, STATUS_UNSUPPORTED,
                     "a transaction is finished by the time it has an id and cannot be altered; to "
                     "undo one, restore the version before it");
}

#define ENGINE_ROUTE(call, role)                                                                   \
    {                                                                                              \
        "POST", "/v1/table/{id}/" call, SCOPE_TABLE, role, needs_engine, .large_body = true        \
    }

const struct route unsupported_routes[] = {
    ENGINE_ROUTE("create", ROLE_WRITE),
    ENGINE_ROUTE("insert", ROLE_WRITE),
    ENGINE_ROUTE("merge_insert", ROLE_WRITE),
    ENGINE_ROUTE("update", ROLE_WRITE),
    ENGINE_ROUTE("delete", ROLE_WRITE),
    ENGINE_ROUTE("add_columns", ROLE_ALTER),
    ENGINE_ROUTE("create_index", ROLE_WRITE),
    ENGINE_ROUTE("create_scalar_index", ROLE_WRITE),
    ENGINE_ROUTE("query", ROLE_READ),
    ENGINE_ROUTE("explain_plan", ROLE_READ),
    ENGINE_ROUTE("analyze_plan", ROLE_READ),
    {"POST", "/v1/table/{id}/backfill_column", SCOPE_TABLE, ROLE_WRITE, needs_jobs, .query = NULL},
    {"POST", "/v1/materialized_view/{id}/create", SCOPE_TABLE, ROLE_WRITE, needs_jobs,
     .query = NULL},
    {"POST", "/v1/materialized_view/{id}/refresh", SCOPE_TABLE, ROLE_WRITE, needs_jobs,
     .query = NULL},
    {"POST", "/v1/table/batch-commit", SCOPE_CALLER, ROLE_READ, spans_tables, .query = NULL},
    {"POST", "/v1/table/version/batch-create", SCOPE_CALLER, ROLE_READ, spans_tables,
     .query = NULL},
    {"POST", "/v1/transaction/{id}/alter", SCOPE_CALLER, ROLE_READ, alters_transaction,
     .query = NULL},
    {0},
};
