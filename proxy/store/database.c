#include "database.h"

#include "keygate/base/invariant.h"
#include "keygate/os/clock.h"
#include "keygate/os/spawn.h"

#include <inttypes.h>
#include <stdio.h>

void database_fail(struct store *store, const char *format, ...)
{
    if (store->failed)
        return;
    store->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(store->failure.text, sizeof store->failure.text, format, arguments);
    va_end(arguments);
}

struct rows *database_query(struct store *store, const char *sql, const struct value *values)
{
    INVARIANT(thread_is_main());
    return store->failed ? NULL : store->engine->query(store, sql, values);
}

void database_stop(struct store *store, struct rows *rows)
{
    if (rows)
        store->engine->finish(store, rows);
}

bool database_next(struct store *store, struct rows *rows)
{
    if (rows && !store->failed && store->engine->next(store, rows))
        return true;
    database_stop(store, rows);
    return false;
}

int64_t database_number(struct store *store, const char *sql, const struct value *values)
{
    int64_t number = 0;
    for (struct rows *row = database_query(store, sql, values); database_next(store, row);)
        number = column_number(row, 0);
    return number;
}

void database_run(struct store *store, const char *sql, const struct value *values)
{
    database_number(store, sql, values);
}

uint64_t database_change(struct store *store, const char *sql, const struct value *values)
{
    struct rows *rows = database_query(store, sql, values);
    bool is_done = rows && !store->failed && !store->engine->next(store, rows);
    uint64_t count = is_done && !store->failed ? store->engine->changes(store, rows) : 0;
    database_stop(store, rows);
    return count;
}

void database_run_script(struct store *store, const char *sql)
{
    INVARIANT(thread_is_main());
    if (!store->failed)
        store->engine->run_script(store, sql);
}

struct value column_value(struct rows *row, int column)
{
    return row->engine->column(row, column);
}

int64_t column_number(struct rows *row, int column)
{
    return column_value(row, column).number;
}

uint64_t column_count(struct rows *row, int column)
{
    return (uint64_t)column_number(row, column);
}

struct slice column_bytes(struct rows *row, int column)
{
    return column_value(row, column).bytes;
}

void column_text(struct store *store, struct rows *row, int column, char *out, size_t size)
{
    if (!slice_to_string(column_bytes(row, column), out, size))
        database_fail(store, "a name or other text in it is damaged");
}

struct buffer database_seal(struct store *store, struct seal_label label, struct slice plain)
{
    struct buffer sealed = { .cap = SIZE_MAX };
    if (!seal(&store->seal_key, label, plain, &sealed))
        database_fail(store, "cannot encrypt");
    return sealed;
}

void column_unseal(struct store *store, struct rows *row, int column, struct seal_label label,
                   struct buffer *out)
{
    if (!unseal(&store->seal_key, label, column_bytes(row, column), out))
        database_fail(store, "the %s of '%s' cannot be decrypted", label.kind, label.name);
}

struct buffer database_seal_secret(struct store *store, struct seal_label label, const struct secret *key)
{
    struct buffer plain = { 0 };
    secret_append_to(key, &plain);
    database_note_visit(store, !plain.failed);
    struct buffer sealed = database_seal(store, label, buffer_slice(&plain));
    buffer_free(&plain);
    return sealed;
}

struct secret *column_secret(struct store *store, struct rows *row, int column, struct seal_label label)
{
    struct buffer plain = { 0 };
    column_unseal(store, row, column, label, &plain);
    struct secret *key = store->failed ? NULL : secret_new(buffer_slice(&plain));
    database_note_visit(store, key != NULL);
    buffer_free(&plain);
    return key;
}

struct id_text id_text(uint64_t sandbox_id)
{
    struct id_text id;
    snprintf(id.text, sizeof id.text, "%" PRIu64, sandbox_id);
    return id;
}

void database_note_visit(struct store *store, bool ok)
{
    if (!ok)
        database_fail(store, "out of memory");
}

/* Only the lock's holder takes a revision, so revisions are committed in their order. */
void database_note_change(struct store *store, enum change_topic topic, uint64_t sandbox_id, const char *name)
{
    if (!store->is_shared && !store->is_overlapped)
        return;
    if (store->revision == 0 && store->is_overlapped) {
        database_run(store, "UPDATE meta SET revision = revision + 1", NULL);
        store->revision = (uint64_t)database_number(store, "SELECT revision FROM meta", NULL);
    } else if (store->revision == 0) {
        store->revision = (uint64_t)database_number(
            store, "UPDATE meta SET revision = revision + 1 RETURNING revision", NULL);
    }
    database_run(
        store,
        "INSERT INTO changes VALUES (?, ?, ?, ?, ?) ON CONFLICT (topic, sandbox, name)"
        " DO UPDATE SET revision = excluded.revision, time = excluded.time",
        VALUES(NUMBER(topic), NUMBER(sandbox_id), TEXT(name), NUMBER(store->revision), NUMBER(clock_wall())));
}

/* Rows that a lost node had locked would keep others waiting. Only the lock's holder can be got rid of. */
void store_begin(struct store *store)
{
    INVARIANT(thread_is_main());
    if ((store->is_shared || store->is_overlapped) && !store->is_locked)
        database_fail(store, "this node cannot reach it, or cannot get its lock");
    store->engine->begin(store, TRANSACTION_WRITE);
}

void database_begin_alone(struct store *store)
{
    store->engine->begin(store, TRANSACTION_ALONE);
}

bool store_check(struct store *store, struct error *error)
{
    return !store->failed || FAIL(error, "the store failed: %s", store->failure.text);
}

bool database_end_read(struct store *store, struct error *error)
{
    bool ok = store_check(store, error);
    store->failed = false;
    return ok;
}

void store_rollback(struct store *store)
{
    store->engine->end(store);
    store->failed = store->erases_key = false;
    store->revision = 0;
}

bool store_commit(struct store *store, struct error *error)
{
    database_run_script(store, "COMMIT");
    bool ok = store_check(store, error);
    if (ok && store->revision != 0)
        store->last_revision = store->revision;
    store_rollback(store);
    return ok;
}
