/* Where a table's files are. A location is an absolute path or an s3:// URI, with no slash at
 * its end. Results live in the arena. Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "proto/table.pb-c.h"

enum manifest_naming {
    NAMING_V1 = 1, /* 7.manifest */
    NAMING_V2 = 2, /* 2^64 - 1 - version in 20 digits, so the newest sorts first */
};

char *path_of_manifest(struct arena *arena, const char *table, enum manifest_naming naming,
                       uint64_t version);
/* Reads a name in _versions/. False for anything but a published manifest. */
bool path_parse_manifest_name(const char *name, uint64_t *version, enum manifest_naming *naming);

/* Whether `path` stays below the folder that it is relative to, on every store. */
bool path_is_plain(const char *path);
/* Whether Lance looks for a data file of this name where it is. It percent-encodes "/", some other
 * marks and all that is not ASCII first, and then finds nothing. */
bool path_is_data_name(const char *name);
/* A base path or a client's URI as a location: without file:// and trailing slashes. */
char *path_to_location(struct arena *arena, const char *uri);

/* These follow a file's base path, if it has one. STATUS_INVALID for a path that is not plain
 * and for a base that `header` lacks. */
MUST_USE enum status path_of_data(struct arena *arena, const char *table,
                                  const Pb__Manifest *header, const Pb__DataFile *file,
                                  const char **out, struct error *err);
MUST_USE enum status path_of_deletions(struct arena *arena, const char *table,
                                       const Pb__Manifest *header, const Pb__Fragment *fragment,
                                       const char **out, struct error *err);
/* The folder of an index segment. */
MUST_USE enum status path_of_index(struct arena *arena, const char *table,
                                   const Pb__Manifest *header, const Pb__Index *index,
                                   const char **out, struct error *err);
MUST_USE enum status path_of_assignment(struct arena *arena, const char *table,
                                        const Pb__Manifest *header, const Pb__AssignmentFile *file,
                                        const char **out, struct error *err);
