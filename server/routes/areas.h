/* The route table. Each area is an array of `struct route`, ended by {0}, in a file of its own. The
 * first route that fits a request takes it. Any thread. */
#pragma once

#include "server/router/request.h"

/* Every area, and then NULL. */
extern const struct route *const route_areas[];
