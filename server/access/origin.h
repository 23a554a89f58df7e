/* Keeps web pages of other origins from driving the daemon through a visitor's browser.
 * Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* A page can point its own name at our address and so become "same origin". Without tokens,
 * therefore, Host must be an address, localhost or one of the `allowed` names. */
MUST_USE enum status origin_check_host(const char *host, const text_list *allowed,
                                       struct error *err);
/* A browser's Origin, if there is one, must be the Host or one of the `allowed` names. */
MUST_USE enum status origin_check(const char *origin, const char *host, const text_list *allowed,
                                  struct error *err);
