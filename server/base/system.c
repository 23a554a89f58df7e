#include "server/base/system.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t system_now_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t system_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static uint8_t boot_id[36];

static void read_boot_id(void)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    /* Without /proc, the process shares its clock only with itself. */
    if (file == NULL || fread(boot_id, sizeof(boot_id), 1, file) != 1)
        system_random(boot_id, sizeof(boot_id));
    if (file != NULL)
        (void)fclose(file);
}

struct bytes system_boot_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_boot_id);
    return (struct bytes){boot_id, sizeof(boot_id)};
}

uint64_t system_ms_until(int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - system_monotonic_ns();
    return left_ns <= 0 ? 0 : (uint64_t)(left_ns - 1) / NS_PER_MS + 1;
}

void system_sleep_ms(unsigned milliseconds)
{
    struct timespec left = {milliseconds / 1000, (long)(milliseconds % 1000) * NS_PER_MS};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

bool system_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

void system_random(void *out, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)out + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            abort();
        filled += (size_t)MAX(got, 0);
    }
}

static EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void system_sha256_of_parts(const struct bytes *parts, size_t count, uint8_t digest[32])
{
    /* OpenSSL's lookup takes longer than hashing a request. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_sha256);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context != NULL && EVP_DigestInit_ex(context, sha256, NULL);
    for (size_t i = 0; ok && i < count; i++)
        ok = EVP_DigestUpdate(context, parts[i].data, parts[i].len);
    if (!ok || !EVP_DigestFinal_ex(context, digest, NULL))
        abort();
    EVP_MD_CTX_free(context);
}

void system_sha256(struct bytes bytes, uint8_t digest[32])
{
    system_sha256_of_parts(&bytes, 1, digest);
}
