/* Secrets, the history of their keys, and pauses. */
#include "database.h"

#include <stdio.h>

struct secret_label secret_label(const char *name, const char *owner)
{
    struct secret_label label;
    snprintf(label.text, sizeof label.text, "%s%s%s", name, owner[0] ? "/" : "", owner);
    return label;
}

#define SELECT_SECRETS                                                                                                 \
    "SELECT name, sealed_key, version, added, expires, revoked_through, last_use, is_sourced, is_material, cut_before" \
    " FROM secrets LEFT JOIN key_history USING (name, version) "

bool store_each_secret(struct store *store, const char *only, secret_visitor *visit, void *context,
                       struct error *error)
{
    struct rows *row = only ? database_query(store, SELECT_SECRETS "WHERE name = ?", VALUES(TEXT(only)))
                            : database_query(store, SELECT_SECRETS "ORDER BY name", NULL);
    while (database_next(store, row)) {
        struct secret_record record = {
            .version = column_count(row, 2),
            .added = column_number(row, 3),
            .expires = column_number(row, 4),
            .revoked_through = column_count(row, 5),
            .last_use = column_number(row, 6),
            .is_sourced = column_number(row, 7),
            .is_material = column_number(row, 8),
            .cut_before = column_count(row, 9),
        };
        struct slice owner = column_bytes(row, 0), name = slice_next(&owner, '/');
        if (!slice_to_string(name, record.name, NAME_SIZE) ||
            !slice_to_string(owner, record.owner, NAME_SIZE))
            database_fail(store, "the name of a secret is damaged");
        if (column_bytes(row, 1).len > 0)
            record.key = column_secret(store, row, 1,
                                       (struct seal_label){ "secret", secret_record_label(&record).text });
        database_note_visit(store, store->failed || visit(context, &record));
    }
    return database_end_read(store, error);
}

/* If one key was stored more than once, the copy that still works matters most, and then a shared one. */
bool store_find_key(struct store *store, struct slice key, struct key_history *history, struct error *error)
{
    struct digest fingerprint = hmac(&store->fingerprint_key, "key", key);
    *history = (struct key_history){ 0 };
    struct rows *row =
        database_query(store,
                       "SELECT name, version, revoked, last_use FROM key_history"
                       " LEFT JOIN secrets USING (name, version) WHERE fingerprint = ?"
                       " ORDER BY sealed_key IS NULL, name LIKE '%/%', version DESC, name LIMIT 1",
                       VALUES(BYTES(digest_slice(&fingerprint))));
    while (database_next(store, row)) {
        column_text(store, row, 0, history->label.text, sizeof history->label.text);
        history->version = column_count(row, 1);
        history->revoked = column_number(row, 2);
        history->last_use = column_number(row, 3);
    }
    return database_end_read(store, error);
}

bool store_each_copy_of_key(struct store *store, const struct key_history *key, name_visitor *visit,
                            void *context, struct error *error)
{
    struct rows *row = database_query(store,
                                      "SELECT name, version FROM key_history WHERE fingerprint ="
                                      " (SELECT fingerprint FROM key_history WHERE name = ? AND version = ?)"
                                      " ORDER BY name, version",
                                      VALUES(TEXT(key->label.text), NUMBER(key->version)));
    while (database_next(store, row)) {
        struct secret_label label;
        column_text(store, row, 0, label.text, sizeof label.text);
        database_note_visit(store, visit(context, 0, label.text, column_count(row, 1)));
    }
    return database_end_read(store, error);
}

static void erase_tokens(struct store *store, struct value label)
{
    database_run(store, "UPDATE key_history SET revoked = 1 WHERE name = ?", VALUES(label));
    database_run(store, "DELETE FROM refresh_tokens WHERE name = ?", VALUES(label));
    database_run(store, "DELETE FROM captures WHERE credential = ?", VALUES(label));
}

void store_put_secret(struct store *store, const struct secret_record *record)
{
    struct secret_label text = secret_record_label(record);
    struct buffer sealed = { 0 };
    struct digest fingerprint = { { 0 } };
    struct value label = TEXT(text.text), version = NUMBER(record->version);
    database_note_change(store, TOPIC_SECRET, 0, text.text);
    if (record->key) {
        fingerprint = secret_digest(record->key, &store->fingerprint_key, "key");
        sealed = database_seal_secret(store, (struct seal_label){ "secret", text.text }, record->key);
    }
    if (record->key || record->is_sourced)
        database_run(
            store,
            "INSERT INTO key_history (name, version, fingerprint) VALUES (?, ?, ?) ON CONFLICT (name, version) DO UPDATE SET fingerprint = excluded.fingerprint",
            VALUES(label, version, BYTES(digest_slice(&fingerprint))));
    else
        erase_tokens(store, label);
    database_run(store, "UPDATE mints SET sealed = NULL WHERE name = ?", VALUES(label));
    database_run(store, "DELETE FROM secrets WHERE name = ?", VALUES(label));
    database_run(store, "INSERT INTO secrets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 VALUES(label, version, BYTES(buffer_slice(&sealed)), NUMBER(record->added),
                        NUMBER(record->expires), NUMBER(record->revoked_through), NUMBER(record->is_sourced),
                        NUMBER(record->is_material), NUMBER(record->cut_before)));
    store->erases_key = true;
    buffer_free(&sealed);
}

void store_put_secret_use(struct store *store, const struct secret_record *record)
{
    database_run(
        store, "UPDATE key_history SET last_use = ?1 WHERE name = ?2 AND version = ?3 AND last_use < ?1",
        VALUES(NUMBER(record->last_use), TEXT(secret_record_label(record).text), NUMBER(record->version)));
}

bool store_each_pause(struct store *store, name_visitor *visit, void *context, struct error *error)
{
    for (struct rows *row = database_query(store, "SELECT credential FROM pauses", NULL);
         database_next(store, row);) {
        char credential[NAME_SIZE] = "";
        column_text(store, row, 0, credential, NAME_SIZE);
        database_note_visit(store, visit(context, 0, credential, 0));
    }
    return database_end_read(store, error);
}

void store_put_pause(struct store *store, const char *credential, bool paused)
{
    database_note_change(store, TOPIC_PAUSES, 0, "");
    database_run(store,
                 paused ? "INSERT INTO pauses VALUES (?) ON CONFLICT DO NOTHING"
                        : "DELETE FROM pauses WHERE credential = ?",
                 VALUES(TEXT(credential)));
}
