/* The process, under the names that Prometheus's own clients use. What cannot be read is left out. */
#include "metrics.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd"

static void write_memory(struct buffer *out)
{
    struct buffer text = { 0 };
    struct error ignored;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), mapped, resident;
    struct slice rest = file_read("/proc/self/statm", &text, &ignored) ? buffer_slice(&text) : SLICE("");
    if (slice_to_number(slice_next(&rest, ' '), UINT64_MAX / page, &mapped) &&
        slice_to_number(slice_next(&rest, ' '), UINT64_MAX / page, &resident)) {
        metrics_gauge(out, "process_virtual_memory_bytes", "Virtual memory size in bytes.", mapped * page);
        metrics_gauge(out, "process_resident_memory_bytes", "Resident memory size in bytes.",
                      resident * page);
    }
    buffer_free(&text);
}

/* 0 if it is not known. Since Linux 6.2 the folder's size is the count, which saves listing it. */
static uint64_t count_descriptors(void)
{
    struct stat status;
    if (stat(OWN_DESCRIPTORS, &status) == 0 && status.st_size > 0)
        return (uint64_t)status.st_size;
    DIR *folder = opendir(OWN_DESCRIPTORS);
    if (!folder)
        return 0;
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

void metrics_write_process(millis started, struct buffer *out)
{
    struct timespec used;
    struct rlimit files;
    uint64_t descriptors = count_descriptors();
    write_memory(out);
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        metrics_seconds(metrics_family(out, "process_cpu_seconds_total", "counter",
                                       "User and system CPU time in seconds."),
                        "", used.tv_sec * SECOND + used.tv_nsec / 1000000);
    if (descriptors > 0)
        metrics_gauge(out, "process_open_fds", "Open file descriptors.", descriptors);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        metrics_gauge(out, "process_max_fds", "The limit on open file descriptors.", files.rlim_cur);
    metrics_seconds(metrics_family(out, "process_start_time_seconds", "gauge", "When the server started."),
                    "", started);
    metrics_sample(metrics_family(out, "keygate_build_info", "gauge", "The version of keygate."), "version",
                   KEYGATE_VERSION, 1);
}
