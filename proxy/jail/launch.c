#include "tree.h"

#include "keygate/jail/init.h"
#include "keygate/jail/launch.h"
#include "keygate/jail/process.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITHOUT_JAIL "To run without a jail, add --no-jail"
#define OPTION(out, ...) add_words(out, (const char *const[]){ __VA_ARGS__, NULL })

struct number_text {
    char text[32];
};

static struct number_text spell(const char *lead, uint64_t number)
{
    struct number_text spelled;
    snprintf(spelled.text, sizeof spelled.text, "%s%llu", lead, (unsigned long long)number);
    return spelled;
}

static void add_words(struct buffer *out, const char *const words[])
{
    for (; *words; words++)
        buffer_add(out, (struct slice){ *words, strlen(*words) + 1 });
}

static bool is_hidden_folder(const struct mount *mount)
{
    struct stat status;
    return mount->access == ACCESS_HIDDEN && stat(mount->path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Devices do not work on such a mount, so /dev/null there cannot be opened at all. */
static void write_mount(const struct layout *layout, const struct mount *mount, struct buffer *out)
{
    if (mount->access == ACCESS_LINK) {
        if (!layout_shows(layout, file_path_folder(mount->path).text))
            OPTION(out, "--symlink", mount->source, mount->path);
    } else if (mount->access == ACCESS_PRIVATE || is_hidden_folder(mount))
        OPTION(out, "--tmpfs", mount->path);
    else if (mount->access == ACCESS_HIDDEN)
        OPTION(out, "--ro-bind", "/dev/null", mount->path);
    else
        OPTION(out, mount->access == ACCESS_WRITE ? "--bind" : "--ro-bind",
               mount->source ? mount->source : mount->path, mount->path);
}

static int by_path(const void *one, const void *other)
{
    return strcmp(((const struct mount *)one)->path, ((const struct mount *)other)->path);
}

static void write_options(const struct jail *jail, struct buffer *out)
{
    const struct layout *layout = &jail->layout;
    OPTION(out, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1");
    qsort(layout->mounts.items, layout->mounts.count, sizeof(struct mount), by_path);
    for (size_t i = 0; i < layout->mounts.count; i++)
        write_mount(layout, &layout->mounts.items[i], out);
    OPTION(out, "--dev", "/dev", "--proc", "/proc", "--chdir", jail->start.text);
    for (size_t i = 0; i < layout->mounts.count; i++) {
        if (is_hidden_folder(&layout->mounts.items[i]))
            OPTION(out, "--remount-ro", layout->mounts.items[i].path);
    }
    if (geteuid() == 0) /* root owns the host's settings there, even with no capability */
        OPTION(out, "--remount-ro", "/proc");
    if (!layout_shows(layout, "/"))
        OPTION(out, "--remount-ro", "/");
    OPTION(out, "--setenv", "HOME", layout->home.text);
}

static int file_holding(const struct buffer *content)
{
    return content->failed ? -1 : process_file_holding(buffer_slice(content));
}

static bool has_setting(const char *path, char value)
{
    struct buffer text = { 0 };
    struct error ignored;
    bool has = file_read(path, &text, &ignored) &&
               slice_equal(slice_first_line(buffer_slice(&text)), (struct slice){ &value, 1 });
    buffer_free(&text);
    return has;
}

static const char *remedy_for(struct slice complaint)
{
    if (slice_find(complaint, SLICE("ermi")) == complaint.len &&
        slice_find(complaint, SLICE("namespace")) == complaint.len)
        return "If it names a path, see that it exists and can be read";
    if (has_setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1'))
        return "AppArmor keeps bubblewrap from using namespaces, as on Ubuntu 24.04. As root, install apparmor-profiles, link "
               "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict into /etc/apparmor.d, and reload apparmor";
    if (has_setting("/proc/sys/kernel/unprivileged_userns_clone", '0'))
        return "User namespaces are turned off. As root, run `sysctl kernel.unprivileged_userns_clone=1`";
    if (has_setting("/proc/sys/user/max_user_namespaces", '0'))
        return "User namespaces are turned off. As root, run `sysctl user.max_user_namespaces=10000`";
    return "A jail needs unprivileged user namespaces, which a container or a chroot often forbids; there, confine the "
           "container itself, and give it the environment of `keygate sandbox create`";
}

static bool explain_failure(int complaints, struct error *error)
{
    struct buffer text = { 0 };
    if (lseek(complaints, 0, SEEK_SET) != 0 || !file_read_from(complaints, "bubblewrap", &text, error) ||
        text.len == 0)
        buffer_add_text(&text, "bubblewrap ended without a word");
    struct slice complaint = slice_head(slice_first_line(buffer_slice(&text)), sizeof error->text / 2);
    error_format(error, "cannot make a jail, so nothing was run: %.*s. %s. " WITHOUT_JAIL,
                 SLICE_ARG(complaint), remedy_for(complaint));
    buffer_free(&text);
    return false;
}

bool launch_find_bubblewrap(const struct jail *jail, struct file_path *found, struct error *error)
{
    return jail_find_program(jail, "bwrap", found) ||
           FAIL(
               error,
               "a jail needs bubblewrap, and bwrap is not on PATH; install it, as with `sudo apt install bubblewrap`. " WITHOUT_JAIL);
}

static pid_t start_bubblewrap(const char *program, const int descriptors[], int terminals,
                              const struct resources *limits, const char *const command[])
{
    struct number_text options = spell("", INIT_OPTIONS), init = spell("/proc/self/fd/", INIT_PROGRAM),
                       mask = spell("", (uint64_t)terminals), memory = spell("", limits->memory),
                       processes = spell("", limits->processes);
    const char *start[] = { program,       "--args",  options.text, init.text,
                            INIT_ARGUMENT, mask.text, memory.text,  processes.text };
    size_t count = 0;
    while (command[count])
        count++;
    const char **arguments = calloc(COUNT_OF(start) + count + 1, sizeof *arguments);
    if (!arguments)
        return -1;
    memcpy(arguments, start, sizeof start);
    memcpy(arguments + COUNT_OF(start), command, count * sizeof *command);
    pid_t pid = spawn(arguments[0], arguments, (char *const[]){ NULL }, NULL, descriptors, INIT_DESCRIPTORS);
    free(arguments);
    return pid;
}

static bool take_note(int channel, unsigned kind, int *passed)
{
    struct note note;
    return note_receive(channel, &note, passed) && note.kind == kind;
}

/* As this process sees it; or -1. */
static pid_t pid_of(int process)
{
    struct buffer text = { 0 };
    struct slice rest = tree_read("/proc/self/fdinfo", spell("", (uint64_t)process).text, &text);
    rest = slice_from(rest, slice_find(rest, SLICE("\nPid:\t")) + strlen("\nPid:\t"));
    uint64_t pid;
    bool is_known = slice_to_number(slice_first_line(rest), INT32_MAX, &pid);
    buffer_free(&text);
    return is_known ? (pid_t)pid : -1;
}

bool launch(const struct jail *jail, struct strings variables, const struct resources *limits,
            const char *const command[], struct launched *launched, struct error *error)
{
    struct file_path bubblewrap;
    int descriptors[INIT_DESCRIPTORS] = { -1, -1 }, terminals = 0, ends[2];
    *launched = (struct launched){
        .pid = -1, .channel = -1, .listener = -1, .network = -1, .process = -1, .terminal = -1
    };
    if (!streams_open(&launched->streams, descriptors + INIT_STREAMS, &terminals, error) ||
        !launch_find_bubblewrap(jail, &bubblewrap, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL_ERRNO(error, "cannot make a channel to the jail");

    struct buffer options = { .sensitive = true };
    struct buffer environment = { .sensitive = true };
    write_options(jail, &options);
    for (size_t i = 0; i < variables.count; i++)
        OPTION(&environment, variables.items[i]);
    int complaints = descriptors[STDERR_FILENO] = file_holding(&(struct buffer){ 0 });
    launched->channel = ends[0];
    descriptors[INIT_CHANNEL] = ends[1];
    descriptors[INIT_PROGRAM] = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    descriptors[INIT_HOME_FILES] = file_holding(&jail->home_files);
    descriptors[INIT_OPTIONS] = file_holding(&options);
    descriptors[INIT_VARIABLES] = file_holding(&environment);
    buffer_free(&options);
    buffer_free(&environment);

    bool ok = complaints >= 0;
    for (int i = INIT_HOME_FILES; i < INIT_DESCRIPTORS; i++)
        ok &= descriptors[i] >= 0;
    ok = (ok &&
          (launched->pid = start_bubblewrap(bubblewrap.text, descriptors, terminals, limits, command)) > 0) ||
         FAIL_ERRNO(error, "cannot start %s", bubblewrap.text);
    close(ends[1]);
    streams_let_go(descriptors + INIT_STREAMS);
    for (int i = INIT_HOME_FILES; i < INIT_DESCRIPTORS; i++)
        close(descriptors[i]);
    ok = ok && ((take_note(ends[0], NOTE_LISTENER, &launched->listener) &&
                 take_note(ends[0], NOTE_NETWORK, &launched->network) &&
                 take_note(ends[0], NOTE_PROCESS, &launched->process) &&
                 take_note(ends[0], NOTE_TERMINAL, &launched->terminal)) ||
                explain_failure(complaints, error));
    close(complaints);
    if (ok)
        launched->cgroup =
            resources_make_cgroup(limits, path_name(jail->folder.path.text), pid_of(launched->process));
    return ok;
}

void launch_finish(struct launched *launched)
{
    if (launched->channel >= 0)
        close(launched->channel);
    if (launched->pid > 0)
        waitpid(launched->pid, NULL, 0);
    /* That process is the last to go, even if bubblewrap was killed before it. */
    while (launched->process >= 0 && poll(&(struct pollfd){ launched->process, POLLIN, 0 }, 1, -1) < 0)
        continue;
    close(launched->process);
    close(launched->network);
    streams_close(&launched->streams);
    rmdir(launched->cgroup.text);
    launched->channel = launched->pid = launched->process = launched->network = -1;
}
