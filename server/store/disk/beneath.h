/* Opening files under a directory without following symbolic links. Any thread.
 * Paths are relative and have no ".." part; "" is the directory itself. Failures give -1 and
 * errno, which is ELOOP for a link. */
#pragma once

/* Never waits, whatever kind of file it finds. */
int beneath_open(int root_fd, const char *path, int flags);
/* Opens a folder, first making what is missing of it, durably. */
int beneath_make_folder(int root_fd, const char *path);
