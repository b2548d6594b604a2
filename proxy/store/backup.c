#include "keygate/store/backup.h"

#include "database.h"

#include "keygate/os/clock.h"

#include <stdio.h>

#define KEEP "DO NOTHING"
#define REVOKED_HERE "(secrets.sealed_key IS NULL AND secrets.is_sourced = 0)"
#define REVOKED_IN_BACKUP "(excluded.sealed_key IS NULL AND excluded.is_sourced = 0)"
#define LATER(column)                                                                               \
    " " column " = CASE WHEN excluded." column " > revoked_owners." column " THEN excluded." column \
    " ELSE revoked_owners." column " END"

/*
 * A sandbox that the store has had, even if it has since forgotten it, stays as the store has it, and so does
 * all that is its own. Of the rest, the store's row stands unless `on_conflict` says otherwise.
 */
static const struct table_copy {
    const char *name, *columns, *wanted, *on_conflict;
} tables[] = {
    { "secrets",
      "name, version, sealed_key, added, expires, revoked_through, is_sourced, is_material, cut_before", NULL,
      "(name) DO UPDATE SET version = excluded.version, sealed_key = excluded.sealed_key, added = excluded.added,"
      " expires = excluded.expires, is_sourced = excluded.is_sourced, is_material = excluded.is_material,"
      " revoked_through = CASE WHEN excluded.revoked_through > secrets.revoked_through THEN excluded.revoked_through ELSE secrets.revoked_through END"
      " WHERE NOT " REVOKED_HERE " AND (excluded.version > secrets.version"
      " OR (excluded.version = secrets.version AND " REVOKED_IN_BACKUP "))" },
    { "key_history", "name, version, fingerprint, revoked, last_use", NULL,
      "(name, version) DO UPDATE SET revoked = 1 WHERE excluded.revoked = 1" },
    { "refresh_tokens", "name, origin, sealed", NULL, KEEP },
    { "tokens",
      "name, fingerprint, created, expires, revoked, last_use, role, scope, owner, set_values, self_approves",
      NULL,
      "(name) DO UPDATE SET revoked = 1 WHERE excluded.revoked = 1 AND excluded.fingerprint = tokens.fingerprint" },
    { "revoked_owners", "name, revoked, barred, lifted", NULL,
      "(name) DO UPDATE SET" LATER("revoked") "," LATER("barred") "," LATER(
          "lifted") " WHERE excluded.revoked > revoked_owners.revoked" },
    { "sandboxes",
      "id, name, profile, sealed_seed, source, created, ttl, expires, revoked, paused, allowed, denied, last_use, ceiling, is_run, owner, set_values, budgets",
      "id > ?", KEEP },
    { "withdrawals", "sandbox, credential", "sandbox > ?", KEEP },
    { "uses", "sandbox, rule, uses", "sandbox > ?", KEEP },
    { "spending", "name, sandbox, began, spent", "(sandbox = 0 OR sandbox > ?)", KEEP },
    { "grants", "id, sandbox, scope, effect, created, expires, uses_left, granted_by, revoked", "sandbox > ?",
      KEEP },
    { "marks", "sandbox, exposure, request_id, time, sealed_request", "sandbox > ?", KEEP },
    { "recordings", "sandbox, number, time, size, sealed", "sandbox > ?", KEEP },
    { "captures", "sandbox, id, credential, field, time, sealed", "sandbox > ?", KEEP },
    { "items",
      "id, sandbox, is_queued, state, fingerprint, size, created, decided, decided_by, edited, status, settled, node",
      "sandbox > ?", KEEP },
    { "item_parts", "item, part, sealed", "item IN (SELECT id FROM items WHERE sandbox > ?)", KEEP },
};

/* A store that has been used keeps its own of these two. */
static const struct table_copy pauses = { "pauses", "credential", NULL, KEEP };
static const struct table_copy authorities = { "authorities", "signs_from, certificate, sealed", NULL, KEEP };
static const struct table_copy meta = {
    "meta", "data_key, old_data_key, old_data_key_until, last_sandbox, last_grant", NULL, KEEP
};

