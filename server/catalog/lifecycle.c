/* Every change has one write that makes it happen: the next generation of a name's record. The
 * steps around that write are:
 *
 * 1. Read the names and the location's claim, and have the change judged.
 * 2. If a vacant name is to get another location, fence it, so that a create cannot slip in.
 * 3. Announce the deciding write in the claim. Until that generation exists, nobody else may give
 *    the location away or delete it. A drop leaves its note first, and a rename also announces the
 *    write in the old name.
 * 4. Write that generation, with the announced token in it.
 * 5. Tidy up. A rename vacates the old name. A drop deletes the files and frees the location,
 * unless the files are to be kept.
 *
 * The ways of failing:
 *
 * - Someone else writes a generation that we meant to. Nothing has happened, and we start again.
 * - We crash before step 4. Whoever meets the announcement waits a little, and then writes that
 *   generation with another token, which makes the change fail for good.
 * - Step 4 gets no answer. The outcome is unknown, and the record shows it to whoever reads next.
 * - We crash in step 5. Readers of a renamed name follow its announcement, and cleanup finishes
 *   deleting a dropped table. */
#include "server/catalog/lifecycle.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/catalog/drops.h"

#include <assert.h>

typedef enum status attempt_function(struct lifecycle_change *change, unsigned attempt,
                                     struct error *err);

static enum status keep_trying(attempt_function *run, struct lifecycle_change *change,
                               struct error *err)
{
    for (unsigned attempt = 0;; attempt++) {
        enum status status = run(change, attempt, err);
        if (!document_retry(status, attempt))
            return status;
    }
}

static enum status has_table(const struct lifecycle_change *change, const struct name *name,
                             bool *out, struct error *err)
{
    *out = true;
    if (name->entry.declared)
        return STATUS_OK;
    return listing_has_version(change->store, change->arena, name->entry.location, out, err);
}

static enum status check_vacant(const struct lifecycle_change *change, const struct name *name,
                                struct error *err)
{
    bool exists;
    TRY(has_table(change, name, &exists, err));
    if (exists)
        return error_set(err, STATUS_TABLE_EXISTS, "the table \"%s\" already exists",
                         name->id.text);
    return STATUS_OK;
}

/* Readies a vacant name for another location. A create writes no record, so it could otherwise
 * slip in after our look; once the name is fenced, catalog_confirm makes our write fail. */
static enum status fence_name(const struct lifecycle_change *change, struct name *name,
                              struct error *err)
{
    if (!name->fenced) {
        name->fenced = true;
        TRY(name_write(change->store, change->arena, name, NULL, err));
    }
    return check_vacant(change, name, err);
}

/* Reads the name that is to change, once no rename of it is pending. */
static enum status read_settled(const struct lifecycle_change *change, unsigned attempt,
                                struct name *name, struct error *err)
{
    TRY(name_read(change->store, change->arena, &change->id, name, NULL, err));
    if (name->move.generation == 0)
        return STATUS_OK;
    return intent_give_way(change->store, change->arena, &name->move, attempt, err);
}

/* Reads the table that is to lose its name, and has that judged. */
static enum status read_leaving(struct lifecycle_change *change, enum lifecycle_step step,
                                unsigned attempt, struct name *name, struct error *err)
{
    TRY(read_settled(change, attempt, name, err));
    bool exists;
    TRY(has_table(change, name, &exists, err));
    /* A refused create can leave files, which a drop removes. */
    if (!exists && !(step == STEP_DROP && name->entry.withdrawn))
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table \"%s\"", change->id.text);
    if (change->uid != NULL && !text_equal(change->uid, name->entry.uid))
        return error_set(err, STATUS_TABLE_NOT_FOUND,
                         "\"%s\" now stands for the table %s, not %.64s", change->id.text,
                         name->entry.uid, change->uid);
    change->entry = name->entry;
    change->properties = name->properties;
    return change->judge(change, step, &change->id, &name->entry, err);
}

static struct intent next_write_of(const struct lifecycle_change *change, const struct name *name)
{
    return (struct intent){name->id, name->generation + 1, document_token(change->arena)};
}

/* Notes in the claim that the next generation of `name` will settle it. */
static enum status announce(const struct lifecycle_change *change, struct claim *claim,
                            const struct name *name, struct error *err)
{
    assert(claim->intent.generation == 0 && !claim->deleting);
    claim->intent = next_write_of(change, name);
    return claim_write(change->store, change->arena, claim, err);
}

