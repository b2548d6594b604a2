#include "keygate/jail/process.h"

#include "keygate/os/file.h"
#include "keygate/os/notice.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, PATIENCE_S = 5, TOOL_PATIENCE_S = 30 };

struct capture {
    char *const *environment;
    const char *folder;
    bool wants_errors;
    time_t patience;
};

static bool capture(const char *const arguments[], struct capture how, struct buffer *out)
{
    int ends[2], status;
    struct error ignored;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = how.patience },
               sizeof(struct timeval));
    pid_t pid = spawn(arguments[0], arguments, how.environment, how.folder,
                      (const int[]){ -1, ends[1], how.wants_errors ? ends[1] : -1 }, 3);
    close(ends[1]);
    bool was_read = pid > 0 && file_read_from(ends[0], arguments[0], out, &ignored);
    if (pid > 0 && !was_read)
        kill(pid, SIGKILL);
    close(ends[0]);
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 && was_read;
}

bool process_capture(const char *const arguments[], struct buffer *out)
{
    return capture(arguments, (struct capture){ environ, NULL, false, PATIENCE_S }, out);
}

bool process_ask(const char *const arguments[], const char *const environment[], bool wants_errors,
                 struct buffer *out)
{
    return capture(arguments,
                   (struct capture){ (char *const *)environment, "/", wants_errors, TOOL_PATIENCE_S }, out);
}

void process_become(const char *const command[], bool is_jailed)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], (char *const *)command);
    int cause = errno;
    notice("cannot run %s: %s%s", command[0], strerror(cause),
           cause == ENOENT && is_jailed
               ? "; install it or, if it is outside the jail, add its folder with --ro"
               : "");
    _exit(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

int process_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int process_file_holding(struct slice content)
{
    int fd = memfd_create("keygate", MFD_CLOEXEC);
    if (fd < 0 || (file_write_all(fd, content) && lseek(fd, 0, SEEK_SET) == 0))
        return fd;
    close(fd);
    return -1;
}

void process_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
