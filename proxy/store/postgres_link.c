#include "postgres.h"

#include "keygate/os/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#define SILENCE "the database does not answer"
#define PROBE_PATIENCE SECOND

static void ring(struct postgres *postgres, enum store_news news)
{
    postgres->news |= news;
    eventfd_write(postgres->bell, 1);
}

void postgres_drop(struct postgres *postgres, const char *why)
{
    struct slice cause = slice_first_line(slice_of(why ? why : pq.errorMessage(postgres->link)));
    error_format(&postgres->lost, "%.*s", SLICE_ARG(cause));
    if (postgres->is_ready)
        epoll_ctl(postgres->watch, EPOLL_CTL_DEL, pq.socket(postgres->link), NULL);
    pq.finish(postgres->link);
    postgres->link = NULL;
    postgres->is_ready = false;
}

static void turn_to_next_host(struct postgres *postgres)
{
    postgres->host = (postgres->host + 1) % postgres->hosts.count;
}

void postgres_leave_host(struct postgres *postgres, const char *why)
{
    if (postgres->is_ready) /* or else postgres_reach() turns */
        turn_to_next_host(postgres);
    postgres_drop(postgres, why);
}

static bool await(const struct postgres *postgres, short events, millis deadline)
{
    for (millis left; (left = deadline - clock_steady()) > 0;) {
        int ready = poll(&(struct pollfd){ pq.socket(postgres->link), events, 0 }, 1, (int)left);
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return true;
    }
    /* This process may itself have been stopped. */
    return poll(&(struct pollfd){ pq.socket(postgres->link), events, 0 }, 1, 0) > 0;
}

void postgres_collect_news(struct postgres *postgres)
{
    for (PGnotify *heard; postgres->link && (heard = pq.notifies(postgres->link)); pq.freemem(heard))
        ring(postgres, strcmp(heard->relname, CHANNEL_OF_CHANGES) == 0 ? NEWS_OF_CHANGES : NEWS_OF_NODES);
}

PGresult *postgres_result(struct postgres *postgres)
{
    /* A pooler answers a login by itself, so a host's time for that covers the first statements too. */
    millis patience =
        postgres->is_ready ? postgres->patience : millis_min(postgres->patience, postgres->hosts.patience);
    while (postgres->link) {
        int unsent = pq.flush(postgres->link);
        if (unsent == 0 && !pq.isBusy(postgres->link)) {
            postgres_collect_news(postgres);
            return pq.getResult(postgres->link);
        }
        if (unsent >= 0 && !await(postgres, unsent ? POLLIN | POLLOUT : POLLIN, clock_steady() + patience))
            postgres_leave_host(postgres, SILENCE);
        else if (unsent < 0 || !pq.consumeInput(postgres->link))
            postgres_drop(postgres, NULL);
    }
    return NULL;
}

static void ignore_notice(void *context, const char *text)
{
    (void)context;
    (void)text;
}

static void start(struct postgres *postgres)
{
    postgres->link = postgres_hosts_dial(&postgres->hosts, postgres->host);
    postgres->awaited = POLLOUT;
    postgres->began = clock_steady();
    if (!postgres->link || pq.status(postgres->link) == CONNECTION_BAD)
        postgres_drop(postgres, postgres->link ? NULL : "out of memory");
}

/*
 * libpq keeps no time while it is polled. But a name may have more addresses, and it goes on to the next when
 * connect() fails, which shutting the socket down brings about.
 */
static void give_up_on_address(struct postgres *postgres)
{
    bool has_another = pq.status(postgres->link) == CONNECTION_STARTED &&
                       shutdown(pq.socket(postgres->link), SHUT_RDWR) == 0 &&
                       pq.connectPoll(postgres->link) != PGRES_POLLING_FAILED;
    postgres->awaited = POLLOUT;
    postgres->began = clock_steady();
    if (!has_another)
        postgres_drop(postgres, SILENCE);
}

/* Goes on logging in to the present host. When it is false, the link is still there if time has run out. */
static bool log_in(struct postgres *postgres, millis deadline)
{
    if (!postgres->link)
        start(postgres);
    while (postgres->link) {
        millis limit = postgres->began + postgres->hosts.patience;
        if (!await(postgres, postgres->awaited, millis_min(deadline, limit))) {
            if (clock_steady() < limit)
                return false;
            give_up_on_address(postgres);
            continue;
        }
        PostgresPollingStatusType step = pq.connectPoll(postgres->link);
        postgres->awaited = step == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        if (step == PGRES_POLLING_OK && pq.setnonblocking(postgres->link, 1) == 0) {
            pq.setNoticeProcessor(postgres->link, ignore_notice, NULL);
            return true;
        }
        if (step == PGRES_POLLING_OK || step == PGRES_POLLING_FAILED)
            postgres_drop(postgres, NULL);
    }
    return false;
}

