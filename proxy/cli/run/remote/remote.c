/* Beginning and ending a remote run. */
#include "internal.h"

#include "cli/print.h"
#include "cli/run/tallies.h"

#include "keygate/base/encoding.h"
#include "keygate/os/notice.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define HOME_LAPTOP_ID "laptop.id"
#define CALL_PATIENCE (5 * SECOND)
#define ENDING_PATIENCE (3 * SECOND)
#define COLLECTING_PATIENCE (5 * SECOND)

enum {
    ANSWER_MAX = 1024 * 1024,
    NAME_HEAD_MAX = 28,
    NAME_DIGEST_BYTES = 4,
    SERVER_DIGEST_BYTES = 8,
    CALLS_EACH_TALLY = 12,
    CALLS_TO_END = 3 /* so that one silent node does not leave the sandbox running */
};

struct file_path remote_run_homes(const struct remote *remote)
{
    struct file_path folder = { "@" };
    struct digest digest = hmac(&(struct digest){ { 0 } }, "server", slice_of(remote->url));
    hex_encode(slice_head(digest_slice(&digest), SERVER_DIGEST_BYTES), folder.text + 1);
    return folder;
}

/* Of two runs that make the file at once, one links its own first, and both read that. */
static bool read_laptop_id(const struct home *home, struct buffer *id, struct error *error)
{
    struct file_path path = home_file(home, HOME_LAPTOP_ID), temporary;
    char chance[DIGEST_SIZE / 2], text[DIGEST_SIZE];
    if (file_exists(path.text))
        return file_read(path.text, id, error);
    if (getrandom(chance, sizeof chance, 0) != sizeof chance)
        return FAIL(error, "there is no randomness");
    hex_encode((struct slice){ chance, sizeof chance }, text);
    int fd = file_open_temporary(path.text, &temporary, error);
    if (fd < 0)
        return false;
    bool ok = (file_write_all(fd, (struct slice){ text, sizeof text }) &&
               (link(temporary.text, path.text) == 0 || file_exists(path.text))) ||
              FAIL_ERRNO(error, "cannot write %s", path.text);
    close(fd);
    unlink(temporary.text);
    return ok && file_read(path.text, id, error);
}

/* A kept home is on one laptop, so its sandbox's name must be that laptop's own. */
static bool qualify_name(const struct home *home, json_t *input, struct error *error)
{
    struct slice name = slice_at(input, "name"), rest = name;
    struct buffer id = { 0 };
    char hex[2 * NAME_DIGEST_BYTES + 1] = "";
    if (name_is_made_up(name))
        return true;
    bool ok = read_laptop_id(home, &id, error);
    struct digest digest = hmac(&(struct digest){ { 0 } }, name.ptr, buffer_slice(&id));
    hex_encode(slice_head(digest_slice(&digest), NAME_DIGEST_BYTES), hex);
    struct slice head = slice_head(slice_next(&rest, '.'), NAME_HEAD_MAX);
    json_object_set_new(input, "name", json_sprintf("%.*s-%s", SLICE_ARG(head), hex));
    buffer_free(&id);
    return ok;
}

static bool prepare(struct remote_run *run, struct remote *user, struct error *error)
{
    if (user->origin.tls && !(run->tls = tls_new_client(user->roots, error)))
        return false;
    user->limits = (struct remote_limits){ .tls = run->tls, .answer_max = ANSWER_MAX };
    run->server = (struct remote){ .origin = user->origin, .limits = user->limits };
    run->server.limits.patience = CALL_PATIENCE;
    memcpy(run->server.url, user->url, sizeof user->url);
    return remote_find_addresses(user, &run->addresses, error);
}

static bool take_login(struct remote_run *run, const json_t *answer, struct error *error)
{
    struct slice login = slice_at(answer, "login");
    return (name_is_valid(login) && slice_to_string(login, run->login.text, sizeof run->login.text)) ||
           FAIL(error, "%s gave the run no login", run->server.url);
}

