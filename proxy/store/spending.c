#include "keygate/store/spending.h"

#include "database.h"

#define SELECT_SPENDING                                                                                \
    "SELECT name, sandbox, began, spent,"                                                              \
    " (SELECT amount FROM holds WHERE holds.name = spending.name AND node = ?1),"                      \
    " (SELECT CAST(SUM(amount) AS BIGINT) FROM holds WHERE holds.name = spending.name AND node <> ?1)" \
    " FROM spending WHERE "

bool store_each_spending(struct store *store, const char *node_id, const char *only,
                         void (*visit)(void *context, const struct spending_record *record), void *context,
                         struct error *error)
{
    struct rows *row =
        only ? database_query(store, SELECT_SPENDING "name = ?2", VALUES(TEXT(node_id), TEXT(only)))
             : database_query(store, SELECT_SPENDING "name IN (SELECT name FROM holds WHERE node = ?1)",
                              VALUES(TEXT(node_id)));
    while (database_next(store, row)) {
        char name[SPENDING_NAME_SIZE] = "";
        column_text(store, row, 0, name, sizeof name);
        visit(context,
              &(struct spending_record){ name, column_count(row, 1), column_number(row, 2),
                                         column_count(row, 3), column_count(row, 4), column_count(row, 5) });
    }
    return database_end_read(store, error);
}

void store_put_spending(struct store *store, const struct spending_record *record)
{
    database_run(
        store,
        "INSERT INTO spending VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET began = excluded.began, spent = excluded.spent",
        VALUES(TEXT(record->name), NUMBER(record->sandbox_id), NUMBER(record->began), NUMBER(record->spent)));
}

void store_put_hold(struct store *store, const char *node_id, const struct spending_record *record)
{
    if (record->held_here == 0)
        database_run(store, "DELETE FROM holds WHERE name = ? AND node = ?",
                     VALUES(TEXT(record->name), TEXT(node_id)));
    else
        database_run(
            store,
            "INSERT INTO holds VALUES (?, ?, ?) ON CONFLICT (name, node) DO UPDATE SET amount = excluded.amount",
            VALUES(TEXT(record->name), TEXT(node_id), NUMBER(record->held_here)));
}

bool store_drop_holds(struct store *store, const char *node_id, struct error *error)
{
    database_run(store, "DELETE FROM holds WHERE node = ?", VALUES(TEXT(node_id)));
    return database_end_read(store, error);
}
