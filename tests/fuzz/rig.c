#include "rig.h"

#include "pretence.h"

#include "keygate/control/authority.h"
#include "keygate/control/changes.h"
#include "keygate/gateway/gateway.h"
#include "keygate/net/socket.h"

#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Every host that a rule allows is pinned. Nothing waits for a person or counts uses, so inputs leave no
 * state. */
#define POLICY                                                                                     \
    "[proxy]\ndns = %s\nupstream_ca = " HOME_CA_CERT "\nmax_inspect = 64k\n"                       \
    "[hosts]\napi.test:443 = %s\napi.test:80 = %s\nraw.test:22 = %s\n"                             \
    "[credential api]\nhost = api.test\nin = header:Authorization, query:key, json:/key\n"         \
    "[rule secret]\nhost = api.test\npath = /secret/**\naction = deny\n"                           \
    "[rule mock]\nhost = api.test, http://api.test\npath = /mock\naction = mock\nmock_body = {}\n" \
    "[rule mcp]\nhost = api.test, http://api.test\npath = /mcp\nmcp_tool = get*\n"                 \
    "[rule small]\nhost = api.test, http://api.test\npath = /small\nmax_body = 16\n"               \
    "[rule api]\nhost = api.test\npath = /v1/**, /secret/**\ncredential = api\nwebsocket = yes\n"  \
    "[rule plain]\nhost = http://api.test\nwebsocket = yes\n"                                      \
    "[rule raw]\nhost = raw.test:22\naction = tunnel\n"                                            \
    "[profile default]\nrules = secret, mock, mcp, small, api, plain, raw\nrecord = no\n"

enum { DESCRIPTORS_COUNTED = 128 };

static struct rig the_rig;
static struct file_path folder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status;
    (void)kind;
    (void)position;
    return remove(path);
}

static void remove_home(void)
{
    nftw(folder.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct file_path rig_file(const char *name)
{
    if (!folder.text[0]) {
        folder = file_path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "keygate-fuzz-XXXXXX");
        HOLDS(mkdtemp(folder.text) && atexit(remove_home) == 0);
    }
    return file_path_join(folder.text, name);
}

static struct listener listen_on_loopback(void)
{
    struct listener listener = { .endpoint.ip = ip_from_v4("\x7f\0\0\1") };
    HOLDS((listener.fd = socket_listen(&listener.endpoint)) >= 0);
    permit_endpoint(listener.endpoint);
    return listener;
}

static struct endpoint open_name_server(struct rig *rig)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    struct sockaddr *any = (struct sockaddr *)&address;
    struct endpoint endpoint;
    rig->name_server = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    HOLDS(rig->name_server >= 0 && bind(rig->name_server, any, sizeof address) == 0);
    HOLDS(getsockname(rig->name_server, any, &(socklen_t){ sizeof address }) == 0);
    HOLDS(endpoint_from_sockaddr(any, &endpoint));
    return endpoint;
}

static void make_home(struct rig *rig, struct home *home)
{
    struct endpoint name_server = open_name_server(rig);
    struct buffer *text = scratch();
    struct error error;
    rig->proxy = listen_on_loopback();
    for (size_t i = 0; i < SITES; i++)
        rig->sites[i] = listen_on_loopback();
    buffer_printf(text, POLICY, endpoint_format(&name_server).text,
                  endpoint_format(&rig->sites[SITE_TLS].endpoint).text,
                  endpoint_format(&rig->sites[SITE_PLAIN].endpoint).text,
                  endpoint_format(&rig->sites[SITE_TUNNEL].endpoint).text);

    struct file_path policy_file = rig_file("keygate.ini");
    SUCCEEDS(home_locate(folder.text, policy_file.text, home, &error), error);
    SUCCEEDS(file_replace(home->policy.text, buffer_slice(text), 0600, &error), error);
    SUCCEEDS(ca_create(home_file(home, HOME_CA_CERT).text, home_file(home, HOME_CA_KEY).text, &error), error);

    struct policy *policy = policy_of(buffer_string(text));
    struct store_place place;
    SUCCEEDS(store_place_find(&place, home, policy, &error) && store_create(&place, &error), error);
    store_place_free(&place);
    policy_free(policy);
}

/* The sandbox is known by its address, so that an input needs no login to get anywhere. */
static void populate(struct rig *rig)
{
    struct change change = { .actor = "fuzz" };
    struct sandbox_record wanted = {
        .name = "ann", .profile = "default", .ttl = 30 * DAY, .has_source = true
    };
    HOLDS(cidr_parse(SLICE(SANDBOX_ADDRESS), &wanted.source));
    SUCCEEDS(
        change_secrets_add(&rig->control, &change, &(struct new_key){ { "api", "" }, SLICE(KEY) }, 1, NEVER),
        change.error);
    SUCCEEDS(change_sandbox_create(&rig->control, &change, &wanted), change.error);
    HOLDS(rig->sandbox = state_sandbox(&rig->control.state, "ann"));
    snprintf(rig->placeholder, sizeof rig->placeholder, "kg_%s",
             identity_placeholder(&rig->sandbox->identity, "api").text);
}

