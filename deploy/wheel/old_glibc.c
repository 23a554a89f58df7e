/* Debian 12's expat seeds its hash tables with a function that came in glibc 2.36. The wheel links
 * expat statically, against this definition. */
#include "server/base/system.h"

#include <stdlib.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
void arc4random_buf(void *buffer, size_t length)
{
    system_random(buffer, length);
}
