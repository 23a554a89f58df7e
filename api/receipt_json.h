/* Receipts as JSON. Results live in the reader's arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/commit/request.h"

/* Reads an array of receipts, or nothing, and sorts them by key. */
receipt_list receipts_from_json(struct json_at at);
json_t *receipts_to_json(const receipt_list *receipts);
