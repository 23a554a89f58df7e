#include "core/base/error.h"
#include "tests/unit/unit.h"

START_TEST(what_is_wrapped_as_unavailable_may_be_retried)
{
    struct error err;
    error_set(&err, STATUS_OUTCOME_UNKNOWN, "no reply");
    ck_assert(!err.retryable);
    error_wrap(&err, STATUS_UNAVAILABLE, "a hold");
    ck_assert(err.retryable);
    ck_assert_str_eq(err.message, "a hold: no reply");
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, what_is_wrapped_as_unavailable_may_be_retried);
}
