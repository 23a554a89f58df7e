/* The store's callers rely on key order: the first names in _versions/ are the newest, and a page
 * of tables goes on after the last one's name. What is asked of the store depends on its own order:
 *
 *   of keys    start after the caller's name, and stop at its limit
 *   of names   start a little earlier, and read on until no unseen entry can sort before the limit
 *   none       read the whole folder
 *
 * Either way the entries are then sorted and cut. */
#include "server/store/s3/s3_listing.h"

#include "server/store/s3/sigv4.h"
#include "server/store/s3/xml.h"

#include <curl/curl.h>
#include <string.h>

enum { page_entries_max = 1000 };

static const char *folder_prefix(struct arena *arena, const struct store_task *task)
{
    return *task->path != '\0' ? arena_printf(arena, "%s/", task->path) : "";
}

/* A walk through a tree of names follows no order that its keys would show. */
static enum listing_order order_of(const struct s3_listing *listing, const struct store_call *call)
{
    return listing->order == ORDER_OF_NAMES && call->recursive ? ORDER_NONE : listing->order;
}

static const char *start_after(struct arena *arena, enum listing_order order, const char *after)
{
    if (after == NULL || order == ORDER_NONE)
        return "";
    if (order == ORDER_OF_KEYS)
        return after;
    /* The key "a/" follows "a.lance/", but the name "a" does not. So cut at the first character
     * that could be such a folder's end, and go back by one more. */
    size_t length = 0;
    while ((unsigned char)after[length] > '/')
        length++;
    while (length > 0 && ((unsigned char)after[--length] & 0xC0) == 0x80) {
    }
    return arena_strndup(arena, after, length);
}

const char *s3_listing_query(struct arena *arena, const struct s3_listing *listing,
                             const struct store_task *task)
{
    const struct store_call *call = task->call;
    enum listing_order order = order_of(listing, call);
    const char *prefix = sigv4_encode(arena, folder_prefix(arena, task), false);
    const char *name = start_after(arena, order, call->after), *token = "", *after = "";
    if (listing->page_token != NULL)
        token = arena_printf(arena, "continuation-token=%s&",
                             sigv4_encode(arena, listing->page_token, false));
    else if (*name != '\0')
        after = arena_printf(arena, "&start-after=%s%s", prefix, sigv4_encode(arena, name, false));

    size_t wanted = page_entries_max;
    if (call->limit > 0 && order == ORDER_OF_KEYS)
        wanted = call->limit - call->entries.count;
    else if (call->limit > 0 && order == ORDER_OF_NAMES && listing->page_token == NULL)
        wanted = MIN(call->limit, page_entries_max) + 1;
    return arena_printf(arena, "%s%sencoding-type=url&list-type=2&max-keys=%zu&prefix=%s%s", token,
                        call->recursive ? "" : "delimiter=%2F&", MIN(wanted, page_entries_max),
                        prefix, after);
}

static const char *decode_key(struct arena *arena, const char *key, bool encoded)
{
    char *name = arena_strdup(arena, key);
    if (!encoded || strpbrk(name, "+%") == NULL)
        return name;
    for (char *plus = name; (plus = strchr(plus, '+')) != NULL;)
        *plus = ' ';
    char *decoded = curl_easy_unescape(NULL, name, 0, NULL);
    name = arena_strdup(arena, decoded);
    curl_free(decoded);
    return name;
}

/* False for an element that is no entry. */
static bool read_entry(struct arena *arena, const struct store_call *call, const struct xml *item,
                       const char *prefix, bool encoded, struct store_entry *entry)
{
    *entry = (struct store_entry){.is_folder = text_equal(item->name, "CommonPrefixes")};
    const char *key = xml_text(item, entry->is_folder ? "Prefix" : "Key");
    const char *name = key != NULL ? text_after(decode_key(arena, key, encoded), prefix) : NULL;
    /* Some tools mark a folder with an empty object whose name ends in "/". */
    if (name == NULL || *name == '\0' || *name == '/' ||
        text_ends_with(name, "/") != entry->is_folder)
        return false;
    entry->name = entry->is_folder ? arena_strndup(arena, name, strlen(name) - 1) : name;
    const char *size = xml_text(item, "Size");
    if (call->details && size != NULL && text_to_u64(size, strlen(size), &entry->size))
        entry->modified_ns = xml_time_ns(xml_text(item, "LastModified"));
    return true;
}

/* How many of the entries no unseen one can come before. */
static size_t count_settled(const struct s3_listing *listing, const struct store_call *call)
{
    enum listing_order order = order_of(listing, call);
    if (order != ORDER_OF_NAMES)
        return order == ORDER_OF_KEYS ? call->entries.count : 0;
    /* Every unseen key follows the last name. */
    const struct store_call rest = {.after = listing->last_name};
    size_t count = 0;
    for (size_t i = 0; i < call->entries.count; i++)
        count += !call_wants_entry(&rest, &call->entries.items[i]);
    return count;
}

enum page_result s3_listing_accept(struct arena *arena, struct arena *scratch,
                                   struct s3_listing *listing, const struct store_task *task,
                                   struct bytes body)
{
    struct store_call *call = task->call;
    const struct xml *page = xml_parse(scratch, body);
    const char *truncated = xml_text(page, "IsTruncated");
    const char *token = xml_text(page, "NextContinuationToken");
    const char *encoding = xml_text(page, "EncodingType");
    if (truncated == NULL || !text_equal(page->name, "ListBucketResult"))
        return PAGE_MALFORMED;
    bool more = text_equal(truncated, "true");
    if (more && (token == NULL || *token == '\0'))
        return PAGE_MALFORMED;

    const char *prefix = folder_prefix(scratch, task), *last_object = "";
    bool encoded = encoding != NULL && text_equal(encoding, "url");
    for (const struct xml *item = page->first; item != NULL; item = item->next) {
        struct store_entry entry;
        if (!read_entry(arena, call, item, prefix, encoded, &entry))
            continue;
        if (!entry.is_folder && !call->recursive && listing->order != ORDER_NONE) {
            if (strcmp(entry.name, last_object) < 0) {
                *listing = (struct s3_listing){.order = ORDER_NONE};
                call->entries.count = 0;
                return PAGE_UNSORTED;
            }
            last_object = entry.name;
        }
        if (listing->last_name == NULL || strcmp(entry.name, listing->last_name) > 0)
            listing->last_name = entry.name;
        if (call_wants_entry(call, &entry))
            LIST_PUSH(arena, &call->entries, entry);
    }
    if (more && (call->limit == 0 || count_settled(listing, call) < call->limit)) {
        listing->page_token = arena_strdup(arena, token);
        return PAGE_MORE;
    }
    call->more = more;
    call_finish_listing(call);
    return PAGE_LAST;
}
