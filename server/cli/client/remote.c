#include "server/cli/client/remote.h"

#include "server/base/trust.h"
#include "server/cli/client/terminal.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum {
    connect_timeout_s = 10,
    reply_timeout_s = 120,
    reply_bytes_max = 256 << 20,
    page_max = 1000
};

static void close_curl(void *curl)
{
    curl_easy_cleanup(curl);
    curl_global_cleanup();
}

bool remote_parse(struct remote *remote, struct arena *arena, const struct cli_usage *usage,
                  int argc, char **argv, int *exit_code)
{
    *remote = (struct remote){.arena = arena};
    const struct cli_option shared[] = {
        {"url", "URL", "The daemon; its token is read from LANCE_COMMITD_TOKEN",
         "http://127.0.0.1:2333", .text = &remote->url, .from_environment = true},
        {"ca-file", "FILE", "Trust these certificates for HTTPS", .text = &remote->ca_file,
         .from_environment = true},
        {"bearer-file", "FILE", "Read the token from this file, again for each request",
         .text = &remote->bearer.file, .from_environment = true},
        {"bearer-command", "COMMAND", "Run this to print the token, again once it is refused",
         .text = &remote->bearer.command, .from_environment = true},
        {"json", NULL, "Print JSON, for scripts", .flag = &remote->json},
    };
    LIST(struct cli_option) options = {0};
    for (size_t i = 0; i < usage->option_count; i++)
        LIST_PUSH(arena, &options, usage->options[i]);
    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        LIST_PUSH(arena, &options, shared[i]);
    struct cli_usage whole = *usage;
    whole.options = options.items;
    whole.option_count = options.count;
    if (!options_parse(arena, &whole, argc, argv, &remote->operands, exit_code))
        return false;

    size_t length = strlen(remote->url);
    remote->url = arena_strndup(arena, remote->url, length - (remote->url[length - 1] == '/'));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        (remote->curl = curl_easy_init()) == NULL) {
        *exit_code = cli_fail(EXIT_UNANSWERED, "cannot start libcurl");
        return false;
    }
    arena_defer(arena, close_curl, remote->curl);
    return true;
}

static const char *escaped(struct remote *remote, const char *text)
{
    char *result = curl_easy_escape(remote->curl, text, 0);
    arena_defer(remote->arena, curl_free, result);
    return result;
}

const char *remote_path(struct remote *remote, const char *kind, const char *id, const char *tail)
{
    return arena_printf(remote->arena, "/v1/%s/%s/%s", kind, escaped(remote, id), tail);
}

const char *remote_query(struct remote *remote, const char *path, const char *name,
                         const char *value)
{
    if (value == NULL)
        return path;
    return arena_printf(remote->arena, "%s%c%s=%s", path, strchr(path, '?') == NULL ? '?' : '&',
                        name, escaped(remote, value));
}

struct download {
    struct arena *arena;
    bytes_list parts;
    size_t total;
};

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct download *download = context;
    struct bytes part = {(const uint8_t *)data, size * count};
    download->total += part.len;
    if (download->total > reply_bytes_max)
        return 0;
    LIST_PUSH(download->arena, &download->parts, bytes_copy(download->arena, part));
    return part.len;
}

static void free_headers(void *headers)
{
    curl_slist_free_all(headers);
}

static void set_headers(struct remote *remote, const char *token)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    headers = curl_slist_append(headers, "Lance-Features: semantic_types, field_assignment");
    if (token != NULL)
        headers = curl_slist_append(headers,
                                    arena_printf(remote->arena, "Authorization: Bearer %s", token));
    arena_defer(remote->arena, free_headers, headers);
    curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, headers);
}

static struct answer unanswered(struct remote *remote, const char *problem)
{
    const char *error = arena_printf(remote->arena, "no answer from %s: %s", remote->url, problem);
    return (struct answer){0,
                           json_give(remote->arena, json_pack("{s:o}", "error", json_text(error)))};
}

