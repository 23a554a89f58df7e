/* The formats of data files, which decide what types a table can hold. Any thread. */
#pragma once

#include <stdint.h>

/* In order of age. */
enum data_version { DATA_0_1, DATA_2_0, DATA_2_1, DATA_2_2, DATA_2_3, DATA_UNKNOWN };

const char *data_version_name(enum data_version version);
enum data_version data_version_parse(const char *name);
/* Also reads Lance's words legacy, stable and next. */
enum data_version data_version_parse_alias(const char *name);
/* From the two numbers in a DataFile. */
enum data_version data_version_of(uint32_t major, uint32_t minor);
