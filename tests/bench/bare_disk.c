/* The most commits that a disk could take from a daemon that parsed nothing and checked nothing.
 *
 *   bench_bare_disk TABLE GROUP BYTES
 *
 * It prints its port, and serves bench_load until that hangs up. A request's key ends with the name
 * of a file in TABLE/data. One thread reads that file and sends the replies. For every GROUP
 * requests another thread writes a transaction and a manifest, with BYTES for each new fragment and
 * for each fragment so far, and makes all of them durable in the daemon's way. */
#include "server/store/disk/disk_sync.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { group_max = 64, request_bytes_max = 8192, content_bytes_max = 1 << 20 };

/* It travels between the threads through pipes, and is small enough to do so in one piece. */
struct group {
    size_t count;
    int sockets[group_max], files[group_max];
};

static int data, transactions, versions, gathered[2], durable[2];
static size_t fragment_bytes;

static int need(long result, const char *action)
{
    if (result < 0)
        err(1, "cannot %s", action);
    return (int)result;
}

static int write_file(int folder, const char *name, int flags, size_t size)
{
    static char content[content_bytes_max];
    int fd = need(openat(folder, name, flags | O_WRONLY, 0666), "create a file");
    if (size > sizeof(content) || write(fd, content, size) != (ssize_t)size)
        errx(1, "cannot write %zu bytes", size);
    return fd;
}

static void publish(const struct group *group, size_t fragments)
{
    char name[32], path[32];
    snprintf(name, sizeof(name), "bare-%d-%zu", getpid(), fragments);
    int transaction = write_file(transactions, name, O_CREAT, group->count * fragment_bytes);
    int manifest = write_file(versions, ".", O_TMPFILE, fragments * fragment_bytes);
    int failure = 0;
    struct disk_sync contents[disk_syncs_max] = {{manifest, true, &failure},
                                                 {transaction, true, &failure},
                                                 {transactions, false, &failure},
                                                 {data, false, &failure}};
    for (size_t i = 0; i < group->count; i++)
        contents[4 + i] = (struct disk_sync){group->files[i], true, &failure};
    disk_sync_all(contents, 4 + group->count);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", manifest);
    need(linkat(AT_FDCWD, path, versions, name, AT_SYMLINK_FOLLOW), "link the manifest");
    disk_sync_all((struct disk_sync[]){{manifest, false, &failure}, {versions, false, &failure}},
                  2);
    if (failure != 0)
        errx(1, "cannot sync: %s", strerror(failure));
    need(write(durable[1], group, sizeof(*group)), "hand a group back");
    close(transaction);
    close(manifest);
    for (size_t i = 0; i < group->count; i++)
        close(group->files[i]);
}

static void *commit_groups(void *unused)
{
    struct group group;
    for (size_t fragments = 0; read(gathered[0], &group, sizeof(group)) > 0;)
        publish(&group, fragments += group.count);
    return unused;
}

/* bench_load sends a request in one piece. False once it has hung up. */
static bool take_request(int socket, struct group *group)
{
    char request[request_bytes_max];
    int length = need(read(socket, request, sizeof(request) - 1), "read a request");
    request[length] = '\0';
    char *name = strstr(request, "file=");
    if (name == NULL)
        return false;
    name += strlen("file=");
    int fd = need(openat(data, strsep(&name, "\r"), O_RDONLY | O_NOATIME), "open a data file");
    need(read(fd, request, sizeof(request)), "read a data file");
    group->sockets[group->count] = socket;
    group->files[group->count++] = fd;
    return true;
}

static void answer_group(void)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
    struct group group;
    need(read(durable[0], &group, sizeof(group)), "take a group back");
    for (size_t i = 0; i < group.count; i++)
        need(write(group.sockets[i], reply, sizeof(reply) - 1), "reply");
}

static void watch(int poller, int fd)
{
    need(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}), "watch");
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int listener = need(socket(AF_INET, SOCK_STREAM, 0), "make a socket"), on = 1;
    need(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "set up the socket");
    need(bind(listener, (struct sockaddr *)&address, length), "bind");
    need(listen(listener, SOMAXCONN), "listen");
    need(getsockname(listener, (struct sockaddr *)&address, &length), "learn the port");
    printf("%d\n", ntohs(address.sin_port));
    need(fflush(stdout), "print the port");
    return listener;
}

static void serve(size_t group_size)
{
    int poller = need(epoll_create1(0), "poll"), listener = listen_on_loopback();
    watch(poller, listener);
    watch(poller, durable[0]);
    for (struct group group = {0};;) {
        struct epoll_event events[group_max];
        int ready = need(epoll_wait(poller, events, group_max, 60000), "poll");
        if (ready == 0)
            errx(1, "no request came");
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == listener)
                watch(poller, need(accept(listener, NULL, NULL), "accept"));
            else if (fd == durable[0])
                answer_group();
            else if (!take_request(fd, &group))
                return;
            if (group.count == group_size) {
                need(write(gathered[1], &group, sizeof(group)), "hand a group over");
                group.count = 0;
            }
        }
    }
}

int main(int argc, char **argv)
{
    size_t group_size = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    if (group_size == 0 || group_size > group_max)
        errx(2, "usage: bench_bare_disk TABLE GROUP BYTES, with a GROUP of up to %d", group_max);
    fragment_bytes = strtoul(argv[3], NULL, 10);
    need(chdir(argv[1]), "enter the table");
    data = need(open("data", O_RDONLY), "open data");
    transactions = need(open("_transactions", O_RDONLY), "open _transactions");
    versions = need(open("_versions", O_RDONLY), "open _versions");
    need(pipe(gathered), "make a pipe");
    need(pipe(durable), "make a pipe");
    pthread_t committer;
    if (pthread_create(&committer, NULL, commit_groups, NULL) != 0)
        errx(1, "cannot start a thread");
    serve(group_size);
    return 0;
}
