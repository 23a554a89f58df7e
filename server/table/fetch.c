#include "server/table/fetch.h"

#include "core/base/shared.h"

#include <string.h>

enum { objects_per_batch = 256, kept_bytes_always = 64 << 20 };

static struct store_call call_for(const struct input *input)
{
    struct store_call call = {.verb = input->kind == INPUT_SIZE ? STORE_STAT : STORE_GET,
                              .location = input->location};
    if (input->kind == INPUT_FOOTER)
        call.tail = input->bytes_max;
    else
        call.bytes_max = input->bytes_max;
    return call;
}

static void supply_object(struct inputs *inputs, struct input *input, const struct store_call *call)
{
    struct error err;
    input->size = call->size;
    input->modified_ns = call->modified_ns;
    if (store_call_status(call, &err) != STATUS_OK) {
        inputs_fail(inputs, input, err.status, err.message);
    } else if (input->kind == INPUT_FOOTER) {
        inputs_supply_tail(inputs, input, call->content);
    } else {
        input->bytes = bytes_copy(inputs->arena, call->content);
        input->status = STATUS_OK;
    }
    if (input->status == STATUS_OK && input->fresh && call->needs_sync)
        LIST_PUSH(inputs->arena, &inputs->unsynced, input);
}

static void fetch_objects(struct store *store, struct inputs *inputs, struct input **wanted,
                          size_t count, struct store_call *extra, size_t extra_count)
{
    struct arena *scratch = arena_new();
    struct store_call *calls = NEW_ARRAY(scratch, struct store_call, count + extra_count);
    for (size_t i = 0; i < count; i++)
        calls[i] = call_for(wanted[i]);
    for (size_t i = 0; i < extra_count; i++)
        calls[count + i] = extra[i];
    store_run(store, scratch, calls, count + extra_count);
    for (size_t i = 0; i < count; i++)
        supply_object(inputs, wanted[i], &calls[i]);
    for (size_t i = 0; i < extra_count; i++)
        extra[i] = calls[count + i];
    if (extra_count > 0)
        arena_adopt(inputs->arena, scratch);
    else
        arena_free(scratch);
}

static void supply_version(struct inputs *inputs, struct input *input, const struct version *read,
                           const struct manifest *head, struct recent *recent)
{
    if (read->status != STATUS_OK) {
        inputs_fail(inputs, input,
                    read->status == STATUS_VERSION_NOT_FOUND ? STATUS_NOT_FOUND : read->status,
                    read->failure);
        return;
    }
    input->status = STATUS_OK;
    if (input->kind == INPUT_MANIFEST) {
        input->manifest = manifest_give(inputs->arena, manifest_ref(read->manifest));
        recent_offer_manifest(recent, read->manifest, head);
    } else {
        input->change = change_new(inputs->arena, read->manifest, read->transaction);
        recent_offer_change(recent, read->manifest, read->transaction);
    }
}

/* Returns an input that storage failed to give, or NULL. */
static const struct input *fetch_batch(const struct version_log *log, const struct manifest *head,
                                       struct recent *recent, struct inputs *inputs,
                                       struct input **wanted, size_t count, size_t *kept_bytes)
{
    struct arena *scratch = arena_new();
    struct version *read = NEW_ARRAY(scratch, struct version, count);
    for (size_t i = 0; i < count; i++)
        read[i].number = wanted[i]->version;
    versions_read(log, scratch, head, read, count);
    const struct input *failed = NULL;
    size_t before = arena_size(inputs->arena);
    for (size_t i = 0; i < count; i++) {
        supply_version(inputs, wanted[i], &read[i], head, recent);
        failed = read[i].status == STATUS_UNAVAILABLE ? wanted[i] : failed;
        if (wanted[i]->manifest != NULL)
            *kept_bytes += manifest_memory(wanted[i]->manifest, head);
    }
    *kept_bytes += arena_size(inputs->arena) - before;
    arena_free(scratch);
    return failed;
}

static void fetch_versions(const struct version_log *log, const struct manifest *head,
                           struct recent *recent, struct inputs *inputs, const input_list *wanted)
{
    static const struct input too_many = {
        .status = STATUS_BUSY,
        .failure = "the versions since read_version take more memory than --max-buffered allows; "
                   "do the work again on a newer version"};
    size_t batch = versions_batch_size(head), kept_bytes = 0, done = 0;
    const struct input *failed = NULL;
    /* With the store down, one wait for its deadline is enough. */
    while (done < wanted->count && failed == NULL) {
        size_t count = MIN(batch, wanted->count - done);
        failed = fetch_batch(log, head, recent, inputs, wanted->items + done, count, &kept_bytes);
        done += count;
        if (failed == NULL && kept_bytes > MAX(versions_budget(), kept_bytes_always))
            failed = &too_many;
    }
    for (; done < wanted->count; done++)
        inputs_fail(inputs, wanted->items[done], failed->status, failed->failure);
    /* At most half, or this commit's next read would wait for the commit itself. */
    versions_charge(inputs->arena, MIN(kept_bytes, versions_budget() / 2));
}

static bool supply_from_memory(struct inputs *inputs, struct input *input,
                               const struct manifest *head, struct recent *recent)
{
    if (input->kind == INPUT_CHANGE)
        input->change = recent_change(recent, inputs->arena, input->version);
    else if (head != NULL && head->version == input->version)
        input->manifest = manifest_give(inputs->arena, manifest_ref(head));
    else
        input->manifest = recent_manifest(recent, inputs->arena, input->version);
    if (input->change != NULL || input->manifest != NULL)
        input->status = STATUS_OK;
    return input->status == STATUS_OK;
}

void fetch_from_memory(const struct manifest *head, struct recent *recent, struct inputs *inputs)
{
    size_t left = 0;
    for (size_t i = 0; i < inputs->wanted.count; i++) {
        struct input *input = inputs->wanted.items[i];
        if (input->location != NULL || !supply_from_memory(inputs, input, head, recent))
            inputs->wanted.items[left++] = input;
    }
    inputs->wanted.count = left;
}

void fetch_inputs(const struct version_log *log, const struct manifest *head,
                  struct recent **recent, struct inputs *inputs, struct store_call *extra,
                  size_t extra_count)
{
    while (inputs->wanted.count + extra_count > 0) {
        fetch_from_memory(head, recent ? *recent : NULL, inputs);
        input_list objects = {0}, versions = {0};
        for (size_t i = 0; i < inputs->wanted.count; i++) {
            struct input *input = inputs->wanted.items[i];
            if (input->location != NULL)
                LIST_PUSH(inputs->arena, &objects, input);
            else
                LIST_PUSH(inputs->arena, &versions, input);
        }
        inputs->wanted.count = 0;
        for (size_t start = 0; start < objects.count || extra_count > 0;
             start += objects_per_batch) {
            fetch_objects(log->store, inputs, objects.count == 0 ? NULL : objects.items + start,
                          MIN(objects_per_batch, objects.count - start), extra, extra_count);
            extra_count = 0;
        }
        if (recent != NULL && versions.count > 0)
            recent_enable(recent);
        fetch_versions(log, head, recent ? *recent : NULL, inputs, &versions);
    }
}

void versions_fetch(const struct version_log *log, const struct manifest *like,
                    struct inputs *inputs)
{
    fetch_inputs(log, like, NULL, inputs, NULL, 0);
}