static struct answer send_once(struct remote *remote, const char *method, const char *path,
                               struct bytes body)
{
    const char *token = NULL;
    struct error err;
    if (bearer_get(remote->arena, &remote->bearer, &token, &err) != STATUS_OK)
        return (struct answer){
            0, json_give(remote->arena, json_pack("{s:o}", "error", json_text(err.message)))};
    CURL *curl = remote->curl;
    struct download download = {.arena = remote->arena};
    char *problem = arena_alloc(remote->arena, CURL_ERROR_SIZE, 1);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, arena_printf(remote->arena, "%s%s", remote->url, path));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)connect_timeout_s);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)reply_timeout_s);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &download);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    trust_set(curl, NULL);
    if (remote->ca_file != NULL)
        curl_easy_setopt(curl, CURLOPT_CAINFO, remote->ca_file);
    if (body.data != NULL) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    set_headers(remote, token);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (code != CURLE_OK)
        return unanswered(remote, *problem != '\0' ? problem : curl_easy_strerror(code));

    struct answer answer = {0};
    struct error ignored;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer.status);
    struct bytes text = bytes_join(remote->arena, download.parts.items, download.parts.count);
    if (json_parse(remote->arena, text, &answer.body, &ignored) != STATUS_OK ||
        !json_is_object(answer.body) ||
        (!answer_ok(&answer) && json_object_get(answer.body, "reason") == NULL))
        return unanswered(remote,
                          arena_printf(remote->arena, "its reply (HTTP %ld) is not lance-commitd's",
                                       answer.status));
    return answer;
}

struct answer remote_call(struct remote *remote, const char *method, const char *path, json_t *body)
{
    struct bytes text = body != NULL ? json_render(remote->arena, body) : (struct bytes){0};
    struct answer answer = send_once(remote, method, path, text);
    /* A request that got 401 did nothing, so it is safe to repeat. */
    if (answer.status == 401 && bearer_forget(&remote->bearer))
        answer = send_once(remote, method, path, text);
    return answer;
}

bool answer_ok(const struct answer *answer)
{
    return answer->status == 200;
}

/* Whether the daemon judged the request and found against it. */
static bool answer_refuses(const struct answer *answer)
{
    return answer->status == 400 || answer_has_reason(answer, status_reason(STATUS_CONFLICT));
}

bool answer_has_reason(const struct answer *answer, const char *reason)
{
    const char *found = json_string_value(json_object_get(answer->body, "reason"));
    return found != NULL && text_equal(found, reason);
}

int remote_fail(struct remote *remote, const struct answer *answer)
{
    struct arena *arena = remote->arena;
    if (remote->json)
        terminal_json(answer->body);
    const char *error = terminal_member(arena, answer->body, "error");
    int code = cli_fail(
        answer_refuses(answer) ? EXIT_REFUSED : EXIT_UNANSWERED, "%s%s",
        terminal_text(arena, error),
        answer->status == 401 ? " (the token goes in LANCE_COMMITD_TOKEN or --bearer-file)" : "");
    const json_t *violations = json_object_get(answer->body, "violations");
    for (size_t i = 0; i < json_array_size(violations); i++) {
        const char *message = terminal_member(arena, json_array_get(violations, i), "message");
        if (strstr(error, message) == NULL)
            cli_fail(code, "also: %s", terminal_text(arena, message));
    }
    return code;
}

int remote_show(struct remote *remote, const struct answer *answer,
                void (*print)(struct arena *arena, const json_t *body))
{
    if (!answer_ok(answer))
        return remote_fail(remote, answer);
    if (remote->json)
        terminal_json(answer->body);
    else
        print(remote->arena, answer->body);
    return 0;
}

struct answer remote_pages(struct remote *remote, const char *path, const char *key, size_t limit)
{
    struct answer first = {0};
    const char *token = NULL;
    json_t *items = NULL;
    do {
        size_t wanted =
            limit == 0 ? page_max : MIN(limit - json_array_size(items), (size_t)page_max);
        const char *sized =
            remote_query(remote, path, "limit", arena_printf(remote->arena, "%zu", wanted));
        struct answer page =
            remote_call(remote, "GET", remote_query(remote, sized, "page_token", token), NULL);
        if (!answer_ok(&page))
            return page;
        if (items == NULL) {
            first = page;
            items = json_object_get(page.body, key);
        } else {
            json_array_extend(items, json_object_get(page.body, key));
        }
        token = json_string_value(json_object_get(page.body, "page_token"));
    } while (token != NULL && *token != '\0' && (limit == 0 || json_array_size(items) < limit));
    json_object_del(first.body, "page_token");
    return first;
}
