#include "keygate/net/resolver.h"

#include "keygate/base/cache.h"
#include "keygate/net/socket.h"
#include "keygate/os/clock.h"

#include <sys/select.h> /* ares.h needs it first */

#include <ares.h>
#include <stdlib.h>

enum { NAMES_CACHED = 4096, QUERIES_MAX = 32768, QUOTA = 1024, TRY_MS = 1500, TRIES = 2 };
#define LONGEST_TTL (5 * MINUTE)

struct resolver {
    struct loop *loop;
    ares_channel channel;  /* made at the first lookup */
    struct buffer servers; /* as c-ares reads them; empty for the system's */
    struct table queries;
    struct list sockets;
    bool is_deaf; /* one of its sockets could not be watched */
    struct cache cache;
};

struct query {
    struct table_entry entry;
    struct resolver *resolver;
    atomic_uint *quota;
    struct list lookups;
    struct task deliver;
    struct addresses addresses;
    char name[HOST_SIZE];
};

struct watched_socket {
    struct link link;
    struct event *event;
};

static void on_socket_ready(evutil_socket_t fd, short events, void *context)
{
    struct resolver *resolver = context;
    ares_process_fd(resolver->channel, events & EV_READ ? fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? fd : ARES_SOCKET_BAD);
}

static void unwatch(struct watched_socket *socket)
{
    list_remove(&socket->link);
    if (socket->event)
        event_free(socket->event);
    free(socket);
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
    struct resolver *resolver = context;
    LIST_EACH(link, &resolver->sockets) {
        struct watched_socket *socket = CONTAINER_OF(link, struct watched_socket, link);
        if (event_get_fd(socket->event) == fd)
            unwatch(socket);
    }
    struct watched_socket *socket = readable || writable ? calloc(1, sizeof *socket) : NULL;
    resolver->is_deaf |= !socket && (readable || writable);
    if (!socket)
        return;
    short events = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    socket->event = event_new(resolver->loop->base, fd, events, on_socket_ready, resolver);
    list_append(&resolver->sockets, &socket->link);
    if (socket->event && event_add(socket->event, NULL) == 0)
        return;
    resolver->is_deaf = true;
    unwatch(socket);
}

static void close_channel(struct resolver *resolver)
{
    if (resolver->channel)
        ares_destroy(resolver->channel);
    resolver->channel = NULL;
    resolver->is_deaf = false;
    cache_clear(&resolver->cache);
}

static bool open_channel(struct resolver *resolver)
{
    /* Search domains are appended despite ARES_FLAG_NOSEARCH, so the list is set empty as well. */
    char dns_only[] = "b";
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = TRY_MS,
        .tries = TRIES,
        .lookups = dns_only,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = resolver,
    };
    bool own = resolver->servers.len > 0;
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
               ARES_OPT_SOCK_STATE_CB | (own ? ARES_OPT_LOOKUPS : 0);
#ifdef ARES_OPT_QUERY_CACHE
    /* Since 1.31 it has a cache beneath ours, which would keep even a missing name for up to an hour. */
    options.qcache_max_ttl = 0;
    mask |= ARES_OPT_QUERY_CACHE;
#endif
    if (resolver->servers.failed || ares_init_options(&resolver->channel, &options, mask) != ARES_SUCCESS)
        resolver->channel = NULL;
    else if (own && (ares_set_servers_ports_csv(resolver->channel, buffer_string(&resolver->servers)) !=
                         ARES_SUCCESS ||
                     resolver->servers.failed))
        close_channel(resolver);
    return resolver->channel != NULL;
}

struct resolver *resolver_new(struct loop *loop)
{
    struct resolver *resolver = malloc(sizeof *resolver);
    if (resolver)
        *resolver = (struct resolver){ .loop = loop, .cache = { .capacity = NAMES_CACHED, .release = free } };
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    close_channel(resolver);
    loop_settle(resolver->loop); /* delivers the failures of the queries that were running */
    table_free(&resolver->queries);
    buffer_free(&resolver->servers);
    free(resolver);
}

