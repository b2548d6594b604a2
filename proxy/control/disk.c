#include "keygate/control/disk.h"

#include "keygate/base/view.h"
#include "keygate/control/control.h"
#include "keygate/control/standing.h"
#include "keygate/os/notice.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MIB ((uint64_t)1024 * 1024)

enum { OVERDRAWN_NAMED = 5 };

/* A tenth of the disk, kept between 64 MiB and 2 GiB; or half of a disk that is too small for that. */
static uint64_t low_threshold(uint64_t size)
{
    if (size / 10 > 2048 * MIB)
        return 2048 * MIB;
    if (size / 10 > 64 * MIB)
        return size / 10;
    return size / 2 > 64 * MIB ? 64 * MIB : size / 2;
}

/* Gives the low mark, or 0 if the log is not in a file on a disk that knows its size. */
static uint64_t measure(const char *path, struct disk *disk)
{
    struct stat file;
    struct statvfs volume;
    bool exists = stat(path, &file) == 0;
    if (strcmp(path, "stdout") == 0 || (exists && !S_ISREG(file.st_mode)) ||
        statvfs(exists ? path : file_path_folder(path).text, &volume) != 0)
        return 0;
    disk->free = (uint64_t)volume.f_bavail * volume.f_frsize;
    disk->log_size = exists ? (uint64_t)file.st_size : 0;
    return low_threshold((uint64_t)volume.f_blocks * volume.f_frsize);
}

static struct error describe(const struct control *control)
{
    struct error words;
    error_format(&words,
                 "the audit log's disk has %" PRIu64 " MiB left, and the log takes %" PRIu64
                 " MiB; free some space, or rotate %s and move the old file away",
                 control->disk.free / MIB, control->disk.log_size / MIB, control->log_path.text);
    return words;
}

static void halve(struct log_share *share)
{
    share->logged -= share->logged / 2;
}

static void age_shares(struct control *control)
{
    millis now = clock_since_boot();
    if (now - control->disk.last_halving < DAY)
        return;
    control->disk.last_halving = now;
    halve(&control->state.log_space.anonymous);
    LIST_EACH(link, &control->state.sandboxes)
        halve(&CONTAINER_OF(link, struct sandbox, link)->log_share);
}

void disk_check(struct control *control)
{
    struct disk *disk = &control->disk;
    uint64_t low = measure(control->log_path.text, disk);
    control->state.log_space.free = (int64_t)disk->free;
    control->state.log_space.low = (int64_t)low;
    age_shares(control);

    /* A log that has outgrown what is left is worth a warning long before the disk is low. The warning ends
     * only with some room to spare, so that it does not come and go. */
    bool was_low = disk->is_low;
    uint64_t wanted = disk->log_size > low ? disk->log_size : low;
    disk->is_measured = low > 0;
    disk->is_low = disk->is_measured && disk->free < wanted + (was_low ? wanted / 8 : 0);
    if (control->workers && disk->is_low && !was_low)
        alarm_raise(control, ALARM_DISK_LOW, describe(control).text);
    else if (control->workers && was_low && !disk->is_low)
        notice("the audit log's disk has room again");
}

void disk_write_summaries(struct control *control, bool is_last)
{
    struct buffer lines = { .cap = SIZE_MAX };
    struct error error;
    /* While the log is down, counts take less room than the lines that would wait. */
    if (is_last || audit_is_healthy(control->audit, &error))
        log_space_summarise(&control->state.log_space, is_last, &lines);
    if (lines.len > 0)
        IGNORE_RESULT(
            /* The log keeps lines that it cannot write. */
            audit_write(control->audit, SLICE(""), buffer_slice(&lines), &error));
    buffer_free(&lines);
}

PRINTF_LIKE(2, 3) static void warn(json_t *warnings, const char *format, ...)
{
    struct buffer text = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    json_array_append_new(warnings, view_text(buffer_slice(&text)));
    buffer_free(&text);
}

static void warn_of_overdrawn(const struct state *state, json_t *warnings)
{
    size_t count = 0;
    LIST_EACH(link, &state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (sandbox_is_live(sandbox, clock_wall()) &&
            log_share_is_overdrawn(&state->log_space, &sandbox->log_share) && count++ < OVERDRAWN_NAMED)
            warn(warnings, "sandbox '%s' has logged the most, so it is refused until the disk has room",
                 sandbox->record.name);
    }
    if (count > OVERDRAWN_NAMED)
        warn(warnings, "so are %zu more", count - OVERDRAWN_NAMED);
}

json_t *disk_view_warnings(struct control *control, bool names_sandboxes)
{
    json_t *warnings = json_array();
    struct error error;
    if (control->disk.is_low)
        warn(warnings, "%s", describe(control).text);
    if (control->disk.is_low && names_sandboxes)
        warn_of_overdrawn(&control->state, warnings);
    if (!audit_is_healthy(control->audit, &error))
        warn(warnings,
             "%s; requests are refused, and the lines that wait for it are lost if the server stops",
             error.text);
    if (control->store_is_down)
        warn(warnings, "%s; commands and requests that need it fail", control->store_problem.text);
    return warnings;
}
