#include "keygate/store/fetched_keys.h"

#include "database.h"

struct digest store_token_origin(const struct store *store, const struct secret *first_token)
{
    return secret_digest(first_token, &store->fingerprint_key, "refresh token");
}

bool store_get_refresh_token(struct store *store, const char *name, const struct digest *origin,
                             struct secret **token, struct error *error)
{
    struct rows *row = database_query(
        store, "SELECT sealed FROM refresh_tokens WHERE name = ? AND origin = COALESCE(?, origin)",
        VALUES(TEXT(name), BYTES(origin ? digest_slice(origin) : SLICE(""))));
    for (*token = NULL; database_next(store, row);)
        *token = column_secret(store, row, 0, (struct seal_label){ "refresh token", name });
    return database_end_read(store, error);
}

void store_put_refresh_token(struct store *store, const char *name, const struct digest *origin,
                             const struct secret *token)
{
    struct buffer sealed = database_seal_secret(store, (struct seal_label){ "refresh token", name }, token);
    database_note_change(store, TOPIC_MINT, 0, name);
    database_run(
        store,
        "INSERT INTO refresh_tokens VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET origin = excluded.origin, sealed = excluded.sealed",
        VALUES(TEXT(name), BYTES(digest_slice(origin)), BYTES(buffer_slice(&sealed))));
    store->erases_key = true;
    buffer_free(&sealed);
}

void store_drop_refresh_token(struct store *store, const char *name, const struct digest *spared)
{
    struct slice origin = spared ? digest_slice(spared) : SLICE("none");
    database_run(store, "DELETE FROM refresh_tokens WHERE name = ? AND origin != ?",
                 VALUES(TEXT(name), BYTES(origin)));
    store->erases_key = true;
}

struct digest store_mint_basis(const struct store *store, const struct secret *material,
                               const struct digest *settings)
{
    struct digest key = hmac(&store->fingerprint_key, "settings", digest_slice(settings));
    return secret_digest(material, &key, "basis");
}

bool store_get_mint(struct store *store, const char *name, struct mint_record *record, struct error *error)
{
    struct rows *row = database_query(
        store, "SELECT node, basis, asked, expires, sealed FROM mints WHERE name = ?", VALUES(TEXT(name)));
    for (*record = (struct mint_record){ 0 }; database_next(store, row);) {
        column_text(store, row, 0, record->node, sizeof record->node);
        record->asked = column_number(row, 2);
        record->expires = column_number(row, 3);
        if (column_bytes(row, 1).len == DIGEST_SIZE && column_bytes(row, 4).len > 0) {
            memcpy(record->basis.bytes, column_bytes(row, 1).ptr, DIGEST_SIZE);
            record->token = column_secret(store, row, 4, (struct seal_label){ "minted token", name });
        }
    }
    return database_end_read(store, error);
}

void store_put_mint(struct store *store, const char *name, const struct mint_record *record)
{
    struct buffer sealed =
        record->token
            ? database_seal_secret(store, (struct seal_label){ "minted token", name }, record->token)
            : (struct buffer){ 0 };
    database_note_change(store, TOPIC_MINT, 0, name);
    database_run(store, "DELETE FROM mints WHERE name = ?", VALUES(TEXT(name)));
    database_run(store, "INSERT INTO mints VALUES (?, ?, ?, ?, ?, ?)",
                 VALUES(TEXT(name), TEXT(record->node), BYTES(digest_slice(&record->basis)),
                        NUMBER(record->asked), NUMBER(record->expires), BYTES(buffer_slice(&sealed))));
    buffer_free(&sealed);
}

bool store_each_capture(struct store *store, uint64_t only,
                        bool (*visit)(void *context, const struct capture_record *record), void *context,
                        struct error *error)
{
    struct rows *row = database_query(
        store,
        "SELECT sandbox, credential, field, time, sealed FROM captures WHERE sandbox BETWEEN ? AND ? ORDER BY time",
        VALUES(SPAN(only)));
    while (database_next(store, row)) {
        struct capture_record record = { .sandbox_id = column_count(row, 0),
                                         .field = (unsigned)column_number(row, 2),
                                         .time = column_number(row, 3) };
        struct buffer token = { 0 };
        column_text(store, row, 1, record.credential, NAME_SIZE);
        column_unseal(store, row, 4, (struct seal_label){ "captured token", id_text(record.sandbox_id).text },
                      &token);
        record.token = buffer_slice(&token);
        database_note_visit(store, store->failed || visit(context, &record));
        buffer_free(&token);
    }
    return database_end_read(store, error);
}

void store_put_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured)
{
    struct buffer sealed = database_seal_secret(
        store, (struct seal_label){ "captured token", id_text(sandbox_id).text }, captured->token);
    database_note_change(store, TOPIC_CAPTURES, sandbox_id, "");
    database_run(store, "INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                 VALUES(NUMBER(sandbox_id), NUMBER(captured->id), TEXT(captured->credential),
                        NUMBER(captured->field), NUMBER(captured->time), BYTES(buffer_slice(&sealed))));
    buffer_free(&sealed);
}

void store_drop_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured)
{
    database_run(store, "DELETE FROM captures WHERE sandbox = ? AND id = ?",
                 VALUES(NUMBER(sandbox_id), NUMBER(captured->id)));
    store->erases_key = true;
}
