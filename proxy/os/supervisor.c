#include "keygate/os/supervisor.h"

#include "keygate/base/error.h"
#include "keygate/base/slice.h"
#include "keygate/os/notice.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define TIME_TO_CLOSE (10 * SECOND)

/* A path, or @ and a name in the abstract namespace. Empty if there is no supervisor. */
static char socket_name[sizeof(struct sockaddr_un){ 0 }.sun_path];

void supervisor_claim(void)
{
    if (!slice_to_string(slice_of(getenv("NOTIFY_SOCKET")), socket_name, sizeof socket_name))
        socket_name[0] = '\0';
    unsetenv("NOTIFY_SOCKET");
}

static void tell(const char *message)
{
    if (socket_name[0] != '/' && socket_name[0] != '@')
        return;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t len = strlen(socket_name);
    memcpy(address.sun_path, socket_name, len);
    if (socket_name[0] == '@')
        address.sun_path[0] = '\0';

    /* It never waits: this thread also carries out revocations. */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || sendto(fd, message, strlen(message), 0, (const struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) < 0) {
        struct error error;
        error_format_errno(&error, "cannot notify the service manager at %s", socket_name);
        notice("warning: %s", error.text);
    }
    if (fd >= 0)
        close(fd);
}

void supervisor_ready(void)
{
    tell("READY=1");
}

void supervisor_reloading(void)
{
    /* systemd compares this with when it sent the signal, so it must be that clock, unrounded. */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char message[64];
    snprintf(message, sizeof message, "RELOADING=1\nMONOTONIC_USEC=%lld",
             (long long)now.tv_sec * 1000000 + now.tv_nsec / 1000);
    tell(message);
}

void supervisor_stopping(millis drain)
{
    char message[64];
    snprintf(message, sizeof message, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%lld",
             (long long)(drain + TIME_TO_CLOSE) * 1000);
    tell(message);
}

void supervisor_follow(pid_t successor)
{
    char message[32];
    snprintf(message, sizeof message, "MAINPID=%d", successor);
    tell(message);
    socket_name[0] = '\0';
}

const char *supervisor_socket(void)
{
    return socket_name;
}
