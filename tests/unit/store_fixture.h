/* A fresh store for each test: in a temporary folder, or under $STORE_TEST_WAREHOUSE, which may
 * also be "memory". */
#pragma once

#include "server/base/system.h"
#include "server/store/memory.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct arena *arena;
static struct store *store;
static struct error err;
static const char *temporary_root = "/tmp";
static char *top;
static struct memory_store *memory;

static const char *at(const char *path)
{
    return arena_printf(arena, "%s/%s", store_warehouse(store), path);
}

static void set_up(void)
{
    arena = arena_new();
    top = arena_printf(arena, "%s/store-test-XXXXXX", temporary_root);
    ck_assert_ptr_nonnull(mkdtemp(top));
    struct store_settings settings = {.warehouse = arena_printf(arena, "%s/new/house/", top)};
    const char *elsewhere = getenv("STORE_TEST_WAREHOUSE");
    if (elsewhere != NULL && text_equal(elsewhere, "memory")) {
        settings.backend = &memory_backend;
        settings.backend_state = memory = memory_store_new(system_now_ns);
    } else if (elsewhere != NULL) {
        settings.warehouse = arena_printf(arena, "%s%s", elsewhere, strrchr(top, '/'));
    }
    ck_assert_msg(store_open(&settings, &store, &err) == STATUS_OK, "%s", err.message);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void tear_down(void)
{
    store_close(store);
    if (memory != NULL)
        memory_store_free(memory);
    ck_assert_int_eq(nftw(top, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
    arena_free(arena);
}

static struct store_call run(enum store_verb verb, const char *path, const char *text,
                             uint64_t stamp)
{
    struct bytes part = bytes_of_text(text);
    struct store_call call = {
        .verb = verb, .location = at(path), .parts = &part, .part_count = 1, .stamp = stamp};
    store_run(store, arena, &call, 1);
    return call;
}
