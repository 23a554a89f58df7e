/* AWS settings from the environment and the profile files. Any thread. */
#pragma once

#include "core/base/error.h"
#include "core/base/map.h"

struct aws_profile {
    const char *name;
    struct map values;
};

/* Reads the profile that AWS_PROFILE names, or "default", which may be missing. */
MUST_USE enum status aws_profile_read(struct arena *arena, struct aws_profile *out,
                                      struct error *err);
/* These give NULL for what is unset or empty. */
const char *aws_profile_get(const struct aws_profile *profile, const char *key);
const char *aws_variable(const char *name);
/* The first that is set of the `variables`, which are separated by spaces, else the profile's. */
const char *aws_setting(const struct aws_profile *profile, const char *variables, const char *key);
/* A small file's text, without white space at its ends. */
MUST_USE enum status aws_read_file(struct arena *arena, const char *path, char **out,
                                   struct error *err);

struct aws_url {
    const char *scheme, *name; /* the host's */
    const char *host;          /* with the port, if there is one */
    const char *path;          /* with no "/" at the end */
};

/* `what` names the setting in errors, which never quote a URL: it may hold a password. */
MUST_USE enum status aws_url_parse(struct arena *arena, const char *url, const char *what,
                                   struct aws_url *out, struct error *err);
/* The URL of one of Amazon's own services. */
const char *aws_service_url(struct arena *arena, const char *service, const char *region);
/* Text from a server that is safe to show, such as an error code or a region; else NULL. */
const char *aws_word(const char *text);
