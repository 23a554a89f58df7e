/* Update MemWAL state: records that rows of Lance's write-ahead log are in the table. It changes
 * nothing but the MemWAL's index, and is checked against that index at the head. */
#include "core/commit/edits/mem_wal.h"

const struct operation_type operation_type_wal_state = {
    .conflicts = conflicts_with_replaced_table,
    .apply = mem_wal_advance,
    .check_staged = mem_wal_check_staged,
};
