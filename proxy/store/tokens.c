#include "keygate/store/tokens.h"

#include "database.h"

struct digest store_token_fingerprint(const struct store *store, struct slice token)
{
    return hmac(&store->fingerprint_key, "admin token", token);
}

bool store_load_tokens(struct store *store, bool (*visit)(void *context, const struct token_record *record),
                       void *context, struct error *error)
{
    struct rows *row =
        database_query(store,
                       "SELECT name, fingerprint, created, expires, last_use, revoked, role, scope,"
                       " owner, set_values, self_approves FROM tokens ORDER BY created",
                       NULL);
    while (database_next(store, row)) {
        struct token_record record = {
            .created = column_number(row, 2),
            .expires = column_number(row, 3),
            .last_use = column_number(row, 4),
            .revoked = column_number(row, 5),
            .rights.self_approves = column_number(row, 10),
        };
        column_text(store, row, 0, record.name, NAME_SIZE);
        struct slice fingerprint = column_bytes(row, 1);
        column_text(store, row, 7, record.rights.profiles, sizeof record.rights.profiles);
        column_text(store, row, 8, record.rights.owner, NAME_SIZE);
        column_text(store, row, 9, record.rights.values, sizeof record.rights.values);
        if (fingerprint.len == DIGEST_SIZE && role_parse(column_bytes(row, 6), &record.rights.role))
            memcpy(record.fingerprint.bytes, fingerprint.ptr, DIGEST_SIZE);
        else
            database_fail(store, "admin token '%s' is damaged", record.name);
        database_note_visit(store, store->failed || visit(context, &record));
    }
    return database_end_read(store, error);
}

void store_put_token(struct store *store, const struct token_record *record)
{
    database_note_change(store, TOPIC_TOKENS, 0, "");
    database_run(store, "DELETE FROM tokens WHERE name = ?", VALUES(TEXT(record->name)));
    database_run(store,
                 "INSERT INTO tokens (name, fingerprint, created, expires, last_use, revoked, role, scope,"
                 " owner, set_values, self_approves) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 VALUES(TEXT(record->name), BYTES(digest_slice(&record->fingerprint)),
                        NUMBER(record->created), NUMBER(record->expires), NUMBER(record->last_use),
                        NUMBER(record->revoked), TEXT(role_names[record->rights.role]),
                        TEXT(record->rights.profiles), TEXT(record->rights.owner),
                        TEXT(record->rights.values), NUMBER(record->rights.self_approves)));
}

void store_put_token_use(struct store *store, const struct token_record *record)
{
    database_run(store, "UPDATE tokens SET last_use = ? WHERE fingerprint = ?",
                 VALUES(NUMBER(record->last_use), BYTES(digest_slice(&record->fingerprint))));
}
