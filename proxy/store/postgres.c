/* The engine for a store that nodes share. */
#include "postgres.h"

#include "keygate/os/clock.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { TYPE_BYTEA = 17, TYPE_INT8 = 20, TYPE_INT4 = 23, TYPE_TEXT = 25 };

#define OPENING_PATIENCE (30 * SECOND)
#define LOCK_KEY "1801812327" /* "keyg" */
#define LOCK_NOT_AVAILABLE "55P03"
#define READ_ONLY "25006"
#define LEAST_PATIENCE (2 * SECOND)

struct result {
    struct rows rows;
    PGresult *handle;
    int row;
};

static const struct engine engine;

/* SQLite's ? and ?N become $N, and its types PostgreSQL's. */
static void translate(const char *sql, struct buffer *out)
{
    int count = 0;
    for (struct slice rest = slice_of(sql); rest.len > 0;) {
        if (slice_skip(&rest, SLICE("?")))
            rest.len > 0 && ascii_is_digit(rest.ptr[0]) ? buffer_add_byte(out, '$')
                                                        : buffer_printf(out, "$%d", ++count);
        else if (slice_skip(&rest, SLICE(" INTEGER")))
            buffer_add_text(out, " BIGINT");
        else if (slice_skip(&rest, SLICE(" BLOB")))
            buffer_add_text(out, " BYTEA");
        else if (!slice_skip(&rest, SLICE(" AUTOINCREMENT"))) {
            buffer_add_byte(out, rest.ptr[0]);
            rest = slice_from(rest, 1);
        }
    }
}

static void note_loss(struct store *store)
{
    const struct postgres *postgres = store->connection;
    if (postgres->is_ready)
        return;
    store->is_locked = false;
    database_fail(store, "%s", postgres->lost.text);
}

static PGresult *take_result(struct store *store)
{
    struct postgres *postgres = store->connection;
    PGresult *result = postgres->is_ready ? postgres_result(postgres) : NULL;
    if (result && pq.resultStatus(result) == PGRES_FATAL_ERROR) {
        const char *code = pq.resultErrorField(result, PG_DIAG_SQLSTATE),
                   *words = pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
        database_fail(store, "%s (%s)", words ? words : "the connection was lost", code ? code : "08006");
        /* A primary can be demoted without ending its sessions. */
        if (code && strcmp(code, READ_ONLY) == 0)
            postgres_leave_host(postgres, "the database has become read-only");
    }
    note_loss(store);
    return result;
}

static void take_the_rest(struct store *store)
{
    for (PGresult *result; (result = take_result(store));)
        pq.clear(result);
}

struct parameters {
    Oid types[PARAMETERS_MAX];
    const char *bytes[PARAMETERS_MAX];
    int lengths[PARAMETERS_MAX], formats[PARAMETERS_MAX], count;
    uint64_t numbers[PARAMETERS_MAX];
};

static void bind_values(const struct value *values, struct parameters *all)
{
    static const Oid types[] = {
        [VALUE_NUMBER] = TYPE_INT8, [VALUE_TEXT] = TYPE_TEXT, [VALUE_BYTES] = TYPE_BYTEA
    };
    for (all->count = 0; values && all->count < PARAMETERS_MAX && values[all->count].type != VALUE_END;
         all->count++) {
        int i = all->count;
        all->numbers[i] = htobe64((uint64_t)values[i].number);
        struct slice bytes = values[i].type == VALUE_NUMBER
                                 ? (struct slice){ (const char *)&all->numbers[i], sizeof(uint64_t) }
                                 : values[i].bytes;
        all->types[i] = types[values[i].type];
        all->bytes[i] = values[i].type == VALUE_NULL ? NULL : bytes.len > 0 ? bytes.ptr : "";
        all->lengths[i] = (int)bytes.len;
        all->formats[i] = 1;
    }
}

