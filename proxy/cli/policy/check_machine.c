#include "check_machine.h"

#include "keygate/control/notify.h"
#include "keygate/net/parent.h"
#include "keygate/net/socket.h"
#include "keygate/server/confine.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct checker {
    const struct settings *settings;
    const struct home *home;
    bool is_server;
    struct diagnostics *diagnostics;
    struct location location; /* of [proxy] */
    json_t *unchecked;
};

static void report(const struct checker *checker, const struct error *error)
{
    diagnostics_error(checker->diagnostics, checker->location, "%s", error->text);
}

static void pass_over(const struct checker *checker, const char *setting)
{
    json_array_append_new(checker->unchecked, json_string(setting));
}

/* Whether a secret file is there to be checked. On the server, one that is not is an error. */
static bool has_secret_file(const struct checker *checker, const char *setting, const char *path)
{
    struct error error;
    if (access(path, R_OK) == 0)
        return true;
    error_format_errno(&error, "cannot read %s %s", setting, path);
    if (checker->is_server)
        diagnostics_error(checker->diagnostics, checker->location,
                          "%s; if this is not the server, add --no-secrets", error.text);
    else
        pass_over(checker, setting);
    return false;
}

/* The server's environment may be another than this command's, so an unset variable is never an error. */
static bool has_secret(const struct checker *checker, const char *setting, enum source source,
                       const char *written)
{
    if (source == SOURCE_FILE)
        return has_secret_file(checker, setting, written);
    if (source != SOURCE_VARIABLE || getenv(written))
        return true;
    if (checker->is_server)
        diagnostics_warn(checker->diagnostics, checker->location,
                         "%s names %s, which is not set here; the server does not start without it", setting,
                         written);
    else
        pass_over(checker, setting);
    return false;
}

/* A certificate is no secret, unless its key is in the same file. But its folder may be the server's alone.
 */
static bool has_certificate(const struct checker *checker, const char *setting, const char *cert,
                            const char *key)
{
    struct error error;
    if (access(cert, R_OK) == 0)
        return true;
    error_format_errno(&error, "cannot read %s %s", setting, cert);
    if (checker->is_server || (strcmp(cert, key) != 0 && file_is_folder(file_path_folder(cert).text)))
        report(checker, &error);
    else
        pass_over(checker, setting);
    return false;
}

static void check_pair(const struct checker *checker, enum certificate which, const char *cert,
                       const char *key)
{
    static const struct {
        const char *stem, *cert, *key;
    } names[CERTIFICATES] = {
        [CERTIFICATE_CA] = { "ca", "ca_cert", "ca_key" },
        [CERTIFICATE_LISTEN] = { "listen", "listen_cert", "listen_key" },
        [CERTIFICATE_ADMIN] = { "admin", "admin_cert", "admin_key" },
    };
    if (!cert)
        return;
    bool has_cert = has_certificate(checker, names[which].cert, cert, key);
    const char *key_at_hand = has_secret_file(checker, names[which].key, key) ? key : NULL;
    if (!has_cert)
        return;
    struct lifetime lifetime;
    struct error error;
    bool ok = which == CERTIFICATE_CA
                  ? ca_check(cert, key_at_hand, &lifetime, &error)
                  : tls_check_pair(names[which].stem, cert, key_at_hand, &lifetime, &error);
    if (!ok)
        report(checker, &error);
    else if (certificate_needs_renewal(which, lifetime, checker->settings, clock_wall(), &error))
        diagnostics_warn(checker->diagnostics, checker->location, "%s", error.text);
}

/* A node of a fleet gets its CA from the store, and a CA whose successor waits is replaced without a reload.
 */
static void check_own_ca(const struct checker *checker)
{
    const struct home *home = checker->home;
    struct file_path cert = home_file(home, HOME_CA_CERT);
    if (file_exists(home_file(home, HOME_NEXT_CA).text) ||
        (checker->settings->store.url && !file_exists(cert.text)))
        return;
    check_pair(checker, CERTIFICATE_CA, cert.text, home_file(home, HOME_CA_KEY).text);
}

static void check_certificates(const struct checker *checker)
{
    const struct settings *settings = checker->settings;
    struct error error;
    if (!tls_check_roots(settings->upstream_ca, &error))
        report(checker, &error);
    if (checker->is_server && !settings->ca_cert)
        check_own_ca(checker);
    check_pair(checker, CERTIFICATE_CA, settings->ca_cert, settings->ca_key);
    check_pair(checker, CERTIFICATE_LISTEN, settings->listen_cert, settings->listen_key);
    check_pair(checker, CERTIFICATE_ADMIN, settings->admin.cert, settings->admin.key);
}

