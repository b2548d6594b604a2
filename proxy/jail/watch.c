#include "jail/git/hooks.h"
#include "jail/git/return.h"

#include "keygate/base/shortage.h"
#include "keygate/jail/process.h"
#include "keygate/jail/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOK_EVERY_MS = 50, POINTER_MAX = 512 };
/* The watcher's descriptors. */
enum { WATCHER_JAIL, WATCHER_REPORT, WATCHER_LOCK, WATCHER_DESCRIPTORS };
/* The last byte of its report. */
enum { SOUND = '+', UNSOUND = '-' };

void watch_add(struct watch *watch, struct layout *layout, const char *real_path, enum watch_kind kind)
{
    for (size_t i = 0; i < watch->count; i++) {
        if (watch->items[i].kind == kind && strcmp(watch->items[i].path, real_path) == 0)
            return;
    }
    ARENA_PUSH(&layout->arena, watch,
               ((struct watched){ .path = arena_string(&layout->arena, slice_of(real_path)),
                                  .kind = kind,
                                  .identity = path_identify(AT_FDCWD, real_path) }));
}

void watch_read_only(struct watch *watch, struct layout *layout, const char *path, struct report *report)
{
    struct file_path real, folder;
    if (layout_can_redirect(layout, path))
        report_warning(report,
                       "%s is reached through a link that the command could change, so it cannot be guarded",
                       path);
    if (path_resolve(path, &real)) {
        if (layout_restrict(layout, real.text, ACCESS_READ))
            watch_add(watch, layout, real.text, WATCH_READ_ONLY);
        return;
    }
    real = path_resolve(file_path_folder(path).text, &folder) ? file_path_join(folder.text, path_name(path))
                                                              : file_path_join("", path);
    if (layout_lets_write(layout, real.text) && !layout_can_redirect(layout, path)) {
        layout_fix_folders_above(layout, real.text);
        watch_add(watch, layout, real.text, WATCH_ABSENCE);
    }
}

/* A new submodule's is empty for a moment, and then leads nowhere until the run has ended. */
static bool is_harmless_pointer(const struct run_folder *run, const char *path)
{
    struct buffer text = { .cap = POINTER_MAX };
    struct file_path target;
    bool is_plain = tree_read_file(path, false, &text) && !slice_has(buffer_slice(&text), '\0');
    buffer_free(&text);
    return is_plain && (!git_follow(path, SLICE("gitdir: "), &target) || git_is_users_own(run, target.text));
}

/* False if something hidden has come into view. */
static bool look_at(struct watched *watched, const struct run_folder *run, struct report *report)
{
    bool is_mounted = watched->kind == WATCH_READ_ONLY || watched->kind == WATCH_HIDDEN;
    struct path_identity now = is_mounted ? path_identify(watched->folder, path_name(watched->path))
                                          : path_identify(AT_FDCWD, watched->path);
    if (strcmp(now.text, watched->identity.text) == 0)
        return true;
    struct report repeated = { 0 };
    if (watched->is_reported)
        report = &repeated;
    size_t had = report->warnings.len;
    if (watched->kind == WATCH_HIDDEN)
        report_warning(
            report,
            "%s was replaced while the command ran, and so came into its view. The command was ended, but may "
            "have read or changed the file: check it",
            watched->path);
    else if (watched->kind == WATCH_READ_ONLY)
        report_warning(
            report,
            "%s was replaced while the command ran, and could be written by it from then on; check it",
            watched->path);
    else if (watched->kind == WATCH_ABSENCE || !is_harmless_pointer(run, watched->path))
        git_set_aside(watched->path, report);
    watched->is_reported |= report->warnings.len > had;
    report_free(&repeated);
    return watched->kind != WATCH_HIDDEN;
}

static bool look(struct watch *watch, const struct run_folder *run, struct report *report)
{
    bool is_sound = true;
    for (size_t i = 0; i < watch->count; i++)
        is_sound &= look_at(&watch->items[i], run, report);
    return is_sound;
}

