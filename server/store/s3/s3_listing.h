/* A LIST call as a series of pages, on stores that list in any of the known orders. Used by the
 * thread that runs the batch. */
#pragma once

#include "server/store/s3/s3_dialect.h"
#include "server/store/task.h"

/* All zeros before the first page, but for `order`. */
struct s3_listing {
    enum listing_order order;
    const char *page_token;
    const char *last_name; /* the greatest so far, wanted or not, without a folder's "/" */
};

enum page_result {
    PAGE_LAST,      /* the call has its entries */
    PAGE_MORE,      /* ask for the next page */
    PAGE_UNSORTED,  /* the store broke its order; the listing starts again with ORDER_NONE */
    PAGE_MALFORMED, /* nothing has changed */
};

const char *s3_listing_query(struct arena *arena, const struct s3_listing *listing,
                             const struct store_task *task);
/* Entries go into `arena`; `scratch` need only last for this call. */
enum page_result s3_listing_accept(struct arena *arena, struct arena *scratch,
                                   struct s3_listing *listing, const struct store_task *task,
                                   struct bytes body);
