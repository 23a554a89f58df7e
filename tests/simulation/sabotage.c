/* Safety rules with an off switch. The linker sends the daemon's calls of these functions here, so
 * the daemon's own code has no such switch. storage.c has one more. */
#include "core/history/landing.h"
#include "server/idempotency/journal_internal.h"
#include "tests/simulation/world.h"

__typeof__(landing_of) __real_landing_of;
__typeof__(journal_doubts) __real_journal_doubts;
__typeof__(journal_has_expired) __real_journal_has_expired;

enum landing __wrap_landing_of(struct arena *scratch, const struct landing_facts *facts)
{
    return world.sabotage == SABOTAGE_LANDING ? LANDING_BUILT_ON
                                              : __real_landing_of(scratch, facts);
}

bool __wrap_journal_doubts(const struct journal *journal, const struct commit_request *request,
                           int64_t newest_file_ns)
{
    return world.sabotage != SABOTAGE_GAPS &&
           __real_journal_doubts(journal, request, newest_file_ns);
}

bool __wrap_journal_has_expired(const struct journal *journal, int64_t time_ns, int64_t age_ns)
{
    return __real_journal_has_expired(journal, time_ns,
                                      world.sabotage == SABOTAGE_KEY_AGE ? INT64_MAX : age_ns);
}