/* While a file is open, no other gets its inode's number. */
static void open_watched(struct watch *watch)
{
    process_raise_descriptor_limit();
    for (size_t i = 0; i < watch->count; i++) {
        struct watched *watched = &watch->items[i];
        watched->folder = open(file_path_folder(watched->path).text, O_PATH | O_CLOEXEC);
        if (open(watched->path, O_PATH | O_NOFOLLOW | O_CLOEXEC) < 0 && errno != ENOENT)
            _exit(EXIT_FAILURE);
    }
}

/* It keeps no other descriptor: the end of `keygate run`'s channels must still mean the end of the sandbox.
 */
static _Noreturn void keep_watch(struct watch *watch, const struct run_folder *run, int jail, int out)
{
    struct report report = { 0 };
    if (setsid() < 0 || dup2(jail, WATCHER_JAIL) < 0 || dup2(out, WATCHER_REPORT) < 0 ||
        dup2(run->lock, WATCHER_LOCK) < 0)
        _exit(EXIT_FAILURE);
    closefrom(WATCHER_DESCRIPTORS);
    shortage_handle_with(NULL); /* the watch goes on without its report */
    open_watched(watch);
    bool is_sound = file_write_all(WATCHER_REPORT, SLICE("\n"));
    while (poll(&(struct pollfd){ WATCHER_JAIL, POLLIN, 0 }, 1, LOOK_EVERY_MS) <= 0) {
        if (!(is_sound &= look(watch, run, &report)))
            syscall(SYS_pidfd_send_signal, WATCHER_JAIL, SIGKILL, NULL, 0);
        git_hooks_hold_changed(run, NULL);
    }
    is_sound &= look(watch, run, &report);
    buffer_add_byte(&report.warnings, is_sound ? SOUND : UNSOUND);
    bool was_heard =
        !report.warnings.failed && file_write_all(WATCHER_REPORT, buffer_slice(&report.warnings));
    buffer_truncate(&report.warnings, was_heard || report.warnings.failed ? 0 : report.warnings.len - 1);
    int nothing = open("/dev/null", O_RDWR);
    if (dup2(nothing, WATCHER_LOCK) >= 0 && dup2(nothing, WATCHER_REPORT) >= 0)
        ending_stand_by(run->path.text, buffer_slice(&report.warnings));
    _exit(EXIT_SUCCESS);
}

bool watch_start(struct watch *watch, const struct run_folder *run, int jail, struct error *error)
{
    int ends[2] = { -1, -1 };
    char ready;
    bool ok = pipe2(ends, O_CLOEXEC) == 0 && (watch->watcher = fork()) >= 0;
    if (ok && watch->watcher == 0)
        keep_watch(watch, run, jail, ends[1]);
    watch->report = ends[0];
    close(ends[1]);
    return (ok && read(watch->report, &ready, 1) == 1) ||
           FAIL_ERRNO(error, "cannot start watching the jail's folders");
}

int watch_descriptor(const struct watch *watch)
{
    return watch->report;
}

bool watch_finish(struct watch *watch, struct report *report)
{
    struct buffer text = { 0 };
    struct error ignored;
    bool was_heard = file_read_from(watch->report, "the watcher", &text, &ignored) && text.len > 0;
    bool is_sound = was_heard && buffer_slice(&text).ptr[text.len - 1] == SOUND;
    if (was_heard)
        buffer_add(&report->warnings, slice_head(buffer_slice(&text), text.len - 1));
    else
        report_warning(
            report,
            "the process that watched the jail's folders has failed; check the files that were hidden there");
    close(watch->report);
    buffer_free(&text);
    return is_sound;
}

void watch_dismiss(struct watch *watch)
{
    if (watch->watcher > 0)
        waitpid(watch->watcher, NULL, 0);
    watch->watcher = 0;
}
