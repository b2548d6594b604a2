#include "keygate/os/memory_lock.h"

#include "keygate/base/error.h"
#include "keygate/base/locked.h"
#include "keygate/os/notice.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* A key that could be swapped is better than a server that refuses to hold it. */
static void lock_pages(void *pages, size_t size)
{
    static atomic_bool has_warned;
    if (mlock(pages, size) == 0 || atomic_exchange(&has_warned, true))
        return;
    struct error error;
    error_format_errno(&error, "no more memory can be locked");
    notice("warning: %s. Some keys could be written to swap; raise `ulimit -l`", error.text);
}

void lock_keys_in_memory(void)
{
    locked_memory_use((size_t)sysconf(_SC_PAGESIZE), lock_pages);
}
