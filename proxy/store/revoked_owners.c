#include "keygate/store/revoked_owners.h"

#include "database.h"

bool store_each_revoked_owner(struct store *store,
                              bool (*visit)(void *context, const struct revoked_owner *owner), void *context,
                              struct error *error)
{
    struct rows *row = database_query(
        store, "SELECT name, revoked, barred, lifted FROM revoked_owners ORDER BY revoked", NULL);
    while (database_next(store, row)) {
        struct revoked_owner owner = {
            .revoked = column_number(row, 1),
            .barred = column_number(row, 2),
            .lifted = column_number(row, 3),
        };
        column_text(store, row, 0, owner.name, NAME_SIZE);
        database_note_visit(store, store->failed || visit(context, &owner));
    }
    return database_end_read(store, error);
}

void store_put_revoked_owner(struct store *store, const struct revoked_owner *owner)
{
    database_note_change(store, TOPIC_TOKENS, 0, "");
    database_run(store, "DELETE FROM revoked_owners WHERE name = ?", VALUES(TEXT(owner->name)));
    database_run(
        store, "INSERT INTO revoked_owners (name, revoked, barred, lifted) VALUES (?, ?, ?, ?)",
        VALUES(TEXT(owner->name), NUMBER(owner->revoked), NUMBER(owner->barred), NUMBER(owner->lifted)));
}
