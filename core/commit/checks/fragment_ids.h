/* A fragment id is used once: indices and older transactions go on naming a fragment that has been
 * removed, and would take its successor for it. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Checks that each new fragment with an id below the head's counter takes it from a reservation
 * that has never been used. */
MUST_USE enum status fragment_ids_check(struct draft *draft, struct error *err);