static enum status vacate(const struct lifecycle_change *change, struct name *name,
                          const char *token, struct error *err)
{
    name_vacate(change->store, change->arena, name,
                name_fresh_location(change->store, change->arena, &name->id));
    return name_write(change->store, change->arena, name, token, err);
}

/* Makes sure that the name `id`, which may have no parts, does not stand for `location`. */
static enum status take_from(struct lifecycle_change *change, const struct object_id *id,
                             const char *location, struct error *err)
{
    if (id->count == 0 || text_equal(id->text, change->id.text))
        return STATUS_OK;
    struct name other = {0};
    TRY(name_read(change->store, change->arena, id, &other, NULL, err));
    TRY(change->judge(change, STEP_TAKE_LOCATION, id, &other.entry, err));
    if (!text_equal(other.entry.location, location))
        return STATUS_OK;
    bool exists;
    TRY(has_table(change, &other, &exists, err));
    if (exists)
        return error_set(err, STATUS_TABLE_EXISTS,
                         "%s is already the table \"%s\", and a location has one name; rename "
                         "that table, or deregister it first",
                         location, id->text);
    TRY(fence_name(change, &other, err));
    return vacate(change, &other, NULL, err);
}

static enum status read_free_claim(struct lifecycle_change *change, const char *location,
                                   unsigned attempt, struct claim *claim, struct error *err)
{
    TRY(claim_read(change->store, change->arena, location, attempt, claim, err));
    if (claim->kept != NULL)
        return error_set(err, STATUS_INVALID,
                         "%s holds a dropped table that is being kept; undrop or purge it first",
                         location);
    if (claim->deleting)
        return error_set(err, STATUS_INVALID, "%s is being deleted by a drop; use another location",
                         location);
    if (claim->dropped_name != NULL && text_equal(claim->dropped_name, change->id.text))
        return error_set(err, STATUS_INVALID,
                         "a table called \"%s\" was dropped at %s, and its writers could commit "
                         "to this one; use another location or another name",
                         change->id.text, location);
    struct object_id own = location_own_name(change->store, change->arena, location);
    change->former_name = claim->holder.count > 0 ? claim->holder : own;
    TRY(take_from(change, &claim->holder, location, err));
    return take_from(change, &own, location, err);
}

static enum status bind(struct lifecycle_change *change, struct name *name, const char *token,
                        struct error *err)
{
    assert(change->entry.location != NULL && change->entry.uid != NULL);
    change->entry.declared = true;
    change->entry.withdrawn = false;
    *name = (struct name){.id = name->id,
                          .generation = name->generation,
                          .entry = change->entry,
                          .properties = change->properties};
    return name_write(change->store, change->arena, name, token, err);
}

/* Gives `name` a location that it does not have now. */
static enum status bind_elsewhere(struct lifecycle_change *change, struct name *name, bool vacant,
                                  const char *location, unsigned attempt, struct error *err)
{
    struct claim claim = {0};
    TRY(read_free_claim(change, location, attempt, &claim, err));
    change->entry = (struct table_entry){
        .location = location,
        .uid = location_uid(change->store, change->arena, location, claim.drops),
        .declared = true};
    if (!vacant)
        TRY(change->judge(change, STEP_DEREGISTER, &change->id, &name->entry, err));
    TRY(change->judge(change, STEP_REGISTER, &change->id, &change->entry, err));
    if (vacant)
        TRY(fence_name(change, name, err));
    TRY(announce(change, &claim, name, err));
    return bind(change, name, claim.intent.token, err);
}

static enum status check_new_location(const struct lifecycle_change *change, const char *location,
                                      struct error *err)
{
    if (location_stored(change->store, location) != location && !text_ends_with(location, ".lance"))
        return error_set(err, STATUS_INVALID,
                         "%s must end in .lance: other folders of the warehouse are namespaces",
                         location);
    bool has_version;
    TRY(listing_has_version(change->store, change->arena, location, &has_version, err));
    if (has_version)
        return error_set(err, STATUS_TABLE_EXISTS, "%s already holds a table; register it instead",
                         location);
    /* A drop would delete what is there along with the table. */
    struct store_call list = {.verb = STORE_LIST, .location = location, .limit = 1};
    TRY(store_do(change->store, change->arena, &list, err));
    if (list.entries.count > 0 && !text_ends_with(location, ".lance"))
        return error_set(err, STATUS_INVALID, "%s is not empty", location);
    return STATUS_OK;
}

