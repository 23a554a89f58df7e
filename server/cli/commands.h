/* The subcommands. Each gets the arguments from its own name on, and an arena that lasts until it
 * returns the process's exit code. */
#pragma once

#include "core/base/arena.h"

typedef int command_main(struct arena *arena, int argc, char **argv);

command_main serve_main;
command_main verify_main;
command_main cleanup_main;
command_main token_main;
command_main routes_main;
command_main view_main;

/* These ask a running daemon. */
command_main tables_main;
command_main show_main;
command_main log_main;
command_main diff_main;
command_main health_main;
command_main check_main;
command_main create_main;
command_main drop_main;
command_main dropped_main;
command_main undrop_main;
command_main purge_main;
command_main rename_main;
command_main restore_main;
command_main tag_main;
command_main export_main;
command_main plan_main;
command_main apply_main;
command_main policy_main;
command_main audit_main;
command_main upgrade_main;
