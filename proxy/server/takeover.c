#include "takeover.h"
#include "protocol.h"

#include "keygate/admin/web.h"
#include "keygate/control/notify.h"
#include "keygate/net/parent.h"
#include "keygate/os/listeners.h"
#include "keygate/server/confine.h"
#include "keygate/server/restart.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define GIVEN_UP "the restart was given up"

int takeover_find_launcher(void)
{
    bool is_successor = getenv(TAKEOVER_VARIABLE) != NULL;
    unsetenv(TAKEOVER_VARIABLE);
    for (int fd = FD_LAUNCHER; is_successor && fd < FD_COUNT; fd++)
        is_successor = fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
    return is_successor ? FD_LAUNCHER : -1;
}

static bool take_listeners(int launcher, struct message *terms, struct error *error)
{
    while ((*terms = message_receive(launcher, -1)).kind == MESSAGE_LISTENER) {
        if (terms->passed < 0 || !listeners_inherit(slice_of(terms->text.text), terms->passed))
            return FAIL(error, "cannot take over the socket '%s'", terms->text.text);
    }
    return terms->kind == MESSAGE_TERMS || FAIL(error, GIVEN_UP);
}

static bool try_files(const struct home *home, const struct policy *policy, struct error *error)
{
    const struct settings *settings = &policy->settings;
    struct secret *login = NULL;
    struct geo *geo = NULL;
    struct tls *tls = tls_new(settings, home, error);
    bool ok = tls && parent_load_login(&settings->parent, &login, error) && geo_open(policy, &geo, error) &&
              notify_check(home, &settings->notify, error);
    geo_close(geo);
    secret_free(login);
    tls_free(tls);
    return ok;
}

/* A server does start with a log that it cannot write, but only to refuse every request. */
static bool try_log(const char *path, struct error *error)
{
    return strcmp(path, "stdout") == 0 || access(path, W_OK) == 0 ||
           (errno == ENOENT && access(file_path_folder(path).text, W_OK) == 0) ||
           FAIL_ERRNO(error, "cannot write %s", path);
}

static bool try_store(const struct home *home, const struct policy *policy, struct error *error)
{
    struct store_place place;
    bool ok = store_place_find(&place, home, policy, error) && store_try_opening(&place, error);
    store_place_free(&place);
    return ok;
}

static bool reserve_ports(const struct settings *settings, struct error *error)
{
    for (size_t i = 0; i < settings->listen.count; i++) {
        if (!workers_reserve(&settings->listen.items[i], error))
            return false;
    }
    return web_reserve(&settings->admin, error);
}

static bool wait_for_go(int launcher, enum message_kind kind, struct error *error)
{
    return (message_send(launcher, kind, "", -1) && message_receive(launcher, -1).kind == MESSAGE_GO) ||
           FAIL(error, GIVEN_UP);
}

static bool wait_for_turn(int launcher, const struct home *home, const struct policy *policy,
                          struct error *error)
{
    if (!server_check_confinement(home, policy, error) || !try_files(home, policy, error) ||
        !try_store(home, policy, error) || !reserve_ports(&policy->settings, error) ||
        !wait_for_go(launcher, MESSAGE_WAITING, error))
        return false;
    roster_self()->reloads = roster_shared()->reloads; /* the policy is read again */
    return roster_end_others() || FAIL(error, "the old server has not ended");
}

bool takeover_prepare(int launcher, const struct home *home, diagnostics_printer *print_diagnostics,
                      enum server_end *end, struct error *error)
{
    struct message theirs;
    struct diagnostics diagnostics = { 0 };
    *end = SERVER_FAILED;
    if (launcher < 0 || !take_listeners(launcher, &theirs, error))
        return launcher < 0;
    struct policy *policy = policy_load(home->policy.text, &diagnostics);
    bool ok = policy != NULL;
    if (ok) {
        struct file_path log = control_log_path(home, policy, &(struct file_path){ "" });
        struct terms own = terms_of_overlap(policy->settings.store.url, log.text);
        bool can_overlap = roster_is_inherited() && strcmp(own.text, theirs.text.text) == 0;
        ok = can_overlap || (try_log(log.text, error) && wait_for_turn(launcher, home, policy, error));
    } else {
        print_diagnostics(&diagnostics);
        *end = SERVER_BAD_POLICY;
    }
    policy_free(policy);
    diagnostics_free(&diagnostics);
    return ok;
}

bool takeover_finish(int *launcher, struct error *error)
{
    if (*launcher >= 0 && !wait_for_go(*launcher, MESSAGE_READY, error))
        return false;
    listeners_settle();
    roster_self()->stage = PROCESS_IN_CHARGE;
    if (*launcher >= 0) {
        IGNORE_RESULT(message_send(*launcher, MESSAGE_DONE, "", -1));
        close(*launcher);
    }
    *launcher = -1;
    return true;
}

void takeover_fail(int launcher, enum server_end end, const struct error *error)
{
    if (launcher >= 0)
        IGNORE_RESULT(message_send(launcher, MESSAGE_ERROR,
                                   end == SERVER_BAD_POLICY ? RESTART_BAD_POLICY : error->text, -1));
}
