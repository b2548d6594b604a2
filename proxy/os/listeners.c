#include "keygate/os/listeners.h"

#include "keygate/base/arena.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
    struct listener_entry *items;
    size_t count;
    struct arena arena;
} listeners;

static bool add(struct slice name, int fd, bool is_in_use)
{
    struct listener_entry entry = { .fd = fd, .is_in_use = is_in_use };
    size_t count = listeners.count;
    if (slice_to_string(name, entry.name, sizeof entry.name))
        ARENA_PUSH(&listeners.arena, &listeners, entry);
    if (listeners.count > count)
        return true;
    close(fd);
    errno = ENOMEM;
    return false;
}

static struct listener_entry *find_unused(const char *name)
{
    for (size_t i = 0; i < listeners.count; i++) {
        if (!listeners.items[i].is_in_use && strcmp(listeners.items[i].name, name) == 0)
            return &listeners.items[i];
    }
    return NULL;
}

bool listeners_inherit(struct slice name, int fd)
{
    return add(name, fd, false);
}

bool listeners_have_inherited(const char *name)
{
    return find_unused(name) != NULL;
}

int listeners_take(const char *name)
{
    struct listener_entry *entry = find_unused(name);
    if (!entry)
        return -1;
    entry->is_in_use = true;
    return entry->fd;
}

int listeners_note(const char *name, int fd)
{
    return fd >= 0 && add(slice_of(name), fd, true) ? fd : -1;
}

/* SO_PEERCRED names the process that last called listen(). */
void listeners_settle(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < listeners.count; i++) {
        struct listener_entry entry = listeners.items[i];
        if (entry.is_in_use) {
            listen(entry.fd, SOMAXCONN);
            listeners.items[kept++] = entry;
        } else {
            close(entry.fd);
        }
    }
    listeners.count = kept;
}

const struct listener_entry *listeners_at(size_t index)
{
    return index < listeners.count ? &listeners.items[index] : NULL;
}
