#include "serve_confine.h"
#include "serve_runner.h"

#include "keygate/os/confine.h"
#include "keygate/os/notice.h"

#include <stdlib.h>

/* A file that may be a link to another disk, and is replaced or has companions beside it. */
static struct file_path real_folder_of(const char *path)
{
    struct file_path real;
    return file_path_folder(realpath(path, real.text) ? real.text : path);
}

/* Opens it, so that a link leads to something. Beside a device or a descriptor, nothing need be written. */
static bool log_has_folder(const struct control *control)
{
    struct slice path = slice_of(control->log_path.text);
    struct error ignored; /* the first tick reports it */
    bool is_open = audit_write(control->audit, SLICE(""), SLICE(""), &ignored);
    return slice_starts_with(path, SLICE("/")) && (!is_open || file_is_regular(path.ptr)) &&
           !slice_starts_with(path, SLICE("/dev/std")) && !slice_starts_with(path, SLICE("/dev/fd/")) &&
           !slice_starts_with(path, SLICE("/proc/"));
}

bool server_confine_writing(struct control *control, struct error *error)
{
    const struct policy *policy = control->state.policy;
    control->started_with.is_confined = policy->settings.is_confined;
    if (!policy->settings.is_confined)
        return true;

    const char *log = control->log_path.text;
    bool has_folder = log_has_folder(control);
    struct file_path public = home_file(&control->home, HOME_PUBLIC);
    struct file_path store = real_folder_of(home_file(&control->home, HOME_STORE).text);
    struct file_path named = file_path_folder(log), real = real_folder_of(log);
    const char *paths[] = { control->home.folder.text, public.text, store.text, has_folder ? named.text : log,
                            real.text };
    struct strings writable = { paths, COUNT_OF(paths) - !has_folder };
    if (!server_start_runner(control, writable, error))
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