void resolver_configure(struct resolver *resolver, struct endpoints servers)
{
    struct buffer list = { 0 };
    for (size_t i = 0; i < servers.count; i++)
        buffer_printf(&list, "%s%s", i > 0 ? "," : "", endpoint_format(&servers.items[i]).text);
    if (list.failed || !slice_equal(buffer_slice(&list), buffer_slice(&resolver->servers)))
        close_channel(resolver);
    buffer_free(&resolver->servers);
    resolver->servers = list;
}

void resolver_tick(struct resolver *resolver)
{
    if (resolver->is_deaf) /* while queries overlap, c-ares would keep that socket for ever */
        close_channel(resolver);
    if (resolver->channel && resolver->queries.count > 0)
        ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

const struct addresses *resolver_cached(struct resolver *resolver, const char *name)
{
    return cache_get(&resolver->cache, slice_of(name), clock_steady());
}

static void deliver(struct task *task)
{
    struct query *query = CONTAINER_OF(task, struct query, deliver);
    table_remove(&query->resolver->queries, &query->entry);
    if (query->quota)
        (*query->quota)--;
    for (struct link *link; (link = list_pop(&query->lookups));) {
        struct lookup *lookup = CONTAINER_OF(link, struct lookup, link);
        lookup->done(lookup, &query->addresses);
    }
    free(query);
}

/* Returns how long the answer may be kept. */
static millis collect(const struct ares_addrinfo *answer, struct addresses *addresses)
{
    millis ttl = LONGEST_TTL;
    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
        ttl = alias->ttl * SECOND < ttl ? alias->ttl * SECOND : ttl;

    const struct ares_addrinfo_node *next[] = { answer->nodes, answer->nodes };
    for (size_t turn = 0; (next[0] || next[1]) && addresses->count < ADDRESSES_MAX; turn ^= 1) {
        while (next[turn] && next[turn]->ai_family != (turn ? AF_INET6 : AF_INET))
            next[turn] = next[turn]->ai_next;
        struct endpoint endpoint;
        if (!next[turn])
            continue;
        if (endpoint_from_sockaddr(next[turn]->ai_addr, &endpoint))
            addresses->items[addresses->count++] = endpoint.ip;
        ttl = next[turn]->ai_ttl * SECOND < ttl ? next[turn]->ai_ttl * SECOND : ttl;
        next[turn] = next[turn]->ai_next;
    }
    return ttl;
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct query *query = context;
    millis ttl = status == ARES_SUCCESS && answer ? collect(answer, &query->addresses) : 0;
    struct addresses *kept = ttl > 0 && query->addresses.count > 0 ? malloc(sizeof *kept) : NULL;
    if (kept) {
        *kept = query->addresses;
        cache_put(&query->resolver->cache, slice_of(query->name), kept, clock_steady(), ttl);
    }
    if (answer)
        ares_freeaddrinfo(answer);
    loop_defer(query->resolver->loop, STAGE_WORK, &query->deliver);
}

bool resolver_start(struct resolver *resolver, const char *name, atomic_uint *quota, struct lookup *lookup)
{
    struct table_entry *running = table_find(&resolver->queries, slice_of(name));
    if (running) {
        list_append(&CONTAINER_OF(running, struct query, entry)->lookups, &lookup->link);
        return true;
    }
    struct query *query =
        resolver->queries.count < QUERIES_MAX && (!quota || *quota < QUOTA) ? calloc(1, sizeof *query) : NULL;
    if (!query || !slice_to_string(slice_of(name), query->name, sizeof query->name) ||
        (!resolver->channel && !open_channel(resolver))) {
        free(query);
        return false;
    }
    query->resolver = resolver;
    query->quota = quota;
    if (quota)
        (*quota)++;
    query->deliver.run = deliver;
    table_add(&resolver->queries, &query->entry, slice_of(query->name));
    list_append(&query->lookups, &lookup->link);
    /* Sorting would connect a socket to each address, before the policy has seen any. */
    struct ares_addrinfo_hints hints = { .ai_flags = ARES_AI_NOSORT,
                                         .ai_family = AF_UNSPEC,
                                         .ai_socktype = SOCK_STREAM };
    ares_getaddrinfo(resolver->channel, query->name, NULL, &hints, on_answer, query);
    return true;
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->link);
}