/* Says how many rows it has added or changed. */
static uint64_t copy_table(struct store *from, struct store *to, const struct table_copy *table,
                           int64_t last_sandbox)
{
    struct buffer select = { 0 }, insert = { 0 };
    struct value values[PARAMETERS_MAX] = { 0 };
    int count = 0;
    buffer_printf(&select, "SELECT %s FROM %s%s%s", table->columns, table->name,
                  table->wanted ? " WHERE " : "", table->wanted ? table->wanted : "");
    buffer_printf(&insert, "INSERT INTO %s (%s) VALUES (", table->name, table->columns);
    for (struct slice rest = slice_of(table->columns); slice_next(&rest, ',').len > 0;)
        buffer_add_text(&insert, count++ > 0 ? ", ?" : "?");
    buffer_printf(&insert, ") ON CONFLICT %s", table->on_conflict);

    uint64_t copied = 0;
    struct rows *row =
        database_query(from, buffer_string(&select), table->wanted ? VALUES(NUMBER(last_sandbox)) : NULL);
    while (database_next(from, row)) {
        for (int i = 0; i < count; i++)
            values[i] = column_value(row, i);
        copied += database_change(to, buffer_string(&insert), values);
    }
    if (from->failed || select.failed || insert.failed)
        database_fail(to, "%s cannot be read: %s", table->name,
                      from->failed ? from->failure.text : "out of memory");
    buffer_free(&select);
    buffer_free(&insert);
    return copied;
}

static void copy_tables(struct store *from, struct store *to, int64_t last_sandbox,
                        struct backup_summary *summary)
{
    for (const struct table_copy *table = tables; table < tables + COUNT_OF(tables); table++) {
        uint64_t copied = copy_table(from, to, table, last_sandbox);
        if (strcmp(table->name, "secrets") == 0)
            summary->secrets = copied;
        if (strcmp(table->name, "sandboxes") == 0)
            summary->sandboxes = copied;
    }
}

bool store_backup(struct store *store, const char *path, const struct authority_record *own,
                  struct backup_summary *summary, struct error *error)
{
    struct file_path temporary;
    struct store *copy = store_new_file(path, &temporary, error);
    if (!copy)
        return false;
    store_use_data_key(copy, &store->data_key);
    store_begin(copy);
    schema_migrate(copy);
    store->engine->begin(store, TRANSACTION_SNAPSHOT);
    copy_table(store, copy, &meta, 0);
    copy_table(store, copy, &pauses, 0);
    copy_tables(store, copy, 0, summary);
    if (copy_table(store, copy, &authorities, 0) == 0 && own)
        store_put_authority(copy, own);
    store_rollback(store);
    return store_finish_file(copy, temporary.text, path, error);
}

/* A store that has never held anything takes on the backup's keys, CA and pauses. */
static void adopt_if_empty(struct store *store, struct store *backup, const struct digest *master_key)
{
    bool is_kin = slice_equal(digest_slice(&store->data_key), digest_slice(&backup->data_key));
    bool is_empty = database_number(store,
                                    "SELECT last_sandbox + (SELECT COUNT(*) FROM secrets WHERE version > 0)"
                                    " + (SELECT COUNT(*) FROM tokens) FROM meta",
                                    NULL) == 0;
    bool has_logged =
        database_number(store, "SELECT audit_seq + (SELECT COUNT(*) FROM checkpoints) FROM meta", NULL) > 0;
    if (!is_kin && (!is_empty || has_logged))
        database_fail(store, "it has been used, and the backup is of another store; restore into a new one");
    if (!is_empty)
        return;
    if (!is_kin && database_number(store, "SELECT COUNT(*) FROM nodes WHERE seen > ?",
                                   VALUES(NUMBER(clock_wall() - MINUTE))) > 0)
        database_fail(store, "it is to take on the backup's keys, so its nodes must be stopped first");
    struct buffer sealed = store_wrap_data_key(backup, master_key);
    database_run(store, "UPDATE meta SET data_key = ?, old_data_key = NULL",
                 VALUES(BYTES(buffer_slice(&sealed))));
    buffer_free(&sealed);
    if (!is_kin || database_number(backup, "SELECT COUNT(*) FROM authorities", NULL) > 0)
        database_run(store, "DELETE FROM authorities", NULL);
    copy_table(backup, store, &authorities, 0);
    copy_table(backup, store, &pauses, 0);
}

