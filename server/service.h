/* The parts of a running daemon. Set up before the first request and unchanged until the last has
 * been answered; each part may be used from any thread. */
#pragma once

struct service {
    struct store *store;
    struct pool *pool;
    struct tables *tables;
    struct queues *queues;
    struct held_replies *held_replies;
    struct audit *audit;
    struct object_cache *objects;
    struct object_cache *summaries; /* JSON by table id, with the monotonic time of its reading */
    struct readers *readers;
    struct board *board;
};
