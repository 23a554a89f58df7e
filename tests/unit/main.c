#include "tests/unit/unit.h"

int main(int argc, char **argv)
{
    (void)argc;
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, 120);
    unit_register(tests);
    Suite *suite = suite_create(argv[0]);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? 0 : 1;
}
