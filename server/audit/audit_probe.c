#include "server/audit/audit_probe.h"

#include "core/base/map.h"

#include <stdlib.h>

/* For each version key, made even: which of its two forms the log has. */
struct sighting {
    uint64_t key;
    bool as[2];
};

static struct bytes key_bytes(const uint64_t *key)
{
    return (struct bytes){(const uint8_t *)key, sizeof(*key)};
}

static enum status note_sightings(struct audit_walk *walk, struct arena *scratch, uint64_t number,
                                  const Pb__AuditBlock *segment, struct error *err)
{
    (void)scratch, (void)number, (void)err;
    for (size_t at = 0; at < segment->versions.len; at += 8) {
        uint64_t key = load_le(segment->versions.data + at, 8), even = key & ~(uint64_t)1;
        struct sighting *sighting = map_get(walk->context, key_bytes(&even));
        if (sighting != NULL)
            sighting->as[key & 1] = true;
    }
    return STATUS_OK;
}

/* A version can only be in a segment whose events span its time, so few are read. */
enum status audit_probe_log(struct audit_log *log, uint64_t end, bool corrections_only,
                            struct audit_probe *probes, size_t count, struct error *err)
{
    if (count == 0)
        return STATUS_OK;
    struct arena *arena = arena_new();
    struct map by_key = {0};
    struct sighting *sightings = NEW_ARRAY(arena, struct sighting, count);
    struct audit_walk walk = {
        .to = end, .skips_damage = true, .visit = note_sightings, .context = &by_key};
    u64_list *times = &walk.sieve.times_ns;
    for (size_t i = 0; i < count; i++) {
        sightings[i].key = audit_version_key(probes[i].event) & ~(uint64_t)1;
        map_put(arena, &by_key, key_bytes(&sightings[i].key), &sightings[i]);
        LIST_PUSH(arena, times, (uint64_t)probes[i].event->time_ns);
    }
    qsort(times->items, count, sizeof(uint64_t), compare_u64);
    walk.sieve.since_ns = (int64_t)times->items[0];
    walk.sieve.until_ns = INT64_MAX;
    if (corrections_only)
        LIST_PUSH(arena, &walk.sieve.terms, audit_term(TERM_CORRECTION, (struct bytes){0}));

    enum status status = audit_log_walk(log, &walk, err);
    for (size_t i = 0; i < count; i++) {
        const struct sighting *sighting = map_get(&by_key, key_bytes(&sightings[i].key));
        probes[i].logged = sighting->as[0] || sighting->as[1];
        probes[i].logged_with_authors = sighting->as[1];
    }
    arena_free(arena);
    return status;
}
