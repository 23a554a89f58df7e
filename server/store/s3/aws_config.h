/* AWS settings from the environment and the profile files, read as Amazon's SDKs read them.
 * Any thread. */
#pragma once

#include "core/base/error.h"
#include "core/base/map.h"

/* Keys are in lower case. A nested setting has a key such as "s3.addressing_style", and one from
 * the profile's `services` section a key such as "services.s3.endpoint_url". */
struct aws_profile {
    const char *name;
    struct map values;
};

/* Reads the profile that AWS_PROFILE or AWS_DEFAULT_PROFILE names, or "default", which may be
 * missing. */
MUST_USE enum status aws_profile_read(struct arena *arena, struct aws_profile *out,
                                      struct error *err);
/* These give NULL for what is unset or empty. */
const char *aws_profile_get(const struct aws_profile *profile, const char *key);
const char *aws_variable(const char *name);
/* The first that is set of the `variables`, which are separated by spaces, else the profile's. */
const char *aws_setting(const struct aws_profile *profile, const char *variables, const char *key);
/* Reads true or false, in any case and in the spellings that Lance takes. NULL leaves `*out`. */
MUST_USE enum status aws_switch(const char *text, const char *what, bool *out, struct error *err);
/* A small file's text, without white space at its ends. */
MUST_USE enum status aws_read_file(struct arena *arena, const char *path, char **out,
                                   struct error *err);
/* Text from a server that is safe to show, such as an error code or a region; else NULL. */
const char *aws_word(const char *text);
/* Whether a failed reply asks the client to slow down. `code` is "" if the reply has none. */
bool aws_is_throttling(long status, const char *code);
