/* [proxy] */
#include "loader.h"

#include "keygate/base/encoding.h"
#include "keygate/http/packed_request.h"

enum { WORKERS_MAX = 1024, LISTENERS_MAX = 32, INSPECT_MAX = 1024 * 1024 * 1024 };

/* By default, a sandbox's share of the memory has room for all the bodies that it may hold. */
enum { INSPECT_DEFAULT = 32 * 1024 * 1024, MEMORY_EACH_INSPECT = 64, MEMORY_MIN = 16 * 1024 * 1024 };

static void read_listen(struct loader *loader, struct slice value, void *field)
{
    struct endpoints *listen = field;
    struct endpoint endpoint = { .port = 0 };
    struct ip alone;
    if (ip_parse(value, &alone) || slice_ends_with(value, SLICE("]")) || !endpoint_parse(value, &endpoint))
        LOADER_ERROR(loader, "'%.*s' is not an IP address and port, such as 127.0.0.1:8080 or [::1]:8080",
                     SLICE_ARG(value));
    else if (listen->count == LISTENERS_MAX)
        LOADER_ERROR(loader, "there can be at most %d addresses to listen on", LISTENERS_MAX);
    else
        ARENA_PUSH(loader->arena, listen, endpoint);
}

static void read_admin_url(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = slice_head(value, value.len - slice_ends_with(value, SLICE("/")));
    bool tls;
    if (!scheme_take(&rest, &tls) || !origin_parse(rest, tls, field))
        LOADER_ERROR(loader, "'%.*s' is not a URL without a path, such as https://keygate.example.com",
                     SLICE_ARG(value));
}

static void read_dns(struct loader *loader, struct slice value, void *field)
{
    read_address(loader, value, 53, field);
}

static void read_workers(struct loader *loader, struct slice value, void *field)
{
    read_count(loader, value, field);
    if (*(unsigned *)field > WORKERS_MAX)
        LOADER_ERROR(loader, "there can be at most %d workers", WORKERS_MAX);
}

static void read_audit(struct loader *loader, struct slice value, void *field)
{
    if (slice_equal_nocase(value, SLICE("stdout")))
        *(const char **)field = "stdout";
    else
        read_path(loader, value, field);
}

