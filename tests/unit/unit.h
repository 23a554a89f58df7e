/* What a unit test file gives to main.c. Each *_test.c is a program of its own. */
#pragma once

#include <check.h>

/* Adds the file's tests to `tests`. */
void unit_register(TCase *tests);
