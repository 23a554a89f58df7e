#include "core/history/inputs.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum { key_bytes_max = 4096 };

/* The input like `model`, which becomes wanted if nobody has asked for it yet. */
static enum status ask(struct inputs *inputs, const struct input *model, const struct input **out,
                       struct error *err)
{
    struct bytes name = {(const uint8_t *)&model->version, sizeof(model->version)};
    if (model->location != NULL)
        name = bytes_of_text(model->location);
    if (name.len >= key_bytes_max)
        return error_set(err, STATUS_INVALID, "%.100s... is too long a location", model->location);
    uint8_t buffer[key_bytes_max];
    buffer[0] = (uint8_t)model->kind;
    memcpy(buffer + 1, name.data, name.len);
    struct bytes key = {buffer, name.len + 1};

    struct input *input = map_get(&inputs->known, key);
    if (input == NULL) {
        input = CLONE(inputs->arena, model);
        input->status = STATUS_NEEDS_INPUTS;
        if (model->location != NULL)
            input->location = arena_strdup(inputs->arena, model->location);
        map_put(inputs->arena, &inputs->known, bytes_copy(inputs->arena, key), input);
        LIST_PUSH(inputs->arena, &inputs->wanted, input);
    }
    *out = input;
    if (input->status == STATUS_OK || input->status == STATUS_NEEDS_INPUTS)
        return input->status;
    return error_set(err, input->status, "%s", input->failure);
}

enum status inputs_object(struct inputs *inputs, const char *location, uint64_t bytes_max,
                          bool fresh, const struct input **out, struct error *err)
{
    struct input model = {INPUT_OBJECT, location, .bytes_max = bytes_max, .fresh = fresh};
    return ask(inputs, &model, out, err);
}

enum status inputs_size(struct inputs *inputs, const char *location, const struct input **out,
                        struct error *err)
{
    return ask(inputs, &(struct input){INPUT_SIZE, location, .fresh = true}, out, err);
}

enum status inputs_footer(struct inputs *inputs, const char *location, const struct input **out,
                          struct error *err)
{
    struct input model = {INPUT_FOOTER, location, .bytes_max = footer_tail_bytes, .fresh = true};
    return ask(inputs, &model, out, err);
}

enum status inputs_manifest(struct inputs *inputs, uint64_t version, const struct manifest **out,
                            struct error *err)
{
    const struct input *input;
    TRY(ask(inputs, &(struct input){INPUT_MANIFEST, .version = version}, &input, err));
    assert(input->manifest != NULL);
    *out = input->manifest;
    return STATUS_OK;
}

enum status inputs_change(struct inputs *inputs, uint64_t version, const struct change **out,
                          struct error *err)
{
    const struct input *input;
    TRY(ask(inputs, &(struct input){INPUT_CHANGE, .version = version}, &input, err));
    assert(input->change != NULL);
    *out = input->change;
    return STATUS_OK;
}

void inputs_supply_tail(struct inputs *inputs, struct input *input, struct bytes tail)
{
    assert(input->kind == INPUT_FOOTER && input->status == STATUS_NEEDS_INPUTS);
    struct error err;
    uint64_t needed = 0;
    enum status status = footer_parse(inputs->arena, &inputs->footer_schemas, tail, input->size,
                                      &input->footer, &needed, &err);
    if (status == STATUS_NEEDS_INPUTS && needed > input->bytes_max) {
        input->bytes_max = needed + footer_tail_bytes;
        LIST_PUSH(inputs->arena, &inputs->wanted, input);
    } else if (status == STATUS_NEEDS_INPUTS) {
        inputs_fail(inputs, input, STATUS_FILE_MISMATCH, "it changed while it was being read");
    } else if (status != STATUS_OK) {
        inputs_fail(inputs, input, status, err.message);
    } else {
        input->status = STATUS_OK;
    }
}

void inputs_fail(struct inputs *inputs, struct input *input, enum status status,
                 const char *message)
{
    assert(status != STATUS_OK && status != STATUS_NEEDS_INPUTS);
    input->status = status;
    input->failure = arena_strdup(inputs->arena, message);
}
