#include "keygate/control/sandbox_load.h"

unsigned load_add_connection(struct sandbox_load *load)
{
    return ++load->connections;
}

void load_remove_connection(struct sandbox_load *load)
{
    load->connections--;
}

unsigned load_add_streams(struct sandbox_load *load, unsigned count)
{
    return atomic_fetch_add(&load->streams, count);
}

void load_remove_streams(struct sandbox_load *load, unsigned count)
{
    load->streams -= count;
}

bool load_take_origin_slot(struct sandbox_load *load, unsigned limit)
{
    if (atomic_fetch_add(&load->origin_slots, 1) < limit)
        return true;
    load_return_origin_slot(load);
    return false;
}

void load_return_origin_slot(struct sandbox_load *load)
{
    load->origin_slots--;
}

void load_add_look_up(struct sandbox_load *load)
{
    load->look_ups++;
}

void load_remove_look_up(struct sandbox_load *load)
{
    load->look_ups--;
}

bool load_reserve_held_bytes(struct sandbox_load *load, size_t bytes, uint64_t limit)
{
    uint64_t held = load->held_bytes;
    while (held + bytes <= limit) {
        if (atomic_compare_exchange_weak(&load->held_bytes, &held, held + bytes))
            return true;
    }
    return false;
}

uint64_t load_add_held_bytes(struct sandbox_load *load, size_t bytes)
{
    return atomic_fetch_add(&load->held_bytes, bytes) + bytes;
}

void load_remove_held_bytes(struct sandbox_load *load, size_t bytes)
{
    load->held_bytes -= bytes;
}
