/* The parts of an http:// or https:// URL. Any thread. */
#pragma once

#include "core/base/error.h"

struct url {
    const char *scheme, *name; /* the host's */
    const char *host;          /* with the port, if there is one */
    const char *path;          /* with no "/" at the end */
};

/* `what` names the setting in errors, which never quote a URL: it may hold a password. */
MUST_USE enum status url_parse(struct arena *arena, const char *url, const char *what,
                               struct url *out, struct error *err);
/* Whether the host is this machine, so that what is sent in the clear stays on it. */
bool url_is_loopback(const struct url *url);