/* With no parameters to bind, it may be several statements. */
static void send_sql(struct store *store, const char *sql, const struct parameters *all)
{
    struct postgres *postgres = store->connection;
    struct buffer text = { 0 };
    translate(sql, &text);
    const char *translated = buffer_string(&text);
    database_note_visit(store, !text.failed);
    if (postgres->is_ready && !(all ? pq.sendQueryParams(postgres->link, translated, all->count, all->types,
                                                         all->bytes, all->lengths, all->formats, 1)
                                    : pq.sendQuery(postgres->link, translated)))
        postgres_drop(postgres, NULL);
    buffer_free(&text);
}

static struct rows *query(struct store *store, const char *sql, const struct value *values)
{
    struct postgres *postgres = store->connection;
    struct result *result = malloc(sizeof *result);
    database_note_visit(store, result != NULL);
    if (!result)
        return NULL;
    struct parameters all;
    bind_values(values, &all);
    send_sql(store, sql, &all);
    if (postgres->is_ready && postgres->streams)
        pq.setSingleRowMode(postgres->link);
    *result = (struct result){ { &engine }, take_result(store), -1 };
    if (!postgres->streams)
        take_the_rest(store); /* so that a visitor, which may suspend the workers, waits for nothing */
    return &result->rows;
}

static bool next(struct store *store, struct rows *rows)
{
    struct result *result = CONTAINER_OF(rows, struct result, rows);
    if (result->row == 0 && pq.resultStatus(result->handle) == PGRES_SINGLE_TUPLE) {
        pq.clear(result->handle);
        *result = (struct result){ *rows, take_result(store), -1 };
    }
    return result->handle && ++result->row < pq.ntuples(result->handle);
}

static struct value column(struct rows *rows, int index)
{
    const struct result *result = CONTAINER_OF(rows, struct result, rows);
    if (pq.getisnull(result->handle, result->row, index))
        return (struct value){ VALUE_NULL, 0, { 0 } };
    struct slice bytes = { pq.getvalue(result->handle, result->row, index),
                           (size_t)pq.getlength(result->handle, result->row, index) };
    Oid type = pq.ftype(result->handle, index);
    uint64_t number;
    if ((type == TYPE_INT8 || type == TYPE_INT4) && slice_take_number(&bytes, bytes.len, &number))
        return NUMBER(number);
    return (struct value){ type == TYPE_TEXT ? VALUE_TEXT : VALUE_BYTES, 0, bytes };
}

static uint64_t changes(struct store *store, struct rows *rows)
{
    (void)store;
    uint64_t count;
    const char *text = pq.cmdTuples(CONTAINER_OF(rows, struct result, rows)->handle);
    return slice_to_number(slice_of(text), UINT64_MAX, &count) ? count : 0;
}

static void finish(struct store *store, struct rows *rows)
{
    pq.clear(CONTAINER_OF(rows, struct result, rows)->handle);
    free(rows);
    if (((struct postgres *)store->connection)->streams)
        take_the_rest(store);
}

static void run_script(struct store *store, const char *sql)
{
    send_sql(store, sql, NULL);
    take_the_rest(store);
}

static void begin(struct store *store, enum transaction kind)
{
    static const char *const beginnings[] = {
        [TRANSACTION_WRITE] = "BEGIN",
        [TRANSACTION_ALONE] = "BEGIN; SELECT pg_advisory_xact_lock(" LOCK_KEY ")",
        [TRANSACTION_SNAPSHOT] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    };
    database_run_script(store, beginnings[kind]);
    ((struct postgres *)store->connection)->streams = kind == TRANSACTION_SNAPSHOT;
}

static void end(struct store *store)
{
    struct postgres *postgres = store->connection;
    postgres->streams = false;
    if (postgres->is_ready && pq.transactionStatus(postgres->link) != PQTRANS_IDLE)
        run_script(store, "ROLLBACK");
}

static int format(struct store *store)
{
    bool exists = database_number(
        store,
        "SELECT COUNT(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'keygate_format'",
        NULL);
    return exists ? (int)database_number(store, "SELECT version FROM keygate_format", NULL) : 0;
}

static void set_format(struct store *store, int version)
{
    database_run_script(
        store,
        "CREATE TABLE IF NOT EXISTS keygate_format (version INTEGER NOT NULL); DELETE FROM keygate_format");
    database_run(store, "INSERT INTO keygate_format VALUES (?)", VALUES(NUMBER(version)));
}