static void read_max_inspect(struct loader *loader, struct slice value, void *field)
{
    uint64_t *size = field;
    if (!size_parse(value, size) || *size == 0 || *size > INSPECT_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a size of up to 1g, such as 512k or 10m", SLICE_ARG(value));
}

static void read_max_memory(struct loader *loader, struct slice value, void *field)
{
    uint64_t *size = field;
    if (!size_parse(value, size) || *size < MEMORY_MIN)
        LOADER_ERROR(loader, "'%.*s' is not a size of 16m or more, such as 512m or 4g", SLICE_ARG(value));
}

static void set_login(struct loader *loader, struct parent *parent, struct slice text)
{
    if (parent->login)
        LOADER_ERROR(loader, "the parent's login is given both in 'parent' and in 'parent_login'");
    (parent->login_source == SOURCE_FILE ? read_path : read_text)(loader, text, &parent->login);
}

/* No message quotes the value, which may hold a password. */
static void read_parent(struct loader *loader, struct slice value, void *field)
{
    struct parent *parent = field;
    slice_skip_nocase(&value, SLICE("http://"));
    if (slice_ends_with(value, SLICE("/")))
        value.len--;
    const char *at = value.len > 0 ? memrchr(value.ptr, '@', value.len) : NULL;
    struct slice login = slice_head(value, at ? (size_t)(at - value.ptr) : 0);
    if (slice_has(login, '/') ||
        !origin_parse(slice_from(value, at ? login.len + 1 : 0), false, &parent->origin)) {
        LOADER_ERROR(loader,
                     "'parent' takes http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT with any / escaped");
    } else if (at) {
        struct buffer decoded = { .sensitive = true };
        percent_decode(login, &decoded);
        set_login(loader, parent, buffer_slice(&decoded));
        buffer_free(&decoded);
        diagnostics_warn(loader->diagnostics, loader->at,
                         "this puts a password in the policy; 'parent_login' keeps it out");
    }
}

static void read_parent_login(struct loader *loader, struct slice value, void *field)
{
    struct parent *parent = field;
    bool is_file = slice_skip_nocase(&value, SLICE("file:"));
    if ((!is_file && !slice_skip_nocase(&value, SLICE("env:"))) || value.len == 0) {
        LOADER_ERROR(loader, "'parent_login' takes file:PATH or env:NAME, which holds USER:PASSWORD");
        return;
    }
    parent->login_source = is_file ? SOURCE_FILE : SOURCE_VARIABLE;
    set_login(loader, parent, value);
}

/* No message quotes the value. */
static void read_notify(struct loader *loader, struct slice value, void *field)
{
    struct webhook *webhook = field;
    webhook->source = slice_skip_nocase(&value, SLICE("file:"))  ? SOURCE_FILE
                      : slice_skip_nocase(&value, SLICE("env:")) ? SOURCE_VARIABLE
                                                                 : SOURCE_WRITTEN;
    if (webhook->source == SOURCE_WRITTEN ? !packed_request_can_address(value) : value.len == 0)
        LOADER_ERROR(
            loader,
            "'notify' takes an https:// or http:// URL with no login, or file:PATH or env:NAME, which holds one");
    else
        (webhook->source == SOURCE_FILE ? read_path : read_text)(loader, value, &webhook->url);
}

/* Gives whether the URL holds a password. No message quotes it. */
static bool read_store_url(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    if (!slice_skip(&rest, SLICE("postgresql://")) && !slice_skip(&rest, SLICE("postgres://")))
        LOADER_ERROR(
            loader,
            "'store' takes a postgresql:// URL, or file:PATH that holds one; leave it out for the home's own file");
    struct slice authority = slice_head(rest, slice_find(rest, SLICE("/")));
    /* libpq would take part of such a password for the host or the port, and name it in an error. */
    struct slice after_login =
        slice_has(authority, '@') ? slice_from(rest, slice_find(rest, SLICE("@")) + 1) : rest;
    if (slice_has(slice_next(&after_login, '?'), '@'))
        LOADER_ERROR(loader, "in the login of 'store', write @ as %%40 and / as %%2F");
    read_text(loader, value, field);
    return (slice_has(authority, '@') && slice_has(slice_next(&authority, '@'), ':')) ||
           slice_find(rest, SLICE("password=")) < rest.len;
}

static void read_store(struct loader *loader, struct slice value, void *field)
{
    struct buffer text = { .sensitive = true };
    if (slice_skip(&value, SLICE("file:"))) {
        if (loader_read_named_file(loader, value, &text))
            read_store_url(loader, slice_trim(slice_first_line(buffer_slice(&text))), field);
    } else if (read_store_url(loader, value, field)) {
        diagnostics_warn(loader->diagnostics, loader->at,
                         "this puts a password in the policy; ?passfile=PATH keeps it out");
    }
    buffer_free(&text);
}

static void read_master_key(struct loader *loader, struct slice value, void *field)
{
    struct store_settings *store = field;
    if (slice_starts_with(value, SLICE("file:")) || slice_starts_with(value, SLICE("command:")))
        read_source(loader, value, &store->master_key);
    else
        LOADER_ERROR(loader, "'master_key' takes file:PATH or command:PROGRAM ARGUMENTS");
    read_text(loader, value, &store->master_key_line);
}

/* The rules have not been read yet. */
static void read_enforced(struct loader *loader, struct slice value, void *field)
{
    (void)field;
    struct ini_entry item = { .value = slice_of(arena_string(loader->arena, value)),
                              .line = loader->at.line };
    ARENA_PUSH(loader->arena, &policy_loader(loader)->enforce, item);
}

static void *begin_proxy(struct loader *loader, const char *name)
{
    (void)name;
    loader_policy(loader)->settings = (struct settings){
        .line = loader->at.line,
        .header_timeout = 30 * SECOND,
        .connect_timeout = 10 * SECOND,
        .idle_timeout = 15 * MINUTE,
        .shutdown_timeout = 30 * SECOND,
        .restart_timeout = HOUR,
        .ask_timeout = 5 * MINUTE,
        .queue_ttl = 7 * DAY,
        .run_lease = 90 * SECOND,
        .store = { .master_key.timeout = 30 * SECOND, .lease = 5 * SECOND, .retention = 30 * DAY },
        .max_inspect = INSPECT_DEFAULT,
        .is_confined = true,
    };
    return &loader_policy(loader)->settings;
}

static void check_admin(struct loader *loader, const struct admin_settings *admin)
{
    if (!admin->cert != !admin->key)
        LOADER_ERROR(loader, "'admin_cert' and 'admin_key' go together");
    if (admin->listen.count == 0 && (admin->cert || admin->url.port != 0))
        LOADER_ERROR(loader, "'admin_cert' and 'admin_url' need a valid 'admin_listen'");
    if (admin->listen.count > 0 && !admin->cert && !ip_is_loopback(&admin->listen.items[0].ip))
        LOADER_ERROR(loader, "'admin_listen' is not a loopback address, so it needs TLS: set 'admin_cert' "
                             "and 'admin_key'");
}

static void end_proxy(struct loader *loader, void *object)
{
    const struct settings *settings = object;
    check_admin(loader, &settings->admin);
    if (settings->store.lease < SECOND || settings->store.lease > 30 * SECOND)
        LOADER_ERROR(loader, "'lease' is from 1s to 30s");
    if (!settings->listen_cert != !settings->listen_key)
        LOADER_ERROR(loader, "'listen_cert' and 'listen_key' go together");
    if (!settings->ca_cert != !settings->ca_key)
        LOADER_ERROR(loader, "'ca_cert' and 'ca_key' go together");
    if (settings->parent.origin.port == 0 && (settings->parent.login || settings->parent.resolves))
        LOADER_ERROR(loader, "'parent_login' and 'parent_resolves' need a valid 'parent'");
}

void settings_complete(struct loader *loader, struct settings *settings)
{
    if (settings->listen.count == 0)
        ARENA_PUSH(loader->arena, &settings->listen, ((struct endpoint){ ip_from_v4("\x7f\0\0\1"), 8080 }));
    if (settings->max_memory == 0)
        settings->max_memory =
            MEMORY_EACH_INSPECT *
            (settings->max_inspect > INSPECT_DEFAULT ? settings->max_inspect : INSPECT_DEFAULT);
}

#define AT(member) offsetof(struct settings, member)

static const struct key proxy_keys[] = {
    { "listen", KEY_LIST, read_listen, AT(listen), "`127.0.0.1:8080`",
      "Up to 32 addresses, as `IP:PORT`, each of which serves both HTTP and SOCKS5. Port 0 picks a free "
      "port. A change needs a restart." },
    { "listen_cert", KEY_SINGLE, read_path, AT(listen_cert), NULL,
      "A PEM chain, leaf first. With it, the listeners take only TLS. A jail's own port stays plain." },
    { "listen_key", KEY_SINGLE, read_path, AT(listen_key), NULL, "The unencrypted key of `listen_cert`." },
    { "store", KEY_SINGLE, read_store, AT(store.url), "`store.db` in the state folder",
      "A `postgresql://` URL that many nodes share, or `file:PATH` that holds one. Keep the password out of the policy with that, or with `?passfile=PATH`. A "
      "change needs a restart." },
    { "master_key", KEY_SINGLE, read_master_key, AT(store), "`master.key` in the state folder",
      "Where the key to the store comes from: `file:PATH`, or `command:PROGRAM ARGUMENTS`, which may take "
      "30 seconds. It is read whenever the store is opened." },
    { "lease", KEY_SINGLE, read_duration, AT(store.lease), "`5s`",
      "How long a node may serve without hearing from PostgreSQL, from `1s` to `30s`. A change needs a "
      "restart." },
    { "retention", KEY_SINGLE, read_duration, AT(store.retention), "`30d`",
      "How long expired sandboxes, settled requests and recordings are kept." },
    { "workers", KEY_SINGLE, read_workers, AT(workers), "one for each core",
      "How many threads serve traffic, up to 1024. A change needs a restart." },
    { "upstream_ca", KEY_LIST, read_paths, AT(upstream_ca), NULL,
      "PEM files to trust for origins, beside the system's roots. Origins are always verified." },
    { "ca_cert", KEY_SINGLE, read_path, AT(ca_cert), "the CA that `init` made",
      "The chain of a CA of your own, with the signer first and the root last." },
    { "ca_key", KEY_SINGLE, read_path, AT(ca_key), NULL, "The unencrypted key of `ca_cert`." },
    { "dns", KEY_LIST, read_dns, AT(dns), "the system's", "Name servers, as `IP` or `IP:PORT`." },
    { "parent", KEY_SINGLE, read_parent, AT(parent), NULL,
      "The URL of a corporate proxy. Every connection then goes through it by CONNECT, even for `http://`." },
    { "parent_login", KEY_SINGLE, read_parent_login, AT(parent), NULL,
      "`file:PATH` or `env:NAME`, which holds `USER:PASSWORD` for the parent." },
    { "parent_resolves", KEY_SINGLE, read_flag, AT(parent.resolves), "`no`",
      "`yes` gives the parent the host's name, unless that is pinned. keygate then never learns the "
      "address, so `network`, `country`, `asn` and addresses in `deny` rules are errors." },
    { "geo", KEY_LIST, read_paths, AT(geo), NULL,
      "Databases in MaxMind's format, for `country` and `asn`. keygate ships none, and copies these into "
      "memory." },
    { "prices", KEY_SINGLE, read_price_file, AT(prices), NULL,
      "A file of models' prices in LiteLLM's format, for `cost` and for budgets in money. keygate ships none, and reads it again at a reload." },
    { "admin_listen", KEY_SINGLE, read_listen, AT(admin.listen), NULL,
      "`IP:PORT` for the admin API, the console, probes and metrics. Any address but loopback needs "
      "`admin_cert`. A change needs a restart." },
    { "admin_cert", KEY_SINGLE, read_path, AT(admin.cert), NULL,
      "A PEM chain for the admin port, leaf first. Adding or removing it needs a restart." },
    { "admin_key", KEY_SINGLE, read_path, AT(admin.key), NULL, "The unencrypted key of `admin_cert`." },
    { "admin_url", KEY_SINGLE, read_admin_url, AT(admin.url), NULL,
      "The address by which people reach the admin port, if it is behind a reverse proxy or a forwarded "
      "port." },
    { "audit", KEY_SINGLE, read_audit, AT(audit), "`audit.jsonl` in the state folder",
      "The path of the audit log, in a folder that exists, or `stdout`. A change needs a restart." },
    { "audit_group_read", KEY_SINGLE, read_flag, AT(audit_group_read), "`no`",
      "Whether keygate lets the group of the audit log read it, for a log shipper. It applies to each file as that is opened, at a start or after a rotation." },
    { "header_timeout", KEY_SINGLE, read_duration, AT(header_timeout), "`30s`",
      "How long a client may take for its TLS handshake, and for the head of each request." },
    { "connect_timeout", KEY_SINGLE, read_duration, AT(connect_timeout), "`10s`",
      "How long a name lookup may take, and again the connection to the origin with its handshake." },
    { "idle_timeout", KEY_SINGLE, read_duration, AT(idle_timeout), "`15m`",
      "How long a connection or request may go with nothing moving. Its total duration is not limited." },
    { "shutdown_timeout", KEY_SINGLE, read_duration, AT(shutdown_timeout), "`30s`",
      "How long open requests may go on after SIGTERM. After `keygate restart`, how long the old process keeps an idle connection." },
    { "restart_timeout", KEY_SINGLE, read_duration, AT(restart_timeout), "`1h`",
      "How long open requests may go on in the old process after `keygate restart`." },
    { "ask_timeout", KEY_SINGLE, read_duration, AT(ask_timeout), "`5m`",
      "How long a request under `ask` waits for a person." },
    { "run_lease", KEY_SINGLE, read_duration, AT(run_lease), "`90s`",
      "How long the sandbox of a `keygate run --server` works after its laptop was last heard from." },
    { "queue_ttl", KEY_SINGLE, read_duration, AT(queue_ttl), "`7d`",
      "How long a queued request goes on waiting after its sandbox has expired or its command has ended." },
    { "notify", KEY_SINGLE, read_notify, AT(notify), NULL,
      "A webhook that is told of waiting requests and alarms: a URL, or `file:PATH` or `env:NAME` that "
      "holds one. It may be on a private address." },
    { "notify_key", KEY_SINGLE, read_path, AT(notify.key), "`notify.key` in the state folder",
      "The file with the key that signs notifications." },
    { "max_inspect", KEY_SINGLE, read_max_inspect, AT(max_inspect), "`32m`",
      "The largest body that keygate holds to find a key in it, judge it, or show it to a person. It can be "
      "up to `1g`." },
    { "max_memory", KEY_SINGLE, read_max_memory, AT(max_memory),
      "`2g`, or 64 times `max_inspect` if that is more",
      "The cap on the memory that traffic holds, which must be at least `16m`. One sandbox gets at most a "
      "quarter." },
    { "confine", KEY_SINGLE, read_flag, AT(is_confined), "`yes`",
      "Whether the server gives up running programs, gaining privileges and writing outside its folders. "
      "Use `no` only for a source's command that needs setuid or setgid. A change needs a restart." },
    { "include", KEY_LIST, read_include, 0, NULL,
      "Files or globs, such as `teams/*.ini`. They may hold only rules, profiles and tests. With `PATTERN with NAME NAME`, they may use only those credentials, or services' credentials, and with `PATTERN with none` no key." },
    { "enforce", KEY_LIST, read_enforced, 0, NULL,
      "Rules of this file, services and services' groups that every profile has, before its own." },
    { 0 },
};

const struct section_kind proxy_section = {
    .name = "proxy",
    .heading = "[proxy]",
    .description =
        "Settings of the server. `keygate reload` applies a change unless the key says that it needs a "
        "restart. A reload also reads the certificates and databases again.",
    .keys = proxy_keys,
    .begin = begin_proxy,
    .end = end_proxy,
};
