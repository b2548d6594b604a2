#include "keygate/jail/relay.h"
#include "keygate/jail/process.h"

#include "keygate/base/glob.h"
#include "keygate/base/shortage.h"
#include "keygate/base/view.h"
#include "keygate/net/socket.h"
#include "keygate/os/file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PASSWORD_SIZE = 16, DNS_PORT = 53, DNS_MESSAGE_MAX = 512, OUT_OF_DESCRIPTORS_MS = 20 };

struct relaying {
    const struct relay *relay;
    struct event_base *base;
    json_t *numbers, *names; /* from a name to its place in the list, and the list */
    char password[PASSWORD_SIZE];
};

static struct ip ip_of(uint32_t number)
{
    uint32_t bytes = htonl(number);
    return ip_from_v4((const char *)&bytes);
}

static int accept_at(int listener, struct sockaddr_in *own)
{
    struct endpoint peer;
    int connection = socket_accept(listener, &peer);
    if (connection < 0 && (errno == EMFILE || errno == ENFILE))
        poll(NULL, 0, OUT_OF_DESCRIPTORS_MS);
    struct sockaddr_storage address = { 0 };
    getsockname(connection, (struct sockaddr *)&address, &(socklen_t){ sizeof address });
    memcpy(own, &address, sizeof *own); /* IPv6 has its port in the same place */
    return connection;
}

static void connect_for(struct relaying *relaying, int connection, const char *name, uint16_t port,
                        struct slice opening)
{
    char target[HOST_SIZE + sizeof ":65535"];
    snprintf(target, sizeof target, "%s:%u", name, port);
    relay_to_proxy(relaying->base, connection, target, opening);
}

/* The address only tells which name the client asked for. The server decides on that name, and finds its own
 * address. */
static void on_direct(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct relaying *relaying = context;
    struct sockaddr_in own;
    int connection = accept_at(listener, &own);
    const char *name = json_string_value(
        json_array_get(relaying->names, ntohl(own.sin_addr.s_addr) - (RELAY_OWN_NUMBER + 1U)));
    if (!name && ports_have(&relaying->relay->ports.forward, ntohs(own.sin_port)))
        name = FORWARD_HOST; /* 80 or 443, which this listener has for every address */
    if (connection >= 0 && name)
        connect_for(relaying, connection, name, ntohs(own.sin_port), SLICE(""));
    else if (connection >= 0)
        socket_reset(connection);
}

static void on_forwarded(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct sockaddr_in own;
    int connection = accept_at(listener, &own);
    if (connection >= 0)
        connect_for(context, connection, FORWARD_HOST, ntohs(own.sin_port), SLICE(""));
}

/* It goes round by the server, which logs it and can cut it, and comes back at the meeting port. */
static void on_published(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct relaying *relaying = context;
    struct sockaddr_in own;
    char opening[PASSWORD_SIZE + sizeof own.sin_port];
    int connection = accept_at(listener, &own);
    memcpy(opening, relaying->password, PASSWORD_SIZE);
    memcpy(opening + PASSWORD_SIZE, &own.sin_port, sizeof own.sin_port);
    if (connection >= 0)
        connect_for(relaying, connection, PUBLISH_HOST, ntohs(own.sin_port),
                    (struct slice){ opening, sizeof opening });
}

static void on_meeting(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct relaying *relaying = context;
    struct sockaddr_in own;
    int connection = accept_at(listener, &own);
    if (connection >= 0)
        relay_to_jail(relaying->base, connection, (struct slice){ relaying->password, PASSWORD_SIZE });
}

static bool serve(struct relaying *relaying, int fd, event_callback_fn on_ready)
{
    struct event *event =
        fd >= 0 ? event_new(relaying->base, fd, EV_READ | EV_PERSIST, on_ready, relaying) : NULL;
    return event && event_add(event, NULL) == 0;
}

static bool listen_at(struct relaying *relaying, struct ip ip, uint16_t port, event_callback_fn on_ready)
{
    return serve(relaying, socket_listen(&(struct endpoint){ ip, port }), on_ready);
}

/* Only ports that a rule names for it, so that the rest stay free for the jail's own servers. */
static void listen_for(struct relaying *relaying, const char *name, uint32_t address)
{
    const struct strings *others = &relaying->relay->other_ports;
    for (size_t i = 0; i < others->count; i++) {
        struct slice rest = slice_of(others->items[i]), pattern = slice_next(&rest, ':');
        uint64_t port;
        if (glob_match_value(pattern, slice_of(name)) && slice_to_number(rest, UINT16_MAX, &port))
            listen_at(relaying, ip_of(address), (uint16_t)port, on_direct);
    }
}

static uint32_t resolve(void *context, const char *name)
{
    struct relaying *relaying = context;
    size_t count = json_array_size(relaying->names);
    if (strcmp(name, "localhost") == 0 || slice_ends_with(slice_of(name), SLICE(".localhost")))
        return INADDR_LOOPBACK;
    if (!json_object_get(relaying->numbers, name)) {
        if (count >= RELAY_NAMES_MAX || json_array_append_new(relaying->names, json_string(name)) != 0 ||
            json_object_set_new(relaying->numbers, name, json_integer((json_int_t)count)) != 0)
            return 0;
        listen_for(relaying, name, RELAY_OWN_NUMBER + 1 + (uint32_t)count);
    }
    return RELAY_OWN_NUMBER + 1 + (uint32_t)number_at(relaying->numbers, name);
}

