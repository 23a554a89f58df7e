/* The small XML documents that S3 and STS answer with, as a tree in an arena. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct xml {
    const char *name;
    const char *text; /* empty if it has children */
    struct xml *first, *next;
};

/* The root element, or NULL unless the document is whole and well formed. */
const struct xml *xml_parse(struct arena *arena, struct bytes document);
/* Both accept a NULL parent, and give NULL if there is no such child. */
const struct xml *xml_child(const struct xml *parent, const char *name);
const char *xml_text(const struct xml *parent, const char *name);
/* Reads a time such as 2013-05-24T00:00:00.000Z or 2013-05-24T02:00:00+02:00; 0 if it is NULL or
 * something else. */
int64_t xml_time_ns(const char *text);
