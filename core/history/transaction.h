/* Questions about a Lance Transaction that do not need the table. Any thread. */
#pragma once

#include "core/format/rowset.h"
#include "core/history/operation.h"
#include "core/wire/wire.h"

#define PROPERTY_COMMIT_MESSAGE "__lance_commit_message"

/* Where the hashes of a KeySummary are. */
enum { KEYS_HERE, KEYS_IN_FILE, KEYS_NOT_LISTED };

enum update_mode { UPDATE_ROWS = 0, UPDATE_COLUMNS = 1 };

/* Unpacks a transaction, bringing the older spellings of Rewrite, Update and UpdateConfig up to
 * date. An operation that we do not know leaves operation_of unknown. */
MUST_USE enum status transaction_unpack(struct arena *arena, struct bytes encoded,
                                        Pb__Transaction **out, struct error *err);
/* The fragments that it updates, removes, rewrites or replaces a file of. */
rowset *transaction_touched(struct arena *arena, const Pb__Transaction *transaction);
/* Those of them that it removes. */
rowset *transaction_removed(struct arena *arena, const Pb__Transaction *transaction);
typedef LIST(Pb__Fragment *) fragment_list;
/* The new fragments that it brings, borrowed. */
fragment_list transaction_added(struct arena *arena, const Pb__Transaction *transaction);
/* Its own form of a fragment that a Delete or an Update changes, or NULL. */
const Pb__Fragment *transaction_updated(const Pb__Transaction *transaction, uint64_t fragment_id);
/* Its commit message, or NULL. */
const char *transaction_message(struct arena *arena, const Pb__Transaction *transaction);

/* Whether it is a rewrite that says its rows keep their order. It may be NULL. */
bool transaction_keeps_order(const Pb__Transaction *transaction);
/* Whether it is an update that gives existing fragments new files. */
bool transaction_writes_columns(const Pb__Transaction *transaction);
/* Whether it is a data replacement that says it only moves values to other files. */
bool transaction_repacks(const Pb__Transaction *transaction);
/* The transaction as a manifest holds it: without long lists of key hashes, which every reader of
 * the version would have to pass over. Returns `whole` itself if it has none. */
const Pb__Transaction *transaction_without_long_keys(struct arena *arena,
                                                     const Pb__Transaction *whole);
