/* The benchmark's load generator, and its measure of the storage limit.
 *
 *   bench_load post PORT WRITERS < requests
 *       Each line is "PATH KEY BODY". The writers take the next line as they come free; an empty
 *       line waits for all before it. Prints each request's status and seconds, then the total.
 *   bench_load create DIRECTORY BYTES COUNT
 *       Durably creates files of that size, one after another, and prints the same.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { writers_max = 512, reply_bytes_max = 16 << 10, patience_ms = 120000 };

struct writer {
    int fd;
    double sent_at;
    size_t received;
    char reply[reply_bytes_max];
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void send_line(struct writer *writer, char *line)
{
    const char *path = strsep(&line, " "), *key = strsep(&line, " ");
    char *request;
    int length = line == NULL
                     ? -1
                     : asprintf(&request,
                                "POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nIdempotency-Key: %s\r\n"
                                "Lance-Features: semantic_types\r\nContent-Length: %zu\r\n\r\n%s",
                                path, key, strlen(line), line);
    writer->sent_at = now();
    writer->received = 0;
    if (length < 0 || write(writer->fd, request, (size_t)length) != length)
        err(1, "cannot send a request");
    free(request);
}

/* Reads what has come; at the end of a reply, reports it and returns true. */
static bool receive(struct writer *writer)
{
    ssize_t got =
        read(writer->fd, writer->reply + writer->received, reply_bytes_max - 1 - writer->received);
    if (got <= 0)
        errx(1, "the daemon hung up");
    writer->received += (size_t)got;
    writer->reply[writer->received] = '\0';
    const char *body = strstr(writer->reply, "\r\n\r\n"),
               *length = strcasestr(writer->reply, "content-length:");
    if (body == NULL || length == NULL || strlen(body + 4) < strtoul(length + 15, NULL, 10))
        return false;
    printf("%.3s %.7f\n", writer->reply + 9, now() - writer->sent_at);
    if (writer->reply[9] != '2')
        fputs(body + 4, stderr);
    return true;
}

static int connect_to(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0)
        err(1, "cannot connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return fd;
}

static void post(uint16_t port, size_t count)
{
    static struct writer writers[writers_max];
    struct writer *idle[writers_max];
    int poller = epoll_create1(0);
    for (size_t i = 0; i < count; i++) {
        idle[i] = &writers[i];
        writers[i].fd = connect_to(port);
        epoll_ctl(poller, EPOLL_CTL_ADD, writers[i].fd,
                  &(struct epoll_event){EPOLLIN, {.ptr = idle[i]}});
    }
    char *line = NULL;
    size_t capacity = 0, idle_count = count;
    double started = now();
    for (bool more = true; more;) {
        more = getline(&line, &capacity, stdin) > 0;
        bool waits = !more || *line == '\n';
        while (waits ? idle_count < count : idle_count == 0) {
            struct epoll_event events[writers_max];
            int ready = epoll_wait(poller, events, writers_max, patience_ms);
            if (ready == 0)
                errx(1, "no reply came");
            for (int i = 0; i < ready; i++) {
                if (receive(events[i].data.ptr))
                    idle[idle_count++] = events[i].data.ptr;
            }
        }
        if (!waits)
            send_line(idle[--idle_count], line);
    }
    printf("total %.7f\n", now() - started);
    free(line);
}

static void create(const char *directory, size_t size, size_t count)
{
    char *content = malloc(size), name[32];
    int folder = open(directory, O_RDONLY | O_DIRECTORY);
    if (content == NULL || folder < 0)
        err(1, "%s", directory);
    memset(content, 'x', size);
    double started = now();
    for (size_t i = 0; i < count; i++) {
        double began = now();
        snprintf(name, sizeof(name), "%zu", i);
        int fd = openat(folder, "new", O_CREAT | O_EXCL | O_WRONLY, 0666);
        if (fd < 0 || write(fd, content, size) != (ssize_t)size || fdatasync(fd) != 0 ||
            close(fd) != 0 || renameat2(folder, "new", folder, name, RENAME_NOREPLACE) != 0 ||
            fsync(folder) != 0)
            err(1, "cannot create a file");
        printf("200 %.7f\n", now() - began);
    }
    printf("total %.7f\n", now() - started);
    free(content);
}

int main(int argc, char **argv)
{
    size_t number = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
    if (argc == 4 && strcmp(argv[1], "post") == 0 && number > 0 && number <= writers_max)
        post((uint16_t)strtoul(argv[2], NULL, 10), number);
    else if (argc == 5 && strcmp(argv[1], "create") == 0 && number > 0)
        create(argv[2], number, strtoul(argv[4], NULL, 10));
    else
        errx(2, "usage: bench_load post PORT WRITERS | create DIRECTORY BYTES COUNT");
    return 0;
}