static void check_parent_login(const struct checker *checker)
{
    const struct parent *parent = &checker->settings->parent;
    struct secret *login = NULL;
    struct error error;
    if (parent->login && has_secret(checker, "parent_login", parent->login_source, parent->login) &&
        !parent_load_login(parent, &login, &error))
        report(checker, &error);
    secret_free(login);
}

static void check_notify(const struct checker *checker)
{
    const struct webhook *webhook = &checker->settings->notify;
    struct error error;
    if (!webhook->url)
        return;
    if (has_secret(checker, "notify", webhook->source, webhook->url) && !notify_check_url(webhook, &error))
        report(checker, &error);
    /* The server makes a key of its own if it has none. */
    bool has_key = webhook->key
                       ? has_secret_file(checker, "notify_key", webhook->key)
                       : checker->is_server && file_exists(home_file(checker->home, HOME_NOTIFY_KEY).text);
    if (has_key && !notify_check_key(checker->home, webhook, &error))
        report(checker, &error);
}

static void check_store(const struct checker *checker)
{
    const struct store_settings *store = &checker->settings->store;
    const struct sourcing *sourcing = &store->master_key;
    if (store->url)
        pass_over(checker, "store");
    if (sourcing->from == FROM_COMMAND)
        pass_over(checker, "master_key");
    if (sourcing->from == FROM_COMMAND || (sourcing->from != FROM_FILE && !checker->is_server))
        return;
    struct file_path path =
        home_file(checker->home, sourcing->from == FROM_FILE ? sourcing->words.items[0] : HOME_MASTER_KEY);
    struct digest key;
    struct error error;
    if (has_secret_file(checker, "master_key", path.text) && !master_key_read_file(path.text, &key, &error))
        report(checker, &error);
    explicit_bzero(&key, sizeof key);
}

static bool share_a_port(const struct endpoint *one, const struct endpoint *other)
{
    if (one->port == 0 || one->port != other->port || ip_is_v4(&one->ip) != ip_is_v4(&other->ip))
        return false;
    return endpoint_equal(one, other) || ip_is_unspecified(&one->ip) || ip_is_unspecified(&other->ip);
}

/* `earlier` are those that the server opens before it. The port is not tried, since the server may have it.
 */
static void check_listener(const struct checker *checker, const struct endpoint *endpoint,
                           struct endpoints earlier)
{
    for (size_t i = 0; i < earlier.count; i++) {
        if (share_a_port(endpoint, &earlier.items[i]))
            diagnostics_error(checker->diagnostics, checker->location, "cannot listen on both %s and %s",
                              endpoint_format(&earlier.items[i]).text, endpoint_format(endpoint).text);
    }
    if (checker->is_server && !socket_may_bind(&endpoint->ip))
        diagnostics_error(checker->diagnostics, checker->location,
                          "cannot listen on %s, which is no address of this machine",
                          endpoint_format(endpoint).text);
}

static void check_listeners(const struct checker *checker)
{
    struct endpoints listen = checker->settings->listen, admin = checker->settings->admin.listen;
    for (size_t i = 0; i < listen.count; i++)
        check_listener(checker, &listen.items[i], (struct endpoints){ listen.items, i });
    for (size_t i = 0; i < admin.count; i++)
        check_listener(checker, &admin.items[i], listen);
}

/* The server starts without its log, and then refuses every request. */
static void check_log(const struct checker *checker)
{
    const char *path = checker->settings->audit;
    if (!path || strcmp(path, "stdout") == 0)
        return;
    struct error error;
    if (file_is_folder(path))
        error_format(&error, "the audit log %s is a folder", path);
    else if (access(path, W_OK) != 0 && (errno != ENOENT || access(file_path_folder(path).text, W_OK) != 0))
        error_format_errno(&error, "cannot write the audit log %s", path);
    else
        return;
    diagnostics_warn(checker->diagnostics, checker->location, "%s; every request would be refused",
                     error.text);
}

void check_machine(const struct policy *policy, const struct home *home, bool is_server,
                   struct diagnostics *diagnostics, json_t *unchecked)
{
    const struct checker checker = {
        &policy->settings, home, is_server, diagnostics, { home->policy.text, policy->settings.line },
        unchecked
    };
    struct geo *geo = NULL;
    struct error error;
    check_certificates(&checker);
    check_parent_login(&checker);
    check_notify(&checker);
    check_store(&checker);
    check_listeners(&checker);
    if (!geo_open(policy, &geo, &error))
        report(&checker, &error);
    geo_close(geo);
    if (!is_server)
        return;
    check_log(&checker);
    if (!server_check_confinement(home, policy, &error))
        report(&checker, &error);
}
