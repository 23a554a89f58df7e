/* One OpenID Connect provider: its discovery document and its keys, kept fresh by a background
 * thread. Any thread; no call waits for the network. */
#pragma once

#include "server/access/jwt.h"
#include "server/base/transport.h"

struct issuer;

/* Borrows the URL and the transport. Starts the first fetch, and does not wait for it. */
MUST_USE enum status issuer_open(const char *url, struct transport *transport, struct issuer **out,
                                 struct error *err);
/* Nobody may be waiting. */
void issuer_close(struct issuer *issuer);

/* A number that changes whenever the keys do. */
uint64_t issuer_key_generation(const struct issuer *issuer);
/* STATUS_UNAUTHENTICATED if no key made the signature, or STATUS_UNAVAILABLE if none that is known
 * did and the provider cannot be asked for newer ones. */
MUST_USE enum status issuer_verify(struct issuer *issuer, const struct jwt *jwt, struct error *err);

/* Someone who waits for the keys to be fetched again, without holding a thread. */
struct issuer_waiter {
    void (*wake)(void *context); /* called once, on any thread; must not block */
    void *context;
    struct issuer_waiter *next; /* the issuer's own */
};

/* Borrows the waiter until it is woken, which is after a fetch that starts later has ended. */
void issuer_await_keys(struct issuer *issuer, struct issuer_waiter *waiter);

/* Where a browser signs in. */
struct sign_in {
    const char *authorization_endpoint, *token_endpoint, *token_origin, *scope;
};

/* Copies into `arena`. False if the provider has not answered yet, or serves no browsers. */
bool issuer_sign_in(struct issuer *issuer, struct arena *arena, struct sign_in *out);
