/* Which certificates libcurl trusts. Any thread. */
#pragma once

#include <curl/curl.h>

/* Makes the handle trust those in `ca_file`, or the system's if that is NULL. */
void trust_set(CURL *easy, const char *ca_file);
