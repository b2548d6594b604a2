#include "postgres.h"

#include "keygate/os/roster.h"

bool store_is_shared(const struct store *store)
{
    return store->is_shared;
}

void store_set_overlapped(struct store *store, bool is_overlapped)
{
    store->is_overlapped = is_overlapped;
}

void store_drop_all_shares(struct store *store)
{
    database_run(store, "DELETE FROM holds", NULL);
    store->erases_key |= database_change(store, "DELETE FROM mints", NULL) > 0;
}

enum lock_result store_lock(struct store *store, millis patience, struct error *error)
{
    store->last_revision = 0;
    if (store->is_overlapped) {
        store->is_locked = roster_lock(ROSTER_STORE, error);
        return store->is_locked ? LOCK_TAKEN : LOCK_FAILED;
    }
    postgres_lock(store, patience);
    if (!database_end_read(store, error))
        return LOCK_FAILED;
    if (!store->is_locked)
        error_format(error, "another process has held the store's lock for too long");
    return store->is_locked ? LOCK_TAKEN : LOCK_BUSY;
}

void store_unlock(struct store *store)
{
    if (!store->is_overlapped) {
        postgres_unlock(store);
        return;
    }
    if (store->last_revision != 0)
        roster_shared()->revision = store->last_revision;
    store->is_locked = false;
    roster_unlock(ROSTER_STORE);
}

bool store_is_locked(const struct store *store)
{
    return store->is_locked;
}

uint64_t store_revision_under_lock(const struct store *store)
{
    return store->last_revision;
}

bool store_get_revision(struct store *store, uint64_t *revision, struct error *error)
{
    *revision = (uint64_t)database_number(store, "SELECT revision FROM meta", NULL);
    return database_end_read(store, error);
}

bool store_each_change(struct store *store, uint64_t after,
                       bool (*visit)(void *context, const struct change_note *note, struct error *error),
                       void *context, struct error *error)
{
    struct rows *row = database_query(
        store,
        "SELECT topic, sandbox, name, revision FROM changes WHERE revision > ? ORDER BY topic, sandbox, revision",
        VALUES(NUMBER(after)));
    while (database_next(store, row)) {
        char name[SECRET_LABEL_SIZE] = "";
        column_text(store, row, 2, name, sizeof name);
        if (column_count(row, 0) >= TOPICS)
            database_fail(store, "a newer keygate has changed it; upgrade this one");
        struct change_note note = { (enum change_topic)column_count(row, 0), column_count(row, 1),
                                    name[0] ? name : NULL, column_count(row, 3) };
        if (!store->failed && !visit(context, &note, error)) {
            database_stop(store, row);
            return false;
        }
    }
    return database_end_read(store, error);
}

bool store_put_node(struct store *store, const struct node_record *record, struct error *error)
{
    database_run(
        store,
        "INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET policy = excluded.policy, seen = excluded.seen, beat = excluded.beat, applied = excluded.applied",
        VALUES(TEXT(record->id), TEXT(record->name), TEXT(record->version), TEXT(record->policy),
               NUMBER(record->started), NUMBER(record->seen), NUMBER(record->lease), NUMBER(record->beat),
               NUMBER(record->applied)));
    return database_end_read(store, error);
}

/* It need not be durable: if it is lost, another node only waits for longer. */
bool store_put_progress(struct store *store, const char *node_id, uint64_t applied, struct error *error)
{
    database_run(store,
                 "UPDATE nodes SET applied = ? WHERE id = ?"
                 " RETURNING set_config('synchronous_commit', 'off', true), pg_notify('" CHANNEL_OF_ANSWERS
                 "', '')",
                 VALUES(NUMBER(applied), TEXT(node_id)));
    return database_end_read(store, error);
}

bool store_drop_node(struct store *store, const struct node_record *record, struct error *error)
{
    database_run(store,
                 "DELETE FROM nodes WHERE id = ? AND beat <= ? RETURNING pg_notify('" CHANNEL_OF_ANSWERS
                 "', '')",
                 VALUES(TEXT(record->id), NUMBER(record->beat)));
    return database_end_read(store, error);
}

bool store_each_node(struct store *store, bool (*visit)(void *context, const struct node_record *record),
                     void *context, struct error *error)
{
    struct rows *row = database_query(
        store,
        "SELECT id, name, version, policy, started, seen, lease, beat, applied FROM nodes ORDER BY name, started",
        NULL);
    while (database_next(store, row)) {
        struct node_record record = { .started = column_number(row, 4),
                                      .seen = column_number(row, 5),
                                      .lease = column_number(row, 6),
                                      .beat = column_count(row, 7),
                                      .applied = column_count(row, 8) };
        column_text(store, row, 0, record.id, sizeof record.id);
        column_text(store, row, 1, record.name, sizeof record.name);
        column_text(store, row, 2, record.version, sizeof record.version);
        column_text(store, row, 3, record.policy, sizeof record.policy);
        database_note_visit(store, visit(context, &record));
    }
    return database_end_read(store, error);
}
