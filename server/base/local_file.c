#include "server/base/local_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { chunk_bytes = 16 * 1024 };

enum status local_file_read(struct arena *arena, const char *path, size_t bytes_max,
                            struct bytes *out, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_set(err, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_INVALID,
                         "cannot read %s: %s", path, strerror(errno));
    bytes_list parts = {0};
    size_t total = 0;
    for (size_t got = chunk_bytes; got == chunk_bytes && total <= bytes_max; total += got) {
        uint8_t *chunk = arena_reserve(arena, chunk_bytes);
        got = fread(chunk, 1, chunk_bytes, file);
        LIST_PUSH(arena, &parts, (struct bytes){chunk, got});
    }
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure != 0)
        return error_set(err, STATUS_INVALID, "cannot read %s: %s", path, strerror(failure));
    if (total > bytes_max)
        return error_set(err, STATUS_TOO_LARGE, "%s is larger than %zu bytes", path, bytes_max);

    LIST_PUSH(arena, &parts, (struct bytes){(const uint8_t *)"", 1});
    *out = (struct bytes){bytes_join(arena, parts.items, parts.count).data, total};
    return STATUS_OK;
}
