#include "keygate/os/home.h"

#include "keygate/os/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static bool xdg_folder(const char *name, const char *fallback, struct file_path *folder, struct error *error)
{
    const char *base = variable(name);
    if (base && base[0] == '/')
        *folder = file_path_join(base, "keygate");
    else if (variable("HOME"))
        *folder = file_path_join(file_path_join(variable("HOME"), fallback).text, "keygate");
    else
        return FAIL(error, "neither KEYGATE_HOME nor HOME is set; name a folder with --home");
    return true;
}

static bool make_absolute(struct file_path *path, struct error *error)
{
    struct file_path here = { "" };
    if (path->text[0] != '/' && !getcwd(here.text, sizeof here.text))
        return FAIL_ERRNO(error, "cannot find the working folder");
    *path = file_path_join(here.text, path->text);
    return (path->text[0] && strlen(path->text) < PATH_MAX - NAME_MAX) || FAIL(error, "a path is too long");
}

bool home_locate(const char *folder, const char *policy, struct home *home, struct error *error)
{
    home->uses_login = false;
    if ((folder && !folder[0]) || (policy && !policy[0]))
        return FAIL(error, "--home and --config need a path");
    if (!folder)
        folder = variable("KEYGATE_HOME");
    struct file_path configuration;
    if (folder)
        configuration = home->folder = file_path_join("", folder);
    else if (!xdg_folder("XDG_STATE_HOME", ".local/state", &home->folder, error) ||
             !xdg_folder("XDG_CONFIG_HOME", ".config", &configuration, error))
        return false;
    home->settings = folder ? (struct file_path){ "" } : configuration;
    home->policy = policy ? file_path_join("", policy) : file_path_join(configuration.text, "keygate.ini");
    return make_absolute(&home->folder, error) && make_absolute(&home->policy, error);
}

bool home_logins_folder(struct file_path *folder, struct error *error)
{
    if (!xdg_folder("XDG_STATE_HOME", ".local/state", folder, error))
        return FAIL(error, "HOME is not set, so there is nowhere to keep a login");
    *folder = file_path_join(folder->text, "logins");
    return make_absolute(folder, error);
}

struct file_path home_file(const struct home *home, const char *name)
{
    return file_path_join(home->folder.text, name);
}

bool home_check(const struct home *home, struct error *error)
{
    if (file_exists(home_file(home, HOME_PLACE).text) || file_exists(home_file(home, HOME_STORE).text))
        return true;
    if (errno != ENOENT)
        return FAIL_ERRNO(error, "cannot look into %s", home->folder.text);
    if (home->uses_login)
        return FAIL(
            error,
            "this command does not work through `keygate login`; run it on the server, or give --home");
    return FAIL(error, "there is no store in %s; run `keygate init` first", home->folder.text);
}

enum lock_result home_lock(const struct home *home, int *fd, struct error *error)
{
    struct file_path path = home_file(home, HOME_LOCK);
    *fd = open(path.text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return LOCK_TAKEN;
    enum lock_result result = errno == EWOULDBLOCK ? LOCK_BUSY : LOCK_FAILED;
    error_format_errno(error, "cannot lock %s", path.text);
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return result;
}

static bool bind_private(int fd, const struct sockaddr_un *address)
{
    unlink(address->sun_path);
    return fchmod(fd, 0600) == 0 && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0 &&
           listen(fd, SOMAXCONN) == 0;
}

static const char *const socket_names[] = { [SOCKET_FOR_ADMIN] = HOME_SOCKET,
                                            [SOCKET_FOR_RUNS] = HOME_RUN_SOCKET,
                                            [SOCKET_FOR_RESTARTS] = HOME_RESTART_SOCKET };

static int open_socket(const struct home *home, enum home_socket which, bool listens)
{
    const char *name = socket_names[which];
    int type = which == SOCKET_FOR_ADMIN ? SOCK_STREAM : SOCK_SEQPACKET;
    int folder = open(home->folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    /* A socket's path holds 107 bytes, so a deep folder is reached through its descriptor. */
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!slice_to_string(slice_of(home_file(home, name).text), address.sun_path, sizeof address.sun_path))
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);

    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    bool ok = fd >= 0 && (listens ? bind_private(fd, &address)
                                  : connect(fd, (const struct sockaddr *)&address, sizeof address) == 0);
    int cause = errno;
    close(folder);
    if (!ok && fd >= 0)
        close(fd);
    errno = cause;
    return ok ? fd : -1;
}

int home_socket_listen(const struct home *home, enum home_socket which)
{
    if (which == SOCKET_FOR_RESTARTS) /* the starter passes it on, and the server must not have it */
        return open_socket(home, which, true);
    int fd = listeners_take(socket_names[which]);
    return fd >= 0 ? fd : listeners_note(socket_names[which], open_socket(home, which, true));
}

void home_sockets_remove(const struct home *home)
{
    for (size_t i = 0; i < COUNT_OF(socket_names); i++)
        unlink(home_file(home, socket_names[i]).text);
}

int home_socket_connect(const struct home *home, enum home_socket which)
{
    return open_socket(home, which, false);
}

bool home_has_server(const struct home *home)
{
    int fd = home_socket_connect(home, SOCKET_FOR_ADMIN);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}
