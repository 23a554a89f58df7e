/* Gives their names to the tables that LanceDB made in its own namespaces. Any thread.
 *
 * LanceDB keeps such a table in a folder like 6299e101_team$events, at the top of its directory,
 * and lists it in the Lance table __manifest. The daemon reads no values, so it goes by the
 * folders. */
#pragma once

#include "server/catalog/listing.h"

/* Registers each such folder that has never had a name here, and adds the names to `adopted`. A
 * folder whose name is taken or in doubt is left alone, with a warning in the log. */
MUST_USE enum status lancedb_adopt(struct store *store, struct arena *arena, id_list *adopted,
                                   struct error *err);
