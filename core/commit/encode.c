#include "core/commit/encode.h"

#include "core/format/features.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

static char *or_empty(const char *text)
{
    return (char *)(text == NULL ? "" : text);
}

Pb__Member *encode_member(struct draft *draft)
{
    const struct commit_request *request = draft->request;
    Pb__Member *member = wire_new(draft->arena, &pb__member__descriptor);
    member->key = or_empty(request->key);
    member->caller = or_empty(request->caller);
    member->request_id = or_empty(request->request_id);
    member->operation = (char *)operation_name(draft->operation);
    member->message =
        or_empty(request->message != NULL ? request->message
                                          : transaction_message(draft->arena, draft->transaction));
    member->fragment_ids = draft->result->fragment_ids.items;
    member->n_fragment_ids = draft->result->fragment_ids.count;
    member->conversions = request->conversions.items;
    member->n_conversions = request->conversions.count;
    member->receipts = request->receipts.items;
    member->n_receipts = request->receipts.count;
    member->keys = draft->keys.items;
    member->n_keys = draft->keys.count;
    if (draft->operation == OPERATION_UPDATE) {
        member->fields_changed = draft->transaction->update->fields_changed;
        member->n_fields_changed = draft->transaction->update->n_fields_changed;
    }
    if (request->staged == NULL)
        member->transaction_uuid = request->transaction->uuid;
    if (*member->key != '\0' || *member->transaction_uuid != '\0')
        member->body_hash =
            wire_data((struct bytes){request->body_hash, sizeof(request->body_hash)});
    return member;
}

enum status encode_join(struct draft *draft, struct error *err)
{
    assert(operation_type_of(draft->operation)->join != NULL);
    struct commit_request joined;
    request_begin(draft->arena, &joined, draft->operation);
    draft->transaction = joined.transaction;
    return operation_type_of(draft->operation)->join(draft, err);
}

static struct bytes encode_transaction(struct draft *draft)
{
    Pb__Transaction *transaction = draft->transaction;
    /* It has been rebased, so it now describes a change to the head. */
    transaction->read_version = draft->head != NULL ? draft->head->version : draft->version - 1;
    /* The file's name is always new: it tells our manifest from any other attempt's. */
    char *uuid = draft_uuid(draft);
    if (*transaction->uuid == '\0')
        transaction->uuid = uuid;
    const char *message = transaction->n_members == 1 ? transaction->members[0]->message : "";
    if (*message != '\0')
        ENTRIES_STORE(transaction, properties,
                      entries_with(draft->arena, ENTRIES(transaction, properties),
                                   PROPERTY_COMMIT_MESSAGE, bytes_of_text(message)));
    draft->header.transaction_file =
        arena_printf(draft->arena, "%" PRIu64 "-%s.txn", transaction->read_version, uuid);
    struct bytes encoded = wire_pack(draft->arena, transaction);
    draft_write(draft,
                arena_printf(draft->arena, "_transactions/%s", draft->header.transaction_file),
                encoded);
    const Pb__Transaction *kept = transaction_without_long_keys(draft->arena, transaction);
    return kept == transaction ? encoded : wire_pack(draft->arena, kept);
}

static void keep_layouts_of_live_fields(struct draft *draft)
{
    Pb__Manifest *header = &draft->header;
    Pb__Layout **kept = NEW_ARRAY(draft->arena, Pb__Layout *, header->n_usual_layouts);
    size_t count = 0;
    for (size_t i = 0; i < header->n_usual_layouts; i++) {
        if (schema_by_id(draft->schema, header->usual_layouts[i]->field_id) != NULL)
            kept[count++] = header->usual_layouts[i];
    }
    header->usual_layouts = kept;
    header->n_usual_layouts = count;
}

static void encode_header(struct draft *draft)
{
    Pb__Manifest *header = &draft->header;
    header->version = draft->version;
    header->version_aux_data = 0;
    header->tag = draft->transaction->tag;
    header->timestamp = wire_new(draft->arena, &pb__timestamp__descriptor);
    header->timestamp->seconds = draft->context->now_ns / 1000000000;
    header->timestamp->nanos = (int32_t)(draft->context->now_ns % 1000000000);
    /* An old writer's name tells Lance to recount what that writer got wrong; we recount nothing.
     */
    if (draft->origin == NULL || manifest_is_trusted(draft->origin)) {
        header->writer_version = wire_new(draft->arena, &pb__writer_version__descriptor);
        header->writer_version->library = "lance-commitd";
        header->writer_version->version = COMMITD_VERSION;
    }
    if (header->data_format == NULL) {
        const char *format = data_version_name(draft_data_version(draft));
        header->data_format = wire_new(draft->arena, &pb__data_format__descriptor);
        header->data_format->file_format = "lance";
        header->data_format->version = (char *)format;
    }
    if (draft->next_fragment_id > 0) {
        header->fragment_counter_case = PB__MANIFEST__FRAGMENT_COUNTER_MAX_FRAGMENT_ID;
        header->max_fragment_id = (uint32_t)(draft->next_fragment_id - 1);
    }
    if (header->field_counter_case != 0 && draft->schema->count > 0)
        header->max_allocated_field_id =
            MAX(header->max_allocated_field_id, draft->schema->by_id[draft->schema->count - 1]->id);
    keep_layouts_of_live_fields(draft);
}

enum status encode_draft(struct draft *draft, const struct manifest **out, bytes_list *file,
                         struct error *err)
{
    assert(draft->schema != NULL && draft->schema->count == draft->header.n_fields);
    assert(draft->head == NULL || draft->version == draft->head->version + 1);
    assert(draft->head == NULL ||
           draft->next_fragment_id >= manifest_next_fragment_id(draft->head));
    assert(draft->head == NULL || draft->header.next_row_id >= draft->head->header->next_row_id);
    static const struct fragments none;
    struct manifest_parts parts = {
        .header = &draft->header,
        .indices = &draft->indices,
        .dictionaries = draft->dictionaries,
        .transaction = encode_transaction(draft),
        .base = draft->origin == NULL ? &none : &draft->origin->fragments,
        .edits = &draft->edits,
    };
    encode_header(draft);
    TRY(manifest_build(draft->arena, &parts, features_derive, out, file, err));
    manifest_give(draft->arena, *out);
    return STATUS_OK;
}
