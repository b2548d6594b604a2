/* What a sandbox has open at this moment, on all workers together. Any thread may change it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sandbox_load {
    atomic_uint connections; /* from its clients */
    atomic_uint streams;     /* HTTP/2 streams from its clients; one with a large head counts as several */
    atomic_uint
        origin_slots;     /* exchanges that are dialling an origin, or have its connection to themselves */
    atomic_uint look_ups; /* questions about an inbox item that the control thread has yet to answer */
    _Atomic uint64_t held_bytes; /* of request bodies in memory */
    atomic_uint dns_queries;     /* counted by the resolver, which is given its address */
};

/* Returns the number of connections with this one. */
unsigned load_add_connection(struct sandbox_load *load);
void load_remove_connection(struct sandbox_load *load);

/* Returns the number of streams before these were added. */
unsigned load_add_streams(struct sandbox_load *load, unsigned count);
void load_remove_streams(struct sandbox_load *load, unsigned count);

/* Takes a slot, unless `limit` are taken already. */
bool load_take_origin_slot(struct sandbox_load *load, unsigned limit);
void load_return_origin_slot(struct sandbox_load *load);

void load_add_look_up(struct sandbox_load *load);
void load_remove_look_up(struct sandbox_load *load);

/* Adds the bytes, unless more than `limit` would then be held. */
bool load_reserve_held_bytes(struct sandbox_load *load, size_t bytes, uint64_t limit);
/* Returns the number of bytes held, with these. */
uint64_t load_add_held_bytes(struct sandbox_load *load, size_t bytes);
void load_remove_held_bytes(struct sandbox_load *load, size_t bytes);