/* In memory, where it can be emptied after each input. */
static void divert_log(struct rig *rig)
{
    struct digest key = store_audit_key(rig->control.store);
    if (rig->log > 0)
        close(rig->log);
    rig->log = memfd_create("audit", 0);
    HOLDS(rig->log >= 0 && fcntl(rig->log, F_SETFL, O_APPEND) == 0);
    audit_close(rig->control.audit);
    HOLDS(rig->control.audit = audit_open(NULL, rig->log, &key, &(struct checkpoint){ 0 }));
}

static size_t count_descriptors(void)
{
    struct pollfd all[DESCRIPTORS_COUNTED];
    size_t count = 0;
    for (int fd = 0; fd < DESCRIPTORS_COUNTED; fd++)
        all[fd] = (struct pollfd){ .fd = fd };
    while (poll(all, COUNT_OF(all), 0) < 0)
        continue; /* libFuzzer's alarm */
    for (size_t i = 0; i < COUNT_OF(all); i++)
        count += !(all[i].revents & POLLNVAL);
    return count;
}

static void open_control(struct rig *rig, const struct home *home, bool serving)
{
    struct state *state = &rig->control.state;
    struct error error;
    setenv("SSL_CERT_FILE", "/dev/null", 1); /* the system's roots are slow to read */
    SUCCEEDS(control_open(&rig->control, home, serving, &error), error);
    HOLDS(state->policy);
    SUCCEEDS(state->tls = tls_new(&state->policy->settings, home, &error), error);
    HOLDS(SSL_CTX_set1_groups_list(state->tls->client, KEY_EXCHANGE) == 1);
    populate(rig);
    divert_log(rig);
}

struct rig *rig_get(void)
{
    struct rig *rig = &the_rig;
    struct home home;
    if (!rig->worker) {
        signal(SIGPIPE, SIG_IGN);
        make_home(rig, &home);
        open_control(rig, &home, true);
        HOLDS(loop_init(&rig->loop) && (rig->worker = gateway_callbacks.start(&rig->loop, 1, &rig->control)));
    }
    rig->descriptors = count_descriptors();
    return rig;
}

struct rig *rig_renew(void)
{
    static struct home home;
    static struct buffer empty_store;
    struct rig *rig = &the_rig;
    struct error error;
    if (empty_store.len == 0) {
        make_home(rig, &home);
        SUCCEEDS(file_read(rig_file(HOME_STORE).text, &empty_store, &error), error);
    } else {
        control_close(&rig->control);
        SUCCEEDS(file_replace(rig_file(HOME_STORE).text, buffer_slice(&empty_store), 0600, &error) &&
                     file_remove(rig_file(HOME_AUDIT).text, &error),
                 error);
    }
    open_control(rig, &home, false);
    const struct state *state = &rig->control.state;
    SUCCEEDS(authority_publish(&home, &state->policy->settings, state->tls->ca, &error), error);
    return rig;
}

static void do_nothing(struct task *task)
{
    (void)task;
}

bool rig_turn(struct rig *rig)
{
    struct loop *loop = &rig->loop;
    if (rig->control.state.task_queues.queues[QUEUE_CONTROL_TASKS].count > 0) {
        control_attend(&rig->control);
        gateway_callbacks.wake(rig->worker);
    }
    size_t waiting = 0;
    for (size_t stage = 0; stage < STAGES; stage++)
        waiting += loop->tasks[stage].count;
    struct task hurry = { .run = do_nothing }; /* with work to do, a turn does not wait */
    loop_defer(loop, STAGE_WORK, &hurry);
    loop_turn(loop);
    return event_base_get_max_events(loop->base, EVENT_BASE_COUNT_ACTIVE, 1) > 0 || waiting > 0;
}

struct slice rig_take_log(struct rig *rig)
{
    struct buffer *lines = scratch();
    struct error error;
    HOLDS(lseek(rig->log, 0, SEEK_SET) == 0);
    SUCCEEDS(file_read_from(rig->log, "the log", lines, &error), error);
    HOLDS(ftruncate(rig->log, 0) == 0);
    /* Or the refusals of earlier inputs would leave those of later ones with no lines to check. */
    rig->sandbox->log_share.spent = rig->control.state.log_space.anonymous.spent = 0;
    return buffer_slice(lines);
}

void rig_check_idle(struct rig *rig)
{
    const struct sandbox *sandbox = rig->sandbox;
    struct census census = { 0 };
    gateway_callbacks.count(rig->worker, &census);
    HOLDS(census.connections == 0);
    HOLDS(census.streams == 0);
    HOLDS(sandbox->load.connections == 0 && sandbox->load.streams == 0);
    HOLDS(sandbox->load.origin_slots == 0 && sandbox->load.dns_queries == 0 && sandbox->load.held_bytes == 0);
    HOLDS(count_descriptors() == rig->descriptors);
    HOLDS(recv(rig->name_server, &(char){ 0 }, 1, 0) < 0);
}
