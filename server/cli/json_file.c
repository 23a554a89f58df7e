#include "server/cli/json_file.h"

#include "server/base/local_file.h"

enum { file_bytes_max = 64 << 20 };

enum status json_file_read(struct arena *arena, const char *path, json_t **out, struct error *err)
{
    struct bytes text;
    TRY(local_file_read(arena, text_equal(path, "-") ? "/dev/stdin" : path, file_bytes_max, &text,
                        err));
    if (json_parse(arena, text, out, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", path);
    if (!json_is_object(*out))
        return error_set(err, STATUS_INVALID, "%s: expected a JSON object", path);
    return STATUS_OK;
}
