/* A subcommand's options. One table feeds flags, variables, the configuration file and --help. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* Exactly one of the pointers is set. It says what kind of value this is, and receives it. */
struct cli_option {
    const char *name; /* --name, LANCE_COMMITD_NAME, and `name = value` in a file */
    const char
        *placeholder; /* for --help; NULL for a flag. LOCATION, FILE and DIR are read as paths. */
    const char *help;
    const char *fallback; /* the default, as a user would write it; NULL leaves the target alone */
    bool from_environment;
    bool required;
    uint64_t min, max; /* of a number; a `max` of 0 is no limit */

    bool *flag;
    const char **text;
    text_list *list; /* may be repeated; in a variable, separated by commas */
    uint64_t *number;
    uint64_t *bytes;        /* such as 512, 64KiB or 48MB */
    uint64_t *milliseconds; /* such as 250ms, 30s, 5m, 24h or 7d */
};

struct cli_usage {
    const char *synopsis;    /* such as "verify PATH [OPTIONS]" */
    const char *description; /* lines that end in a newline */
    const char *examples;    /* the same, or NULL */
    const struct cli_option *options;
    size_t option_count;
    size_t operands_min, operands_max;
    bool configurable; /* takes --config, and every option from the environment */
};

enum { EXIT_USAGE = 2 };

/* Reads `argv`, whose first word is the subcommand. A flag beats a variable, which beats the file.
 * Returns false if the command should end with `*exit_code`, after --help or a mistake, which has
 * been reported. `operands` may be NULL if there are none. Values live in `arena`. */
MUST_USE bool options_parse(struct arena *arena, const struct cli_usage *usage, int argc,
                            char **argv, text_list *operands, int *exit_code);

/* Reports a failure on standard error and returns `exit_code`. */
PRINTF_LIKE(2, 3) int cli_fail(int exit_code, const char *format, ...);