/* The store may itself be an older copy, which lacks revocations that the backup has. */
static void carry_revocations(struct store *store, struct store *backup, int64_t last_sandbox)
{
    struct rows *row =
        database_query(backup, "SELECT id, sealed_seed FROM sandboxes WHERE revoked = 1 AND id <= ?",
                       VALUES(NUMBER(last_sandbox)));
    while (database_next(backup, row))
        database_run(store, "UPDATE sandboxes SET revoked = 1 WHERE id = ? AND sealed_seed = ?",
                     VALUES(column_value(row, 0), column_value(row, 1)));
    row = database_query(
        backup,
        "SELECT id, sealed_seed, credential FROM withdrawals JOIN sandboxes ON id = sandbox WHERE id <= ?",
        VALUES(NUMBER(last_sandbox)));
    while (database_next(backup, row))
        database_run(
            store,
            "INSERT INTO withdrawals SELECT id, ?3 FROM sandboxes WHERE id = ?1 AND sealed_seed = ?2 ON CONFLICT DO NOTHING",
            VALUES(column_value(row, 0), column_value(row, 1), column_value(row, 2)));
}

/* A key that the store has revoked stays so under any name or version, and the new sandboxes predate that. */
static void uphold_revocations(struct store *store, int64_t last_sandbox)
{
    database_run(store,
                 "UPDATE secrets SET revoked_through = (SELECT last_sandbox FROM meta)"
                 " WHERE " REVOKED_HERE " AND (SELECT last_sandbox FROM meta) > ?",
                 VALUES(NUMBER(last_sandbox)));
    database_run(store,
                 "DELETE FROM refresh_tokens WHERE name IN (SELECT name FROM secrets WHERE " REVOKED_HERE ")",
                 NULL);
    database_run(store,
                 "DELETE FROM captures WHERE credential IN (SELECT name FROM secrets WHERE " REVOKED_HERE ")",
                 NULL);
}

/* Such a key may be in the backup under another name, or under a later version than the store has. */
static void drop_revoked_keys(struct store *store, struct store *backup)
{
    struct rows *row = database_query(store, "SELECT fingerprint FROM key_history WHERE revoked = 1", NULL);
    while (database_next(store, row))
        database_run(
            backup,
            "DELETE FROM secrets WHERE sealed_key IS NOT NULL AND (name, version) IN (SELECT name, version FROM key_history WHERE fingerprint = ?)",
            VALUES(column_value(row, 0)));
}

bool store_restore(struct store *store, const struct restore_order *order, struct backup_summary *summary,
                   struct error *error)
{
    struct store backup = { 0 };
    sqlite_connect_to_copy(&backup, order->path);
    store_unlock_data(&backup, order->backup_key);
    bool ok = !backup.failed ||
              FAIL(error, "cannot open %s: %s%s", order->path, backup.failure.text,
                   strstr(backup.failure.text, HOME_MASTER_KEY) ? "; give that with --master-key" : "");
    if (ok) {
        store_begin(store);
        database_note_change(store, TOPIC_EVERYTHING, 0, "");
        int64_t last_sandbox = database_number(store, "SELECT last_sandbox FROM meta", NULL);
        adopt_if_empty(store, &backup, order->master_key);
        drop_revoked_keys(store, &backup);
        carry_revocations(store, &backup, last_sandbox);
        copy_tables(&backup, store, last_sandbox, summary);
        database_run(store, "UPDATE meta SET last_sandbox = ?1 WHERE last_sandbox < ?1",
                     VALUES(NUMBER(database_number(&backup, "SELECT last_sandbox FROM meta", NULL))));
        database_run(store, "UPDATE meta SET last_grant = ?1 WHERE last_grant < ?1",
                     VALUES(NUMBER(database_number(&backup, "SELECT last_grant FROM meta", NULL))));
        uphold_revocations(store, last_sandbox);
        if (backup.failed)
            database_fail(store, "the backup cannot be read: %s", backup.failure.text);
        store->erases_key = true;
        ok = store_commit(store, error);
    }
    backup.engine->close(&backup);
    explicit_bzero(&backup, sizeof backup);
    return ok;
}