static void close_connection(struct store *store)
{
    struct postgres *postgres = store->connection;
    if (!postgres)
        return;
    if (postgres->link)
        pq.finish(postgres->link);
    close(postgres->watch);
    close(postgres->bell);
    postgres_hosts_free(&postgres->hosts);
    free(postgres);
}

static const struct engine engine = { query, next, column, changes,    finish,          run_script,
                                      begin, end,  format, set_format, close_connection };

void postgres_connect(struct store *store, const char *url)
{
    struct postgres *postgres = malloc(sizeof *postgres);
    store->engine = &engine;
    store->connection = postgres;
    store->is_shared = true;
    if (postgres)
        *postgres = (struct postgres){ .lost = { "the database does not answer" },
                                       .patience = OPENING_PATIENCE,
                                       .watch = epoll_create1(EPOLL_CLOEXEC),
                                       .bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
    if (!postgres || epoll_ctl(postgres->watch, EPOLL_CTL_ADD, postgres->bell,
                               &(struct epoll_event){ .events = EPOLLIN }) != 0)
        database_fail(store, "out of memory or of descriptors");
    else if (!libpq_load(&store->failure))
        store->failed = true;
    else if (!postgres_hosts_parse(url, &postgres->hosts))
        database_fail(store, "the URL in 'store' is malformed, or has a parameter that libpq does not know");
    else if (!postgres_reach(postgres, NEVER))
        note_loss(store);
}

/* A node that is frozen or cut off must not keep a revocation waiting. It learns of it by losing its session.
 */
static void end_idle_holder(struct store *store, millis idle)
{
    database_run(
        store,
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
        " WHERE locktype = 'advisory' AND granted AND objid = " LOCK_KEY " AND datname = current_database()"
        " AND (state LIKE 'idle%' OR wait_event_type = 'Client') AND clock_timestamp() - state_change > ? * interval '1 ms'",
        VALUES(NUMBER(idle)));
}

void postgres_lock(struct store *store, millis patience)
{
    char sql[96];
    snprintf(sql, sizeof sql, "SET LOCAL lock_timeout = %" PRId64 "; SELECT pg_advisory_lock(" LOCK_KEY ")",
             patience / 4);
    database_run_script(store, sql);
    store->is_locked = !store->failed;
    if (store->failed && strstr(store->failure.text, LOCK_NOT_AVAILABLE)) {
        store->failed = false;
        end_idle_holder(store, patience);
    }
}

void postgres_unlock(struct store *store)
{
    /* All of them, since one may have been granted just as the wait for it was cancelled. */
    run_script(store, store->last_revision ? "SET LOCAL synchronous_commit = off; NOTIFY " CHANNEL_OF_CHANGES
                                             "; SELECT pg_advisory_unlock_all()"
                                           : "SELECT pg_advisory_unlock_all()");
    store->is_locked = store->failed = false;
    store->last_revision = 0;
}

int store_watch(const struct store *store)
{
    return ((const struct postgres *)store->connection)->watch;
}

void store_ring(struct store *store)
{
    eventfd_write(((const struct postgres *)store->connection)->bell, 1);
}

unsigned store_take_news(struct store *store)
{
    struct postgres *postgres = store->connection;
    eventfd_t rings;
    if (postgres->is_ready && !pq.consumeInput(postgres->link))
        postgres_drop(postgres, NULL);
    postgres_collect_news(postgres);
    eventfd_read(postgres->bell, &rings);
    unsigned news = postgres->news;
    postgres->news = 0;
    return news;
}

bool store_reach(struct store *store, millis lease, uint64_t *session, struct error *error)
{
    enum { STEP_MS = 50 };
    struct postgres *postgres = store->connection;
    /* Another host is of use only if it is reached while the lease lasts. */
    millis patience = postgres->hosts.count > 1 ? lease / 2 : lease;
    postgres->patience = patience > LEAST_PATIENCE ? patience : LEAST_PATIENCE;
    bool ok = postgres_reach(postgres, clock_steady() + STEP_MS);
    *session = postgres->session;
    return ok || FAIL(error, "the store failed: %s", postgres->lost.text);
}