/* Whether the name is declared, at a location of our choice and as the change declares it. */
static bool is_same_declaration(const struct lifecycle_change *change, const struct name *name)
{
    struct object_id own = location_own_name(change->store, change->arena, name->entry.location);
    bool has_properties =
        json_object_size(name->properties) + json_object_size(change->properties) > 0;
    return name->entry.declared && name->move.generation == 0 && change->location == NULL &&
           own.count > 0 && text_equal(own.text, name->id.text) &&
           (!has_properties || json_equal(name->properties, change->properties));
}

/* A Lance client that failed before its first version can only declare the name again. We cannot
 * tell it from a second client while the first is still writing, and Lance would commit the slower
 * one's create as an overwrite. So the name moves to a fresh location, where the earlier client
 * cannot commit. */
static enum status declare_again(struct lifecycle_change *change, struct name *name,
                                 struct error *err)
{
    struct store *store = change->store;
    struct arena *arena = change->arena;
    bool has_version;
    TRY(listing_has_version(store, arena, name->entry.location, &has_version, err));
    if (!has_version) { /* look again behind a fence, as in fence_name */
        name->fenced = true;
        TRY(name_write(store, arena, name, NULL, err));
        TRY(listing_has_version(store, arena, name->entry.location, &has_version, err));
    }
    if (has_version)
        return check_vacant(change, name, err);
    TRY(change->judge(change, STEP_REDECLARE, &change->id, &name->entry, err));
    name_vacate(store, arena, name, name_fresh_location(store, arena, &name->id));
    change->entry = name->entry;
    return bind(change, name, NULL, err);
}

static enum status try_declare(struct lifecycle_change *change, unsigned attempt, struct error *err)
{
    struct name name = {0};
    TRY(name_read(change->store, change->arena, &change->id, &name, NULL, err));
    if (change->may_repeat && is_same_declaration(change, &name))
        return declare_again(change, &name, err);
    TRY(check_vacant(change, &name, err));
    const char *location = name.entry.location;
    if (change->location != NULL)
        TRY(location_accept(change->store, change->arena, change->location, &location, err));
    if (!text_equal(location, name.entry.location)) {
        TRY(check_new_location(change, location, err));
        return bind_elsewhere(change, &name, true, location, attempt, err);
    }
    change->entry = name.entry;
    return bind(change, &name, NULL, err);
}

enum status lifecycle_declare(struct lifecycle_change *change, struct error *err)
{
    return keep_trying(try_declare, change, err);
}

static enum status try_register(struct lifecycle_change *change, unsigned attempt,
                                struct error *err)
{
    const char *location = NULL;
    TRY(location_accept(change->store, change->arena, change->location, &location, err));
    struct name name = {0};
    TRY(read_settled(change, attempt, &name, err));
    /* A table that has its name only by lying there may be registered under it, once. */
    bool in_place = text_equal(location, name.entry.location);
    if (!change->overwrite && (!in_place || name.entry.declared))
        TRY(check_vacant(change, &name, err));
    bool has_version;
    TRY(listing_has_version(change->store, change->arena, location, &has_version, err));
    if (!has_version)
        return error_set(err, STATUS_INVALID,
                         "there is no Lance table at %s; to make one, declare it", location);
    if (in_place) {
        change->entry = name.entry;
        return bind(change, &name, NULL, err);
    }
    bool exists = false;
    if (change->overwrite)
        TRY(has_table(change, &name, &exists, err));
    return bind_elsewhere(change, &name, !exists, location, attempt, err);
}

enum status lifecycle_register(struct lifecycle_change *change, struct error *err)
{
    return keep_trying(try_register, change, err);
}

static enum status try_deregister(struct lifecycle_change *change, unsigned attempt,
                                  struct error *err)
{
    struct name name = {0};
    TRY(read_leaving(change, STEP_DEREGISTER, attempt, &name, err));
    return vacate(change, &name, NULL, err);
}

enum status lifecycle_deregister(struct lifecycle_change *change, struct error *err)
{
    return keep_trying(try_deregister, change, err);
}

/* The old name first learns which record of the new one will end it; writing that is the rename. */
static enum status try_rename(struct lifecycle_change *change, unsigned attempt, struct error *err)
{
    struct store *store = change->store;
    struct arena *arena = change->arena;
    struct name from = {0}, to = {0};
    struct claim claim = {0};
    TRY(name_read(store, arena, &change->new_id, &to, NULL, err));
    TRY(check_vacant(change, &to, err));
    TRY(read_leaving(change, STEP_RENAME, attempt, &from, err));
    TRY(claim_read(store, arena, from.entry.location, attempt, &claim, err));
    if (claim.deleting) /* since we read the name */
        return intent_give_way(store, arena, &claim.intent, 0, err);
    TRY(fence_name(change, &to, err));
    TRY(announce(change, &claim, &to, err));

