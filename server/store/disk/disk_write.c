#include "server/store/disk/disk_write.h"

#include "server/store/disk/disk_sync.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

enum { piece_bytes = 512 << 10 };

static atomic_uint batches_begun, batches_ended;

void disk_work_begins(void)
{
    batches_begun++;
}

void disk_work_ends(void)
{
    batches_ended++;
}

struct source {
    const struct bytes *parts;
    size_t count;
    size_t done; /* of parts[0] */
};

static bool is_exhausted(struct source *source)
{
    for (; source->count > 0 && source->done >= source->parts->len; source->count--)
        source->done -= source->parts++->len;
    return source->count == 0;
}

static bool write_piece(int fd, struct source *source)
{
    for (size_t left = piece_bytes; left > 0 && !is_exhausted(source);) {
        struct iovec vector[IOV_MAX];
        size_t used = 0, skip = source->done;
        for (size_t room = left; room > 0 && used < MIN(source->count, ARRAY_LEN(vector)); used++) {
            struct bytes part = source->parts[used];
            vector[used] = (struct iovec){(void *)(skip > 0 ? part.data + skip : part.data),
                                          MIN(part.len - skip, room)};
            room -= vector[used].iov_len;
            skip = 0;
        }
        ssize_t wrote = writev(fd, vector, (int)used);
        if (wrote < 0 && errno != EINTR)
            return false;
        source->done += (size_t)MAX(wrote, 0);
        left -= (size_t)MAX(wrote, 0);
    }
    return true;
}

bool disk_write(int fd, const struct bytes *parts, size_t count)
{
    struct source source = {parts, count, 0};
    for (off_t offset = 0;; offset += piece_bytes) {
        unsigned ended = batches_ended;
        if (!write_piece(fd, &source))
            return false;
        if (is_exhausted(&source))
            return true;
        /* Another's sync would have to flush all that we have left in the device's cache. */
        bool is_alone = batches_begun - ended == 1;
        if (is_alone)
            disk_start_write_back(fd, offset, piece_bytes);
        else if (disk_sync_data(fd) != 0)
            return false;
    }
}