enum status remote_run_begin(const struct home *home, json_t *input, struct remote_run **made,
                             json_t **sandbox)
{
    struct remote *user = (struct remote *)home->remote;
    struct remote_run *run = *made = malloc(sizeof *run);
    struct admin_reply reply = { 0 };
    struct error error = { "out of memory" };
    if (run)
        *run = (struct remote_run){ .user = user,
                                    .background = json_incref(json_object_get(input, "background")),
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .renewer_wakeup = -1 };
    json_object_del(input, "background");
    json_object_del(input, "jailed");
    millis asked_at = clock_since_boot();
    bool ok = run && qualify_name(home, input, &error) && prepare(run, user, &error) &&
              remote_send(user, &(struct admin_call){ "POST", "/v1/runs", input, NULL }, &reply, &error) &&
              (reply.status == 200 || FAIL(&error, "%s", text_at(reply.body, "error"))) &&
              take_login(run, reply.body, &error) && (*sandbox = answer_take_sandbox(reply.body, &error));
    if (ok) {
        user->limits.patience = CALL_PATIENCE;
        run->newest_waiting = number_at(reply.body, "newest_waiting");
        renewer_note_renewal(run, reply.body, asked_at);
    }
    if (ok && flag_at(reply.body, "has_local_settings"))
        notice(
            "the profile's ro, rw, forward, publish and folder do not apply, since a server elsewhere cannot show a path or open a port here; use the flags");
    json_decref(input);
    json_decref(reply.body);
    if (ok)
        return STATUS_DONE;
    enum status status = failure(&error);
    return reply.status == 400 ? STATUS_USAGE : status;
}

bool remote_run_publish_ca(struct remote_run *run, const char *folder, struct error *error)
{
    run->ca_folder = file_path_join("", folder);
    return ca_publish_foreign(slice_of_json(run->ca), folder, error);
}

static bool check_ports(const struct remote_run *run, struct error *error)
{
    uint16_t port = run->server.origin.port;
    return !remote_is_loopback(&run->server) || !ports_have(&run->ports.forward, port) ||
           FAIL(error, "port %u is keygate's own, so it cannot be forwarded", port);
}

bool remote_run_start(struct remote_run *run, int listener, const struct run_ports *ports,
                      struct error *error)
{
    run->listener = listener;
    run->ports = *ports;
    return check_ports(run, error) && renewer_start(run, error) && acceptor_start(run, error);
}

bool remote_run_has_news(struct remote_run *run)
{
    return atomic_exchange(&run->has_news, false);
}

bool remote_run_call(const struct remote_run *run, struct remote *remote, const char *path,
                     struct admin_reply *reply, struct error *error)
{
    json_t *input = json_pack("{ss}", "login", run->login.text);
    *reply = (struct admin_reply){ 0 };
    bool ok = remote_send(remote, &(struct admin_call){ "POST", path, input, NULL }, reply, error);
    json_decref(input);
    if (!ok || reply->status >= 500) /* a node that is frozen or cut off still accepts connections */
        remote->limits.first_address++;
    return ok;
}

static void remove_id(struct tally_ids *ids, const char *id)
{
    for (size_t i = 0; i < ids->count; i++) {
        if (strcmp(ids->items[i], id) == 0)
            memmove(ids->items[i], ids->items[--ids->count], sizeof ids->items[i]);
    }
}

/* A balancer chooses the node, so the call is repeated until each one that served the run has answered. */
static json_t *collect(struct remote_run *run)
{
    json_t *sum = NULL;
    millis deadline = clock_steady() + COLLECTING_PATIENCE;
    size_t most = CALLS_EACH_TALLY * (run->tallies.count + 1);
    run->server.limits.patience = ENDING_PATIENCE;
    for (size_t calls = 0; calls < most && (clock_steady() < deadline || (!sum && calls < CALLS_TO_END));
         calls++) {
        struct admin_reply reply;
        struct error ignored;
        if (remote_run_call(run, &run->server, RUN_LINK_PREFIX "end", &reply, &ignored) &&
            reply.status == 200) {
            sum = sum ? sum : json_object();
            tallies_add(sum, reply.body);
            remove_id(&run->tallies, text_at(reply.body, "tally"));
        }
        json_decref(reply.body);
        if (reply.status == 410 || (sum && run->tallies.count == 0))
            break;
    }
    json_object_set_new(sum, "lacks_nodes",
                        json_boolean(run->tallies.count > 0 || run->tallies.is_incomplete));
    return sum;
}

json_t *remote_run_finish(struct remote_run *run)
{
    run->is_stopping = true;
    acceptor_stop(run);
    renewer_stop(run);
    run->has_ended = true;
    if (run->denial.text[0])
        notice("warning: the sandbox's lease was not renewed: %s", run->denial.text);
    return run->login.text[0] ? collect(run) : NULL;
}

void remote_run_free(struct remote_run *run)
{
    if (!run)
        return;
    if (!run->has_ended)
        json_decref(remote_run_finish(run));
    run->user->limits.tls = NULL;
    tls_free(run->tls);
    json_decref(run->background);
    json_decref(run->ca);
    explicit_bzero(run, sizeof *run);
    free(run);
}
