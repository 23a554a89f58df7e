#include "core/commit/conflict.h"

#include "core/commit/checks/horizon.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

enum { history_versions_max = 100000 };

static const struct conflict_rule *rules_after(const struct draft *draft,
                                               const struct change *change)
{
    static const struct conflict_rule none[] = {{0}};
    static const struct conflict_rule unreadable[] = {{AFTER(UNKNOWN), RETRY, always}, {0}};
    if (change->operation == OPERATION_UNKNOWN)
        return unreadable;
    /* An upgrade changes no meaning; what races it is judged against the upgraded table. */
    if (operation_parse(change_operation_name(change)) == OPERATION_UPGRADE)
        return none;
    const struct conflict_rule *rules = operation_type_of(draft->operation)->conflicts;
    return rules != NULL ? rules : none;
}

enum status conflict_check(struct draft *draft, struct schema_effect effect, struct error *err)
{
    if (draft->since.count == 0)
        return STATUS_OK;
    assert(draft->head != NULL && draft->read_version + draft->since.count == draft->head->version);
    struct race race = {.schema = draft->head->schema,
                        .mine = draft->transaction,
                        .touched = transaction_touched(draft->arena, draft->transaction),
                        .effect = effect};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < draft->since.count; i++) {
        race.change = draft->since.items[i];
        race.theirs = race.change->transaction;
        assert(race.theirs != NULL || race.change->operation == OPERATION_UNKNOWN);
        for (const struct conflict_rule *rule = rules_after(draft, race.change); rule->after != 0;
             rule++) {
            bool retryable = rule->verdict == RETRY;
            /* Keep looking after a retryable one: a later version may rule a retry out. */
            if (!(rule->after & 1U << race.change->operation) || (status != STATUS_OK && retryable))
                continue;
            race.arena = arena_new();
            const char *obstacle = rule->condition(&race);
            if (obstacle != NULL)
                status = error_conflict(
                    err, race.change->version, retryable,
                    "this %s read version %" PRIu64 ", and version %" PRIu64 " (%s) %s",
                    operation_name(draft->operation), draft->read_version, race.change->version,
                    change_operation_name(race.change), obstacle);
            arena_free(race.arena);
            if (obstacle != NULL && !retryable)
                return status;
        }
    }
    return status;
}

enum status conflict_load_history(struct draft *draft, struct error *err)
{
    if (draft->head == NULL || draft->read_version == 0)
        return STATUS_OK;
    uint64_t head = draft->head->version;
    if (draft->read_version > head)
        return error_set(err, STATUS_INVALID,
                         "read_version is %" PRIu64 ", but the table's newest version is %" PRIu64,
                         draft->read_version, head);
    TRY(horizon_check_read_version(draft, err));
    if (head - draft->read_version > history_versions_max)
        return error_conflict(err, head, true, "read_version %" PRIu64 " is over %d versions old",
                              draft->read_version, history_versions_max);
    enum status pending = STATUS_OK;
    for (uint64_t version = draft->read_version + 1; version <= head; version++) {
        const struct change *change;
        enum status status = inputs_change(draft->context->inputs, version, &change, err);
        if (status == STATUS_NOT_FOUND)
            return error_conflict(err, version, true,
                                  "version %" PRIu64 ", after read_version %" PRIu64
                                  ", has been cleaned up, so what it changed cannot be checked",
                                  version, draft->read_version);
        GATHER(pending, status);
        if (status == STATUS_OK)
            LIST_PUSH(draft->arena, &draft->since, change);
    }
    return pending;
}
