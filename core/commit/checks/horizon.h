/* Keeps a commit from relying on what cleanup may have deleted. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* STATUS_VERSION_NOT_FOUND if the source of a clone is expired; any other request passes. */
MUST_USE enum status horizon_check_clone(struct draft *draft, struct error *err);
/* STATUS_CONFLICT if the request was based on an expired version. */
MUST_USE enum status horizon_check_read_version(const struct draft *draft, struct error *err);
/* For a file that the request brings and the head lacks. STATUS_FILE_MISMATCH. */
MUST_USE enum status horizon_check_file(struct draft *draft, const struct input *file,
                                        struct error *err);