/* Returns the number that its results end with, or 0. Any failure drops the link. */
static uint64_t run(struct postgres *postgres, const char *sql)
{
    uint64_t number = 0;
    if (postgres->link && !pq.sendQuery(postgres->link, sql))
        postgres_drop(postgres, NULL);
    for (PGresult *result; (result = postgres_result(postgres)); pq.clear(result)) {
        if (pq.resultStatus(result) == PGRES_FATAL_ERROR)
            postgres_drop(postgres, NULL);
        if (pq.ntuples(result) == 0 ||
            !slice_to_number(slice_of(pq.getvalue(result, 0, 0)), UINT64_MAX, &number))
            number = 0;
    }
    return number;
}

/* The database's process that runs the link's next statement, or 0. */
static uint64_t ask_process(struct postgres *postgres)
{
    return run(postgres, "SELECT pg_backend_pid()");
}

/*
 * A pooler shows by greeting its client with a process id of its own making. One that pools by transaction
 * then either moves this link to another process, or lends this link's process to a second link. One that
 * pools by session does neither, but may have no room for a second link.
 */
static bool is_pooled_by_transaction(struct postgres *postgres)
{
    enum { ROUNDS = 4 };
    uint64_t own = ask_process(postgres);
    if (!postgres->link || own == (uint64_t)pq.backendPID(postgres->link))
        return false;
    struct postgres second = {
        .hosts = postgres->hosts, .host = postgres->host, .patience = PROBE_PATIENCE, .bell = -1
    };
    bool has_second = log_in(&second, clock_steady() + PROBE_PATIENCE), is_shared = false;
    for (int i = 0; i < ROUNDS && !is_shared; i++)
        is_shared = ask_process(postgres) != own || (has_second && ask_process(&second) == own);
    pq.finish(second.link);
    return is_shared && postgres->link;
}

/* A revocation must be durable, on a synchronous standby too, whatever the database's defaults are. */
static void begin_session(struct postgres *postgres)
{
    static const char settings[] = "LISTEN " CHANNEL_OF_CHANGES "; LISTEN " CHANNEL_OF_ANSWERS ";"
                                   "SET default_transaction_isolation = 'read committed';"
                                   "SELECT set_config('synchronous_commit', 'on', false)"
                                   " WHERE current_setting('synchronous_commit') <> 'remote_apply'";
    if (is_pooled_by_transaction(postgres))
        postgres_drop(
            postgres,
            "it is behind a pooler in transaction or statement mode, where locks and LISTEN cannot work; "
            "connect directly, or set PgBouncer's pool_mode = session");
    run(postgres, settings);
    postgres->is_ready = postgres->link != NULL;
    postgres->session++;
    if (postgres->is_ready)
        epoll_ctl(postgres->watch, EPOLL_CTL_ADD, pq.socket(postgres->link),
                  &(struct epoll_event){ .events = EPOLLIN });
}

/* Adds this host's failure to those of the round, since the first may be the one that matters. */
static void note_failed_host(struct postgres *postgres, const struct error *earlier)
{
    struct error own = postgres->lost;
    if (postgres->hosts.count > 1)
        error_format(&postgres->lost, "%s%shost %zu: %s", postgres->failed_hosts > 0 ? earlier->text : "",
                     postgres->failed_hosts > 0 ? "; " : "", postgres->host + 1, own.text);
    postgres->failed_hosts = (postgres->failed_hosts + 1) % postgres->hosts.count;
    turn_to_next_host(postgres);
}

bool postgres_reach(struct postgres *postgres, millis deadline)
{
    while (!postgres->is_ready) {
        struct error earlier = postgres->lost;
        if (log_in(postgres, deadline))
            begin_session(postgres);
        if (postgres->link)
            break;
        note_failed_host(postgres, &earlier);
        if (postgres->failed_hosts == 0)
            break;
    }
    if (postgres->is_ready)
        postgres->failed_hosts = 0;
    return postgres->is_ready;
}
