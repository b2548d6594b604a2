#include "keygate/os/command.h"

#include "keygate/os/file.h"
#include "keygate/os/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A user's own PATH could lead into a folder that a jail writes. */
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static bool find_program(const char *name, struct file_path *program, struct error *error)
{
    *program = file_path_join(".", name);
    if (strchr(name, '/'))
        return true;
    for (struct slice rest = SLICE(SYSTEM_PATH); rest.len > 0;) {
        struct file_path folder;
        if (slice_to_string(slice_next(&rest, ':'), folder.text, sizeof folder.text))
            *program = file_path_join(folder.text, name);
        if (access(program->text, X_OK) == 0)
            return true;
    }
    return FAIL(error, "there is no program '%s' in " SYSTEM_PATH "; give its whole path", name);
}

static char **environment_new(void)
{
    static char path[] = "PATH=" SYSTEM_PATH;
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 2, sizeof *variables);
    for (size_t i = 0; variables && i < count; i++) {
        struct slice variable = slice_of(environ[i]);
        if (!slice_starts_with(variable, SLICE("PATH=")) &&
            !slice_starts_with(variable, SLICE("NOTIFY_SOCKET=")))
            variables[kept++] = environ[i];
    }
    if (variables)
        variables[kept] = path;
    return variables;
}

pid_t command_start(const char *const arguments[], const char *folder, int *output, struct error *error)
{
    struct file_path program;
    int ends[2];
    if (!find_program(arguments[0], &program, error))
        return -1;
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_format_errno(error, "cannot run %s", arguments[0]);
        return -1;
    }
    char **environment = environment_new();
    pid_t pid = environment && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0
                    ? spawn(program.text, arguments, environment, folder, (const int[]){ -1, ends[1], -1 }, 3)
                    : -1;
    if (pid < 0) {
        error_format_errno(error, "cannot run %s", arguments[0]);
        close(ends[0]);
    } else {
        *output = ends[0];
    }
    close(ends[1]);
    free(environment);
    return pid;
}

enum command_state command_poll(pid_t pid, const char *name, struct error *error)
{
    int status;
    pid_t ended = waitpid(pid, &status, WNOHANG);
    if (ended == 0)
        return COMMAND_RUNNING;
    if (ended < 0)
        error_format_errno(error, "cannot wait for %s", name);
    else if (WIFSIGNALED(status))
        error_format(error, "%s was ended by signal %d", name, WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        error_format(error, "%s exited with status %d; run it by hand to see why", name, WEXITSTATUS(status));
    else
        return COMMAND_SUCCEEDED;
    return COMMAND_FAILED;
}

void command_kill(pid_t pid)
{
    kill(-pid, SIGKILL);
    waitpid(pid, NULL, 0);
}
