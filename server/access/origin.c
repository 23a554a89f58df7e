#include "server/access/origin.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

enum { name_bytes_max = 256 };

/* Leaves out the port, and an IPv6 address's brackets. */
static void name_of(const char *authority, char name[name_bytes_max])
{
    bool bracket = authority[0] == '[';
    size_t length = strcspn(authority + bracket, bracket ? "]" : ":");
    if (length >= name_bytes_max)
        length = 0;
    *(char *)mempcpy(name, authority + bracket, length) = '\0';
}

static bool is_listed(const char *name, const text_list *allowed)
{
    for (size_t i = 0; i < allowed->count; i++) {
        if (strcasecmp(name, allowed->items[i]) == 0)
            return true;
    }
    return false;
}

enum status origin_check_host(const char *host, const text_list *allowed, struct error *err)
{
    char name[name_bytes_max];
    name_of(host, name);
    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 ||
        strcasecmp(name, "localhost") == 0 || is_listed(name, allowed))
        return STATUS_OK;
    return error_set(err, STATUS_FORBIDDEN,
                     "a daemon without tokens does not answer to the Host \"%s\"; use its address, "
                     "or start it with --allow-host and that name",
                     name);
}

enum status origin_check(const char *origin, const char *host, const text_list *allowed,
                         struct error *err)
{
    if (origin == NULL)
        return STATUS_OK;
    const char *authority = text_after(origin, "http://");
    if (authority == NULL)
        authority = text_after(origin, "https://");
    if (authority != NULL) {
        char name[name_bytes_max];
        name_of(authority, name);
        if (strcasecmp(authority, host) == 0 || is_listed(name, allowed))
            return STATUS_OK;
    }
    return error_set(err, STATUS_FORBIDDEN,
                     "a web page of the Origin \"%s\" may not use this daemon; if that is a proxy "
                     "for it, start the daemon with --allow-host and the proxy's name",
                     origin);
}