static void on_query(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    char query[DNS_MESSAGE_MAX];
    struct sockaddr_in peer;
    struct buffer reply = { 0 };
    ssize_t len = recvfrom(fd, query, sizeof query, 0, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer });
    if (len > 0)
        relay_answer((struct slice){ query, (size_t)len }, resolve, context, &reply);
    if (reply.len > 0)
        sendto(fd, buffer_slice(&reply).ptr, reply.len, 0, (struct sockaddr *)&peer, sizeof peer);
    buffer_free(&reply);
}

static bool set_address(int fd, unsigned long request, uint32_t number)
{
    struct ifreq change = { .ifr_name = "lo:1" };
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(number) };
    memcpy(&change.ifr_addr, &address, sizeof address);
    return ioctl(fd, request, &change) == 0;
}

/* The user owns the jail's namespaces, and so has every right in them from outside. */
static bool enter(int network)
{
    int owner = ioctl(network, NS_GET_USERNS);
    return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0 &&
           close(owner) == 0;
}

static bool open_inside(struct relaying *relaying)
{
    const struct relay *relay = relaying->relay;
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(DNS_PORT),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int names = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = names >= 0 && set_address(names, SIOCSIFADDR, RELAY_OWN_NUMBER) &&
              set_address(names, SIOCSIFNETMASK, 0xffff0000) &&
              bind(names, (struct sockaddr *)&address, sizeof address) == 0 &&
              serve(relaying, names, on_query);
    for (size_t i = 0; ok && i < relay->ports.forward.count; i++) {
        uint16_t port = relay->ports.forward.items[i];
        ok = port == 80 || port == 443 || listen_at(relaying, ip_of(INADDR_LOOPBACK), port, on_forwarded);
        listen_at(relaying, (struct ip){ { [15] = 1 } }, port, on_forwarded);
    }
    for (size_t i = 0; ok && i < relay->ports.publish.count; i++)
        ok = serve(relaying, relay->published[i], on_published);
    return ok && listen_at(relaying, ip_of(INADDR_ANY), 80, on_direct) &&
           listen_at(relaying, ip_of(INADDR_ANY), 443, on_direct) &&
           (relay->ports.publish.count == 0 || serve(relaying, relay->meeting, on_meeting));
}

static bool is_needed(const struct relay *relay, int fd)
{
    bool is = relay->ports.publish.count > 0 && fd == relay->meeting;
    for (size_t i = 0; i < relay->ports.publish.count; i++)
        is |= fd == relay->published[i];
    return is;
}

/* Joins the jail's network, ties this process's life to its parent's, and listens. False with errno set. */
static bool set_up_process(struct relaying *relaying, int network, pid_t parent)
{
    if (setsid() < 0 || prctl(PR_SET_NAME, "keygate-relay") != 0)
        return false;
    if (!enter(network))
        return false;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return false;
    if (getrandom(relaying->password, PASSWORD_SIZE, 0) != PASSWORD_SIZE)
        return false;
    relaying->base = event_base_new();
    return relaying->base && open_inside(relaying);
}

/* The relay's process. It closes the descriptors that it does not need, and writes to `ready` an errno, or 0
 * once it is listening. */
static _Noreturn void become_relay(const struct relay *relay, int network, int ready, pid_t parent)
{
    closefrom(ready + 1);
    for (int fd = 0; fd < ready; fd++) {
        if (fd != network && !is_needed(relay, fd))
            close(fd);
    }
    struct relaying relaying = { relay, NULL, json_object(), json_array(), "" };
    shortage_handle_with(NULL);
    process_raise_descriptor_limit();
    errno = ENOMEM;
    bool ok = set_up_process(&relaying, network, parent);
    int outcome = ok ? 0 : errno;
    if (write(ready, &outcome, sizeof outcome) == sizeof outcome && ok)
        event_base_dispatch(relaying.base);
    _exit(EXIT_FAILURE);
}

bool relay_open_ports(struct relay *relay, struct error *error)
{
    struct endpoint meeting = { ip_of(INADDR_LOOPBACK), 0 };
    for (size_t i = 0; i < relay->ports.publish.count; i++) {
        uint16_t port = relay->ports.publish.items[i];
        if ((relay->published[i] = socket_listen(&(struct endpoint){ meeting.ip, port })) < 0)
            return FAIL_ERRNO(error, "cannot publish port %u", port);
    }
    if (relay->ports.publish.count > 0 && (relay->meeting = socket_listen(&meeting)) < 0)
        return FAIL_ERRNO(error, "cannot listen on the loopback");
    relay->ports.meeting = meeting.port;
    return true;
}

bool relay_start(struct relay *relay, int network, struct error *error)
{
    enum { ABOVE_ALL_OTHERS = 200 };
    int ends[2] = { -1, -1 }, outcome = EIO;
    pid_t parent = getpid();
    if (pipe2(ends, O_CLOEXEC) != 0 || (relay->pid = fork()) < 0)
        outcome = errno;
    else if (relay->pid == 0)
        become_relay(relay, network, fcntl(ends[1], F_DUPFD_CLOEXEC, ABOVE_ALL_OTHERS), parent);
    close(ends[1]);
    if (relay->pid > 0 && read(ends[0], &outcome, sizeof outcome) != sizeof outcome)
        outcome = EIO;
    close(ends[0]);
    for (size_t i = 0; i < relay->ports.publish.count; i++)
        close(relay->published[i]);
    if (relay->ports.publish.count > 0)
        close(relay->meeting);
    errno = outcome;
    return outcome == 0 || FAIL_ERRNO(error, "cannot set up names and ports in the jail");
}

void relay_stop(struct relay *relay)
{
    if (relay->pid > 0 && kill(relay->pid, SIGKILL) == 0)
        waitpid(relay->pid, NULL, 0);
    relay->pid = 0;
}
