#include "core/commit/request.h"

#include "core/history/transaction.h"

#include <string.h>

void request_begin(struct arena *arena, struct commit_request *request, enum operation operation)
{
    Pb__Transaction *transaction = wire_new(arena, &pb__transaction__descriptor);
    transaction->operation_case = operation_stored_as(operation);
    const ProtobufCFieldDescriptor *member = protobuf_c_message_descriptor_get_field(
        &pb__transaction__descriptor, transaction->operation_case);
    if (member != NULL && member->type == PROTOBUF_C_TYPE_MESSAGE) {
        void *empty = wire_new(arena, member->descriptor);
        memcpy((char *)transaction + member->offset, &empty, sizeof(empty));
    }
    request->operation = operation;
    request->transaction = transaction;
}

enum status request_from_protobuf(struct arena *arena, struct commit_request *request,
                                  struct bytes encoded, struct error *err)
{
    Pb__Transaction *transaction;
    if (transaction_unpack(arena, encoded, &transaction, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the body is not a Lance Transaction");
    request->operation = operation_of(transaction);
    for (size_t i = 0;
         request->operation == OPERATION_UNKNOWN && i < transaction->base.n_unknown_fields; i++) {
        uint32_t number = transaction->base.unknown_fields[i].tag;
        if (number >= 100)
            return error_set(
                err, STATUS_UNSUPPORTED,
                "the transaction holds operation %u, which lance-commitd does not know", number);
    }
    if (request->operation == OPERATION_UNKNOWN)
        return error_set(err, STATUS_INVALID, "the transaction holds no operation");
    /* Only the daemon says who committed what. */
    transaction->n_members = 0;
    transaction->assignment = NULL;
    request->transaction = transaction;
    request->message = transaction_message(arena, transaction);
    return STATUS_OK;
}
