#include "core/wire/wire.h"

#include <stdlib.h>

enum { swell_slack_bytes = 4 << 20 };

bool wire_take_varint(struct bytes *rest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < rest->len && i < 10; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
        if (rest->data[i] < 0x80) {
            rest->data += i + 1;
            rest->len -= i + 1;
            return true;
        }
    }
    return false;
}

size_t wire_put_varint(uint8_t *at, uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        at[length++] = (uint8_t)(value | 0x80);
    at[length] = (uint8_t)value;
    return length + 1;
}

bool wire_next(struct bytes *rest, struct wire_field *field)
{
    struct bytes at = *rest;
    uint64_t tag, length = 0;
    if (!wire_take_varint(&at, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *field = (struct wire_field){.number = (uint32_t)(tag >> 3), .type = tag & 7};
    bool readable = true;
    if (field->type == WIRE_VARINT)
        readable = wire_take_varint(&at, &field->value);
    else if (field->type == WIRE_BYTES)
        readable = wire_take_varint(&at, &length);
    else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32)
        length = field->type == WIRE_FIXED64 ? 8 : 4;
    else
        readable = false;
    if (!readable || length > at.len)
        return false;
    field->payload = (struct bytes){at.data, length};
    field->whole = (struct bytes){rest->data, rest->len - at.len + length};
    *rest = (struct bytes){at.data + length, at.len - length};
    return true;
}

static bool type_fits(const ProtobufCFieldDescriptor *known, enum wire_type type)
{
    switch (known->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return type == WIRE_BYTES;
    case PROTOBUF_C_TYPE_DOUBLE:
        return type == WIRE_FIXED64;
    default:
        return type == WIRE_VARINT ||
               (type == WIRE_BYTES && known->label == PROTOBUF_C_LABEL_REPEATED);
    }
}

/* None of our messages contains itself, which bounds the recursion. */
static enum status check(const ProtobufCMessageDescriptor *descriptor, struct bytes rest,
                         struct error *err)
{
    uint64_t messages_seen = 0;
    struct wire_field field;
    while (wire_next(&rest, &field)) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (known == NULL)
            continue;
        if (!type_fits(known, field.type))
            return error_set(err, STATUS_INVALID, "%s.%s has the wrong wire type",
                             descriptor->short_name, known->name);
        if (known->type == PROTOBUF_C_TYPE_STRING && !bytes_are_text(field.payload))
            return error_set(err, STATUS_INVALID, "%s.%s is not UTF-8 text without NUL",
                             descriptor->short_name, known->name);
        if (known->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* The members of a oneof share their storage, and so their bit. */
        uint64_t bit = (uint64_t)1 << (known->offset / sizeof(void *) % 64);
        if (known->label != PROTOBUF_C_LABEL_REPEATED && (messages_seen & bit) != 0)
            return error_set(err, STATUS_INVALID, "%s.%s repeats a field that may occur once",
                             descriptor->short_name, known->name);
        messages_seen |= bit;
        TRY(check(known->descriptor, field.payload, err));
    }
    if (rest.len > 0)
        return error_set(err, STATUS_INVALID, "%s is cut short or is not protobuf",
                         descriptor->short_name);
    return STATUS_OK;
}

struct budget {
    struct arena *arena;
    size_t bytes_left;
    bool heeds_limit; /* the arena's */
};

static void *budget_alloc(void *context, size_t size)
{
    struct budget *budget = context;
    if (size + 8 > budget->bytes_left || (budget->heeds_limit && arena_is_full(budget->arena)))
        return NULL;
    budget->bytes_left -= size + 8;
    return arena_reserve(budget->arena, size);
}

static void budget_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static void *unpack(struct budget budget, const ProtobufCMessageDescriptor *descriptor,
                    struct bytes bytes)
{
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.len, bytes.data);
}

enum status wire_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                        struct bytes bytes, void *out, struct error *err)
{
    TRY(check(descriptor, bytes, err));
    struct budget budget = {arena, bytes.len * wire_swell_max + swell_slack_bytes, true};
    void *message = unpack(budget, descriptor, bytes);
    if (message == NULL)
        return error_set(err, STATUS_INVALID, "%s is malformed or made of too many empty parts",
                         descriptor->short_name);
    *(void **)out = message;
    return STATUS_OK;
}

struct bytes wire_pack(struct arena *arena, const void *message)
{
    uint8_t *packed = arena_reserve(arena, protobuf_c_message_get_packed_size(message));
    return (struct bytes){packed, protobuf_c_message_pack(message, packed)};
}

void *wire_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_reserve(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void *wire_copy(struct arena *arena, const void *message)
{
    const ProtobufCMessage *base = message;
    struct arena *scratch = arena_new();
    void *copy = unpack((struct budget){arena, SIZE_MAX, false}, base->descriptor,
                        wire_pack(scratch, message));
    arena_free(scratch);
    if (copy == NULL)
        abort();
    return copy;
}

bool wire_equal(struct arena *arena, const void *a, const void *b)
{
    if (a == b || a == NULL || b == NULL)
        return a == b;
    return bytes_equal(wire_pack(arena, a), wire_pack(arena, b));
}

struct bytes wire_bytes(ProtobufCBinaryData data)
{
    return (struct bytes){data.data, data.len};
}

ProtobufCBinaryData wire_data(struct bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.data};
}
