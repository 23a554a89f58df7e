/* Whether a disk has room for writes. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A write of this many bytes has just failed; errno says why. */
void disk_note_failed_write(uint64_t bytes);
/* False if `location` is a folder whose disk or quota cannot take `bytes`, or the largest write
 * that it has refused since it last had room. */
bool disk_has_room(const char *location, uint64_t bytes);
