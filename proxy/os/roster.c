/* The locks are on bytes of the shared file: first those of `enum roster_lock`, then one for each entry. */
#include "keygate/os/roster.h"

#include "keygate/os/clock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROSTER_VERSION = 1, RETRY_US = 100 };

static struct roster alone, *roster = &alone;
static struct roster_entry *self = alone.entries;
static int descriptor = -1;
static bool is_inherited;

static bool set_lock(off_t byte, short type)
{
    return fcntl(descriptor, F_SETLK, &(struct flock){ .l_type = type, .l_start = byte, .l_len = 1 }) == 0;
}

/* The other process that has the lock, or 0. */
static pid_t holder_of(off_t byte)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
    return fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

static off_t byte_of(const struct roster_entry *entry)
{
    return ROSTER_LOCKS + (entry - roster->entries);
}

/* Takes over `fd`. */
static bool map(int fd)
{
    void *memory = mmap(NULL, sizeof *roster, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        close(fd);
        return false;
    }
    roster = memory;
    descriptor = fd;
    return true;
}

static void create(void)
{
    int fd = memfd_create("keygate-roster", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, sizeof *roster) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0))
        close(fd);
    else if (fd >= 0 && map(fd))
        roster->version = ROSTER_VERSION;
}

/* Only one process joins at a time, and no other looks at an entry until its lock is taken. */
bool roster_join(int inherited, struct error *error)
{
    uint64_t version = 0;
    if (inherited >= 0 && pread(inherited, &version, sizeof version, 0) > 0 && version == ROSTER_VERSION)
        is_inherited = map(inherited);
    else if (inherited >= 0)
        close(inherited);
    if (!is_inherited)
        create();
    for (size_t i = 0; i < ROSTER_SIZE; i++) {
        struct roster_entry *entry = &roster->entries[i];
        if (holder_of(byte_of(entry)) != 0)
            continue;
        *entry = (struct roster_entry){ .pid = getpid(), .reloads = roster->reloads };
        self = entry;
        return descriptor < 0 || set_lock(byte_of(entry), F_WRLCK) || FAIL_ERRNO(error, "cannot take a lock");
    }
    return FAIL(error, "%d old processes are still finishing their requests", ROSTER_SIZE - 1);
}

bool roster_is_inherited(void)
{
    return is_inherited;
}

int roster_descriptor(void)
{
    return descriptor;
}

struct roster *roster_shared(void)
{
    return roster;
}

struct roster_entry *roster_self(void)
{
    return self;
}

struct roster_entry *roster_next(const struct roster_entry *last)
{
    for (size_t i = last ? (size_t)(last - roster->entries) + 1 : 0; i < ROSTER_SIZE; i++) {
        struct roster_entry *entry = &roster->entries[i];
        if (entry != self && entry->pid != 0 && holder_of(byte_of(entry)) != 0)
            return entry;
    }
    return NULL;
}

bool roster_has_successor(void)
{
    ROSTER_EACH(other) {
        if (other->stage == PROCESS_STARTING || other->stage == PROCESS_IN_CHARGE)
            return true;
    }
    return false;
}

bool roster_end_others(void)
{
    for (millis deadline = clock_steady() + ROSTER_PATIENCE; clock_steady() < deadline; usleep(RETRY_US)) {
        bool is_ending = false;
        ROSTER_EACH(other) {
            if (other->stage == PROCESS_IN_CHARGE)
                continue;
            other->must_end = true;
            is_ending = true;
        }
        if (!is_ending)
            break;
    }
    return !roster_next(NULL);
}

static bool wait_for(enum roster_lock lock)
{
    for (millis deadline = clock_steady() + ROSTER_PATIENCE; !set_lock(lock, F_WRLCK); usleep(RETRY_US)) {
        if (clock_steady() >= deadline)
            return false;
    }
    return true;
}

bool roster_lock(enum roster_lock lock, struct error *error)
{
    if (wait_for(lock))
        return true;
    pid_t holder = holder_of(lock);
    ROSTER_EACH(other) {
        if (other->pid == holder && other->stage != PROCESS_IN_CHARGE)
            other->must_end = true;
    }
    return wait_for(lock) || FAIL(error, "process %d has held the lock of the %s for too long", holder,
                                  lock == ROSTER_LOG ? "audit log" : "store");
}

void roster_unlock(enum roster_lock lock)
{
    IGNORE_RESULT(set_lock(lock, F_UNLCK));
}
