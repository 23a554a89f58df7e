/* Logical types: the one parser, and what makes two fields alike. Any thread. */
#pragma once

#include "core/schema/schema.h"
#include "proto/transaction.pb-c.h"

#define KEY_OUTPUT_ENCODING "lance-schema:output-encoding"
#define KEY_EXTENSION_NAME "ARROW:extension:name"
#define KEY_EXTENSION_METADATA "ARROW:extension:metadata"

enum type_family {
    FAMILY_PLAIN, /* one layout, no children */
    FAMILY_STRING,
    FAMILY_BINARY,
    FAMILY_LIST,
    FAMILY_DECIMAL,
    FAMILY_JSON,
    FAMILY_BLOB,
    FAMILY_STRUCT,
    FAMILY_MAP,
    FAMILY_STRUCT_VECTOR, /* a fixed-size list of structs, which has a child field */
    FAMILY_DICTIONARY,    /* of values other than strings or binary: it has no semantic type */
};

/* A fixed-size list of anything but structs has no child field. It takes its item's family and
 * encodings, with `prefix` and `suffix` around the item's name. */
struct logical_type {
    enum type_family family;
    const char *canonical; /* the semantic type */
    const char *implied;   /* the output encoding that this spelling stands for; NULL: default */
    const char *prefix, *suffix;
    unsigned precision;
    int scale;
};

/* Reads a canonical name, a legacy alias or a view type. STATUS_INVALID if it is none. */
MUST_USE enum status type_parse(struct arena *arena, const char *text, struct logical_type *out,
                                struct error *err);
/* NULL if the type has no output encodings. */
const char *type_default_encoding(const struct logical_type *type);
bool type_allows_encoding(const struct logical_type *type, const char *encoding);
/* The exact type that stores `encoding` (NULL: the default); a view gives the plain layout. */
const char *type_layout(struct arena *arena, const struct logical_type *type, const char *encoding,
                        bool child_is_struct);

/* As type_parse, for a field: also knows blobs, which metadata marks. Errors name the field. */
MUST_USE enum status field_type(struct arena *arena, const struct field *field,
                                struct logical_type *out, struct error *err);
/* 0, or the version of Lance's blob encoding that the field has. */
int field_blob_version(const struct field *field);
/* Whether its metadata asks for packing, whatever its type. */
bool field_is_marked_packed(const struct field *field);
/* Whether a data file stores the field and all below it as one column. */
bool field_is_one_column(const struct field *field);
/* Whether it is a packed struct. Lance finds the parts of its column by position alone. */
bool field_is_packed(const struct field *field);
/* The exact type that the field's own spelling stands for. */
const char *field_layout(struct arena *arena, const struct field *field);
bool field_has_struct_child(const struct field *field);
/* The field's extension identity, or NULL for none. */
Pb__Extension *field_extension(struct arena *arena, const struct field *field);
bool extension_equal(const Pb__Extension *a, const Pb__Extension *b);
/* Such as `extension "example.bbox"` or `no extension`. */
const char *extension_describe(struct arena *arena, const Pb__Extension *extension);
/* Whether two fields have the same semantic type, or with `semantic` false the same exact type.
 * Children and extensions are not compared. */
bool field_same_type(struct arena *arena, const struct field *a, const struct field *b,
                     bool semantic);
