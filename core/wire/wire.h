/* Protobuf bytes to messages and back, with the checks that protobuf-c leaves out. Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <protobuf-c/protobuf-c.h>

/* Real messages unpack to under 8 times their size; crafted ones would reach 50. */
enum { wire_swell_max = 16 };

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t value;       /* of a varint */
    struct bytes payload; /* of the other types */
    struct bytes whole;   /* tag included */
};

/* Takes the next field off `*rest`. False at the end, or at bad bytes, which stay in `*rest`. */
bool wire_next(struct bytes *rest, struct wire_field *field);
bool wire_take_varint(struct bytes *rest, uint64_t *value);
/* Writes at most 10 bytes and returns how many. */
size_t wire_put_varint(uint8_t *at, uint64_t value);

/* Unpacks into `arena`, borrowing nothing; `out` is the address of a message pointer. Refuses,
 * with STATUS_INVALID, wrong wire types, strings that are not text, a singular message that comes
 * twice, and input that would swell out of proportion or fill the arena. Unknown fields are
 * kept. */
MUST_USE enum status wire_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                                 struct bytes bytes, void *out, struct error *err);
struct bytes wire_pack(struct arena *arena, const void *message);
/* An empty message. */
void *wire_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor);
/* A deep copy of a message that we built or unpacked. */
void *wire_copy(struct arena *arena, const void *message);
/* Whether two messages of one type, either of which may be NULL, encode alike. */
bool wire_equal(struct arena *arena, const void *a, const void *b);

struct bytes wire_bytes(ProtobufCBinaryData data);
ProtobufCBinaryData wire_data(struct bytes bytes);

/* Appends to a repeated field, into a fresh array, so a shallow copy's original is unharmed. Each
 * use copies the field, so a list whose length comes from outside is built as a LIST. */
#define WIRE_APPEND(arena, message, field, value)                                                  \
    do {                                                                                           \
        size_t capacity_ = 0;                                                                      \
        (message)->field = arena_grow(arena, (message)->field, (message)->n_##field, &capacity_,   \
                                      sizeof(*(message)->field));                                  \
        (message)->field[(message)->n_##field] = (value);                                          \
        (message)->n_##field++;                                                                    \
    } while (0)
