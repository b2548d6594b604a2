#include "keygate/base/shortage.h"

#include <stdlib.h>

/* A bit for each open HAD_MEMORY_FOR(), the innermost lowest, which is set once memory has run short. */
static _Thread_local uint64_t short_scopes;
static void (*handle)(void);

void shortage_note(void)
{
    short_scopes = UINT64_MAX;
    if (handle)
        handle();
}

void shortage_scope_open(void)
{
    short_scopes <<= 1;
}

bool shortage_scope_close(void)
{
    bool had_memory = (short_scopes & 1) == 0;
    short_scopes >>= 1;
    return had_memory;
}

void shortage_handle_with(void (*handler)(void))
{
    handle = handler;
}

void *noting_malloc(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        shortage_note();
    return memory;
}
