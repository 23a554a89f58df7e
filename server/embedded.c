#include "server/embedded.h"

struct bytes embedded_find(const char *path)
{
    for (const struct embedded_file *file = embedded_files; file->path != NULL; file++) {
        if (text_equal(file->path, path))
            return file->content;
    }
    return (struct bytes){0};
}
