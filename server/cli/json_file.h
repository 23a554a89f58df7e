/* JSON files that a user names on the command line. */
#pragma once

#include "api/json.h"

/* Reads an object, which `arena` owns; "-" is standard input. Errors name the file. */
MUST_USE enum status json_file_read(struct arena *arena, const char *path, json_t **out,
                                    struct error *err);
