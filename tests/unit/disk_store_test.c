/* What only the disk store has to get right; store_test.c has the rest. */
#include "server/base/system.h"
#include "server/store/disk/disk_watch.h"
#include "tests/unit/store_fixture.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

START_TEST(links_and_dots_do_not_lead_out)
{
    ck_assert_int_eq(close(creat(arena_printf(arena, "%s/secret", top), 0600)), 0);
    ck_assert_int_eq(symlink(top, at("out")), 0);
    ck_assert_int_eq(symlink(arena_printf(arena, "%s/secret", top), at("file")), 0);
    for (enum store_verb verb = STORE_GET; verb <= STORE_LIST; verb++) {
        ck_assert_int_eq(run(verb, "out/secret", "x", 0).status, STATUS_FORBIDDEN);
        ck_assert_int_eq(run(verb, "../../secret", "x", 0).status, STATUS_INVALID);
    }
    ck_assert_int_eq(run(STORE_GET, "file", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_CREATE, "file", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_CREATE, "out/a/b", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_LIST, "out", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(store_remove_tree(store, at("out"), &err), STATUS_FORBIDDEN);
    ck_assert_int_eq(store_remove_tree(store, at(""), &err), STATUS_FORBIDDEN);
    ck_assert(!store_allows(store, arena_printf(arena, "%s2/a", store_warehouse(store))));

    ck_assert_int_eq(run(STORE_CREATE, "t/a/b", "x", 0).status, STATUS_OK);
    ck_assert_int_eq(symlink(top, at("t/a/out")), 0);
    ck_assert_int_eq(store_remove_tree(store, at("t"), &err), STATUS_OK);
    ck_assert_int_ne(access(at("t"), F_OK), 0);
    ck_assert_int_eq(access(arena_printf(arena, "%s/secret", top), F_OK), 0);
}
END_TEST

START_TEST(odd_files_are_not_objects)
{
    ck_assert_int_eq(mkfifo(at("fifo"), 0600), 0);
    ck_assert_int_eq(mkdir(at("folder"), 0700), 0);
    for (int i = 0; i < 2; i++) {
        const char *name = i == 0 ? "fifo" : "folder";
        ck_assert_int_eq(run(STORE_GET, name, "", 0).status, STATUS_NOT_FOUND);
        ck_assert_int_eq(run(STORE_STAT, name, "", 0).status, STATUS_NOT_FOUND);
        ck_assert_int_eq(run(STORE_CREATE, name, "", 0).status, STATUS_DAMAGED);
    }
    ck_assert_int_eq(run(STORE_CREATE, "fifo/a", "", 0).status, STATUS_DAMAGED);
    ck_assert_uint_eq(run(STORE_LIST, "fifo", "", 0).entries.count, 0);
}
END_TEST

START_TEST(stamps_follow_only_our_own_writes)
{
    ck_assert_int_eq(run(STORE_CREATE, "v/first", "x", 0).status, STATUS_OK);
    uint64_t stamp = 0;
    /* A busy machine may pause us in the link, and then the stamp is rightly given up. */
    for (int i = 0; i < 100 && stamp == 0; i++) {
        stamp = run(STORE_LIST, "v", "", 0).stamp;
        stamp = run(STORE_CREATE, arena_printf(arena, "v/%d", i), "x", stamp).stamp;
    }
    ck_assert(run(STORE_LIST, "v", "", stamp).unchanged);

    system_sleep_ms(20);
    ck_assert_int_eq(unlink(at("v/first")), 0);
    ck_assert(!run(STORE_LIST, "v", "", stamp).unchanged);
    ck_assert_uint_eq(run(STORE_CREATE, "v/last", "x", stamp).stamp, 0);
}
END_TEST

static bool manifests_are_unchanged(uint64_t *stamp)
{
    struct store_call list = {
        .verb = STORE_LIST, .location = at("v"), .stamp = *stamp, .stamp_suffix = ".manifest"};
    store_run(store, arena, &list, 1);
    *stamp = list.stamp;
    return list.unchanged;
}

static void touch(const char *path)
{
    ck_assert_int_eq(mknod(at(path), S_IFREG | 0600, 0), 0);
}

START_TEST(a_watched_folder_shows_every_change_to_a_manifest)
{
    ck_assert_int_eq(mkdir(at("v"), 0700), 0);
    for (int i = 0; i < 100; i++)
        touch(arena_printf(arena, "v/%d.manifest", i));
    uint64_t stamp = 1; /* an outdated one starts the watch */
    ck_assert(!manifests_are_unchanged(&stamp));
    struct stat folder;
    ck_assert_int_eq(stat(at("v"), &folder), 0);
    ck_assert_msg(disk_watch_stamp(&folder) != 0, "%s cannot be watched", top);
    ck_assert(!manifests_are_unchanged(&stamp));

    touch("v/100.manifest-staged");
    ck_assert(manifests_are_unchanged(&stamp));
    ck_assert_int_eq(rename(at("v/100.manifest-staged"), at("v/100.manifest")), 0);
    ck_assert(!manifests_are_unchanged(&stamp));
    ck_assert_int_eq(unlink(at("v/7.manifest")), 0);
    ck_assert(!manifests_are_unchanged(&stamp));
    ck_assert(manifests_are_unchanged(&stamp));

    /* More events than the kernel's queue holds, and then one that counts. */
    touch("v/a");
    for (int i = 0; i < 10000; i++)
        ck_assert_int_eq(rename(at(i % 2 ? "v/b" : "v/a"), at(i % 2 ? "v/a" : "v/b")), 0);
    touch("v/101.manifest");
    ck_assert(!manifests_are_unchanged(&stamp));
    (void)manifests_are_unchanged(&stamp);

    ck_assert_int_eq(rename(at("v"), at("w")), 0);
    ck_assert_int_eq(mkdir(at("v"), 0700), 0);
    ck_assert(!manifests_are_unchanged(&stamp));
}
END_TEST

void unit_register(TCase *tests)
{
    unsetenv("STORE_TEST_WAREHOUSE");
    /* In a container /tmp is an overlay, which the daemon does not watch; this is always a tmpfs.
     */
    temporary_root = "/dev/shm";
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, links_and_dots_do_not_lead_out);
    tcase_add_test(tests, odd_files_are_not_objects);
    tcase_add_test(tests, stamps_follow_only_our_own_writes);
    tcase_add_test(tests, a_watched_folder_shows_every_change_to_a_manifest);
}