    from.move = claim.intent;
    from.vacancy = name_fresh_location(store, arena, &from.id);
    TRY(name_write(store, arena, &from, NULL, err));
    assert(to.generation + 1 == claim.intent.generation);
    TRY(bind(change, &to, claim.intent.token, err));

    /* Only saves the old name's readers a step. */
    name_vacate(store, arena, &from, from.vacancy);
    struct error ignored;
    if (name_write(store, arena, &from, NULL, &ignored) != STATUS_OK)
        log_line(LOG_LEVEL_DEBUG, NULL, "%s keeps its forwarding record", from.id.text);
    return STATUS_OK;
}

enum status lifecycle_rename(struct lifecycle_change *change, struct error *err)
{
    return keep_trying(try_rename, change, err);
}

static enum status try_drop(struct lifecycle_change *change, unsigned attempt, struct error *err)
{
    struct store *store = change->store;
    struct arena *arena = change->arena;
    struct name name = {0};
    struct claim claim = {0};
    TRY(read_leaving(change, STEP_DROP, attempt, &name, err));
    TRY(claim_read(store, arena, name.entry.location, attempt, &claim, err));
    if (claim.deleting) /* since we read the name */
        return intent_give_way(store, arena, &claim.intent, 0, err);
    bool keeps = false;
    if (change->keep_ms > 0)
        TRY(listing_has_version(store, arena, name.entry.location, &keeps, err));
    struct drop drop = {.intent = next_write_of(change, &name),
                        .entry = name.entry,
                        .properties = name.properties,
                        .earlier_drops = claim.drops,
                        .caller = change->caller,
                        .dropped_ns = system_now_ns()};
    drop.kept_until_ns = keeps ? drop.dropped_ns + (int64_t)change->keep_ms * NS_PER_MS : 0;
    TRY(drop_note(store, arena, &drop, err));

    claim.intent = drop.intent;
    claim.deleting = true;
    claim.kept = keeps ? drop.intent.token : NULL;
    TRY(claim_write(store, arena, &claim, err));
    TRY(vacate(change, &name, drop.intent.token, err));
    change->kept_until_ns = drop.kept_until_ns;
    if (!keeps && drop_delete(store, arena, &drop, &claim, err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL,
                 "%s is dropped, and cleanup will delete the files that remain: %s",
                 change->id.text, err->message);
    return STATUS_OK;
}

enum status lifecycle_drop(struct lifecycle_change *change, struct error *err)
{
    return keep_trying(try_drop, change, err);
}

static enum status try_undrop(struct lifecycle_change *change, unsigned attempt, struct error *err)
{
    const struct drop *drop = change->drop;
    struct name name = {0};
    struct claim claim = {0};
    enum drop_state state;
    TRY(drop_read_state(change->store, change->arena, drop, &state, &claim, err));
    if (state != DROP_KEPT)
        return error_set(err, STATUS_TABLE_NOT_FOUND,
                         "the dropped table \"%s\" has been brought back or purged meanwhile",
                         drop->intent.id.text);
    TRY(read_settled(change, attempt, &name, err));
    if (check_vacant(change, &name, err) == STATUS_TABLE_EXISTS)
        return error_set(err, STATUS_TABLE_EXISTS,
                         "%s; bring the dropped one back under another name", err->message);
    change->entry = drop->entry;
    change->properties = drop->properties;
    TRY(change->judge(change, STEP_UNDROP, &change->id, &change->entry, err));
    TRY(fence_name(change, &name, err));
    claim.deleting = false;
    TRY(announce(change, &claim, &name, err));
    return bind(change, &name, claim.intent.token, err);
}

enum status lifecycle_undrop(struct lifecycle_change *change, struct error *err)
{
    assert(change->drop != NULL && change->drop->kept_until_ns != 0);
    return keep_trying(try_undrop, change, err);
}

enum status lifecycle_withdraw(struct store *store, struct arena *arena, const struct object_id *id,
                               const char *uid, struct error *err)
{
    struct name name = {0};
    bool has_version;
    TRY(name_read(store, arena, id, &name, NULL, err));
    if (!name.entry.declared || name.move.generation > 0 || !text_equal(name.entry.uid, uid))
        return STATUS_OK;
    TRY(listing_has_version(store, arena, name.entry.location, &has_version, err));
    name.entry.declared = false;
    name.entry.withdrawn = true;
    return has_version ? STATUS_OK : name_write(store, arena, &name, NULL, err);
}
