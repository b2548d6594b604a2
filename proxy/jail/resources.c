/*
 * Limits that the kernel keeps only make calls fail, and without a cgroup it has none on the memory of many
 * processes together. So the jail's first process adds up what all use, and ends the jail. The kernel's
 * limits lie a little higher, for the moment until it looks.
 */
#include "tree.h"

#include "keygate/jail/resources.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { DEFAULT_PROCESSES = 4096, KIB = 1024 };

static uint64_t with_margin(uint64_t limit)
{
    return limit + limit / 4 + 1;
}

struct resources resources_by_default(void)
{
    return (struct resources){ (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2,
                               DEFAULT_PROCESSES };
}

static bool write_number(const char *folder, const char *name, uint64_t number)
{
    int fd = open(file_path_join(folder, name).text, O_WRONLY | O_CLOEXEC);
    bool ok = fd >= 0 && dprintf(fd, "%llu", (unsigned long long)number) > 0;
    close(fd);
    return ok;
}

/* The count of processes is kept for each user namespace, from Linux 5.14. Short of memory, the kernel takes
 * these first. */
void resources_limit(const struct resources *limits)
{
    enum { FIRST_TO_BE_KILLED = 1000 };
    struct rlimit processes;
    if (getrlimit(RLIMIT_NPROC, &processes) == 0 && processes.rlim_cur > with_margin(limits->processes))
        setrlimit(RLIMIT_NPROC,
                  &(struct rlimit){ with_margin(limits->processes), with_margin(limits->processes) });
    write_number("/proc/self", "oom_score_adj", FIRST_TO_BE_KILLED);
}

/* `label` starts with a line end, which a process cannot put into its name there. */
static uint64_t number_after(struct slice text, const char *label)
{
    struct slice rest = slice_trim(slice_from(text, slice_find(text, slice_of(label)) + strlen(label)));
    uint64_t number;
    return slice_to_number(slice_take_while(&rest, ascii_is_digit), UINT64_MAX, &number) ? number : 0;
}

static uint64_t held_in_memory(const char *folder)
{
    struct statfs status;
    return statfs(folder, &status) == 0 && status.f_type == TMPFS_MAGIC
               ? (status.f_blocks - status.f_bfree) * (uint64_t)status.f_bsize
               : 0;
}

static void add_processes(void *context, struct listing *listing)
{
    struct resources *used = context;
    struct buffer text = { 0 };
    for (size_t i = 0; i < listing->entries.count; i++) {
        const char *name = listing->entries.items[i].name;
        if (!ascii_is_digit(name[0]))
            continue;
        struct slice status = tree_read(file_path_join(listing->folder, name).text, "status", &text);
        used->memory += KIB * (number_after(status, "\nRssAnon:") + number_after(status, "\nVmSwap:"));
        used->processes += status.len > 0 ? number_after(status, "\nThreads:") : 1;
    }
    listing_skip_all(listing);
    buffer_free(&text);
}

enum excess resources_check(const struct resources *limits, const char *home)
{
    struct resources used = { held_in_memory("/tmp") + held_in_memory("/var/tmp") + held_in_memory("/run") +
                                  held_in_memory("/dev") + held_in_memory(home),
                              0 };
    tree_walk("/proc", false, add_processes, &used);
    return used.processes > limits->processes ? EXCESS_OF_PROCESSES
           : used.memory > limits->memory     ? EXCESS_OF_MEMORY
                                              : EXCESS_NONE;
}

/* A cgroup that has processes can have no children with limits, hence one beside it. */
struct file_path resources_make_cgroup(const struct resources *limits, const char *name, pid_t pid)
{
    struct buffer text = { 0 };
    struct slice own = slice_first_line(tree_read("/proc/self", "cgroup", &text));
    struct file_path path = { "" };
    if (geteuid() != 0 && slice_skip(&own, SLICE("0::")) && own.len > 1)
        snprintf(path.text, sizeof path.text, "/sys/fs/cgroup%.*s/../keygate-%s", SLICE_ARG(own), name);
    buffer_free(&text);
    if (mkdir(path.text, S_IRWXU) == 0 &&
        write_number(path.text, "memory.max", with_margin(limits->memory))) {
        write_number(path.text, "memory.oom.group", 1);
        write_number(path.text, "pids.max", with_margin(limits->processes));
        if (write_number(path.text, "cgroup.procs", (uint64_t)pid))
            return path;
    }
    rmdir(path.text);
    return (struct file_path){ "" };
}
