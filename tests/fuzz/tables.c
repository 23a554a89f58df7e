/* Two small tables, held in memory, so that what a parser accepts goes on into the commit rules.
 * seeds.py writes them into $FUZZ_TABLES; the second is upgraded and tracked here. */
#include "api/commit_json.h"
#include "core/commit/file_index.h"
#include "core/commit/plan.h"
#include "core/format/features.h"
#include "core/history/transaction.h"
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { versions_max = 16, rounds_max = 64 };

struct sample {
    const char *location;
    const struct manifest *manifests[versions_max];
    const struct change *changes[versions_max];
    uint64_t head;
    struct file_index *files;
};

static struct arena *lasting;
static struct map objects;
static size_t root_length;
static struct sample samples[] = {{.location = "/plain.lance"}, {.location = "/featured.lance"}};

static void keep_object(const char *location, struct bytes content)
{
    struct bytes copy = bytes_copy(lasting, content);
    map_put(lasting, &objects, bytes_of_text(arena_strdup(lasting, location)),
            CLONE(lasting, &copy));
}

static int load_file(const char *path, const struct stat *about, int kind)
{
    if (kind != FTW_F)
        return 0;
    FILE *file = fopen(path, "rb");
    assert(file != NULL);
    uint8_t *content = arena_alloc(lasting, (size_t)about->st_size, 1);
    keep_object(path + root_length,
                (struct bytes){content, fread(content, 1, (size_t)about->st_size, file)});
    return fclose(file);
}

static void add_version(struct sample *sample, struct bytes file)
{
    struct error err;
    struct bytes encoded;
    Pb__Transaction *transaction;
    const struct manifest *manifest;
    enum status status = manifest_parse(file, NULL, &manifest, &encoded, &err);
    assert(status == STATUS_OK);
    status = transaction_unpack(lasting, encoded, &transaction, &err);
    assert(status == STATUS_OK);
    file_index_advance(sample->files, sample->manifests[sample->head], manifest);
    sample->head++;
    sample->manifests[sample->head] = manifest_give(lasting, manifest);
    sample->changes[sample->head] = change_new(lasting, manifest, transaction);
}

static void supply(const struct sample *sample, struct inputs *inputs, struct input *input)
{
    const struct bytes *object =
        input->location == NULL ? NULL : map_get(&objects, bytes_of_text(input->location));
    if (object == NULL && (input->version == 0 || input->version > sample->head)) {
        inputs_fail(inputs, input, STATUS_NOT_FOUND, "it does not exist");
    } else if (object == NULL) {
        input->manifest = sample->manifests[input->version];
        input->change = sample->changes[input->version];
        input->status = STATUS_OK;
    } else if (input->kind == INPUT_FOOTER) {
        size_t length = MIN(object->len, input->bytes_max);
        input->size = object->len;
        inputs_supply_tail(inputs, input,
                           (struct bytes){object->data + object->len - length, length});
    } else {
        input->size = object->len;
        input->bytes = *object;
        input->status = STATUS_OK;
    }
}

static struct commit_plan plan_on(struct arena *arena, const struct sample *sample, bool empty,
                                  struct commit_request *request)
{
    struct inputs *inputs = NEW(arena, struct inputs);
    inputs->arena = arena;
    struct commit_context context = {.inputs = inputs,
                                     .location = sample->location,
                                     .head = empty ? NULL : sample->manifests[sample->head],
                                     .files = sample->files,
                                     .seed = {(uint8_t)sample->head}};
    request->features = FEATURES_ALL;
    request->may_alter = true;
    struct commit_result result;
    struct error err;
    struct commit_plan plan;
    struct commit_slot slot = {request, &result, &err};
    for (int round = 0; commit_plan(arena, &context, &slot, 1, &plan) == STATUS_NEEDS_INPUTS;
         round++) {
        assert(round < rounds_max && inputs->wanted.count > 0);
        for (size_t i = 0; i < inputs->wanted.count; i++)
            supply(sample, inputs, inputs->wanted.items[i]);
        inputs->wanted.count = 0;
    }
    assert(err.status != STATUS_INTERNAL);
    assert((err.status == STATUS_OK) == (plan.manifest != NULL));
    return plan;
}

static void commit_for_good(struct sample *sample, const char *text)
{
    struct error err;
    json_t *body;
    struct commit_request request = {0};
    enum status status = json_parse(lasting, bytes_of_text(text), &body, &err);
    assert(status == STATUS_OK);
    status = commit_from_json(lasting, body, &request, &err);
    assert(status == STATUS_OK);
    struct commit_plan plan = plan_on(lasting, sample, false, &request);
    assert(plan.manifest != NULL);
    for (size_t i = 0; i < plan.side_objects.count; i++)
        keep_object(plan.side_objects.items[i].location, plan.side_objects.items[i].content);
    add_version(sample, bytes_join(lasting, plan.file.items, plan.file.count));
}

static void load_samples(void)
{
    if (lasting != NULL)
        return;
    lasting = arena_new();
    const char *root = getenv("FUZZ_TABLES");
    assert(root != NULL);
    root_length = strlen(root);
    int failed = ftw(root, load_file, 8);
    assert(!failed);
    for (struct sample *sample = samples; sample < samples + ARRAY_LEN(samples); sample++) {
        sample->files = file_index_new();
        for (;;) {
            const char *name =
                path_of_manifest(lasting, sample->location, NAMING_V2, sample->head + 1);
            const struct bytes *file = map_get(&objects, bytes_of_text(name));
            if (file == NULL)
                break;
            add_version(sample, *file);
        }
    }
    commit_for_good(&samples[1], "{\"operation\": \"upgrade\"}");
    commit_for_good(&samples[1],
                    "{\"operation\": \"track\", \"field\": \"text\", \"initial\": \"assigned\"}");
}

const struct schema *fuzz_schema(void)
{
    load_samples();
    return samples[0].manifests[1]->schema;
}

static void check_reads_back(struct arena *arena, const struct commit_plan *plan)
{
    if (plan->manifest == NULL)
        return;
    struct error err;
    struct bytes transaction;
    const struct manifest *again;
    enum status status = manifest_parse(bytes_join(arena, plan->file.items, plan->file.count), NULL,
                                        &again, &transaction, &err);
    assert(status == STATUS_OK);
    manifest_give(arena, again);
    status = features_check_write(again->header, FEATURES_ALL, &err);
    assert(status == STATUS_OK);
    assert(again->version == plan->manifest->version);
    assert(schema_equal(again->schema, plan->manifest->schema));
    assert(again->fragments.totals.count == plan->manifest->fragments.totals.count);
    assert(again->fragments.totals.deleted_rows <= again->fragments.totals.physical_rows);
}

void fuzz_commit(struct arena *arena, struct commit_request *request)
{
    load_samples();
    for (size_t i = 0; i < ARRAY_LEN(samples); i++) {
        bool empty = i == 0 && request->operation == OPERATION_CREATE;
        struct commit_plan plan = plan_on(arena, &samples[i], empty, request);
        check_reads_back(arena, &plan);
    }
}
