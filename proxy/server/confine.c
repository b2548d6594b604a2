#include "runner.h"

#include "keygate/os/confine.h"
#include "keygate/os/notice.h"
#include "keygate/server/confine.h"

#include <stdlib.h>

/* A file that may be a link to another disk, and is replaced or has companions beside it. */
static struct file_path real_folder_of(const char *path)
{
    struct file_path real;
    return file_path_folder(realpath(path, real.text) ? real.text : path);
}

/* Beside a device or a descriptor, nothing need be written. */
static bool log_has_folder(const char *log, bool exists)
{
    struct slice path = slice_of(log);
    return slice_starts_with(path, SLICE("/")) && (!exists || file_is_regular(log)) &&
           !slice_starts_with(path, SLICE("/dev/std")) && !slice_starts_with(path, SLICE("/dev/fd/")) &&
           !slice_starts_with(path, SLICE("/proc/"));
}

/* Room for the paths that a confined server can write. */
struct writable_paths {
    struct file_path public, store, named_log, real_log;
    const char *items[5];
};

static struct strings list_writable(const struct home *home, const char *log, bool log_exists,
                                    struct writable_paths *paths)
{
    bool has_folder = log_has_folder(log, log_exists);
    *paths = (struct writable_paths){
        .public = home_file(home, HOME_PUBLIC),
        .store = real_folder_of(home_file(home, HOME_STORE).text),
        .named_log = file_path_folder(log),
        .real_log = real_folder_of(log),
        .items = { home->folder.text, paths->public.text, paths->store.text,
                   has_folder ? paths->named_log.text : log, paths->real_log.text },
    };
    return (struct strings){ paths->items, COUNT_OF(paths->items) - !has_folder };
}

bool server_check_confinement(const struct home *home, const struct policy *policy, struct error *error)
{
    struct file_path log = control_log_path(home, policy, &(struct file_path){ "" });
    struct writable_paths paths;
    return !policy->settings.is_confined ||
           server_check_commands(policy, list_writable(home, log.text, file_exists(log.text), &paths), error);
}

bool server_confine_writing(struct control *control, struct error *error)
{
    const struct policy *policy = control->state.policy;
    control->started_with.is_confined = policy->settings.is_confined;
    if (!policy->settings.is_confined)
        return true;

    /* The log is opened first, so that a link leads to something. The first tick reports a failure. */
    struct error ignored;
    bool is_open = audit_write(control->audit, SLICE(""), SLICE(""), &ignored);
    struct writable_paths paths;
    struct strings writable = list_writable(&control->home, control->log_path.text, is_open, &paths);
    if (!server_check_commands(policy, writable, error) || !server_start_runner(control, error))
        return false;
    if (!confine_writing(writable.items, writable.count, error))
        notice("warning: the server can write wherever its user can; %s", error->text);
    return true;
}

void server_confine_calls(const struct control *control)
{
    struct confinement confinement = { .dials_unix_sockets = control->fleet.is_shared };
    struct error error;
    if (control->started_with.is_confined && !confine_calls(confinement, &error))
        notice("warning: the server can make any system call; %s", error.text);
}
