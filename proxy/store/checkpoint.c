/* What the audit log keeps in the store: its key, and how far it had come. */
#include "database.h"

#include "keygate/os/clock.h"
#include "keygate/os/node.h"

struct digest store_audit_key(const struct store *store)
{
    return store->audit_key;
}

bool store_get_checkpoint(struct store *store, struct checkpoint *checkpoint, struct file_path *log_path,
                          struct error *error)
{
    *checkpoint = (struct checkpoint){ 0 };
    log_path->text[0] = '\0';
    struct rows *row = store->is_shared
                           ? database_query(store, "SELECT seq, mac, path FROM checkpoints WHERE home = ?",
                                            VALUES(TEXT(store->home_id)))
                           : database_query(store, "SELECT audit_seq, audit_mac, audit_path FROM meta", NULL);
    while (database_next(store, row)) {
        checkpoint->seq = column_count(row, 0);
        column_text(store, row, 1, checkpoint->mac, sizeof checkpoint->mac);
        column_text(store, row, 2, log_path->text, sizeof log_path->text);
    }
    return database_end_read(store, error);
}

/* A node that has not written since format 10 has no name, and is left out. */
bool store_list_log_heads(struct store *store, struct arena *arena, struct log_heads *heads,
                          struct error *error)
{
    struct log_head own = { .saved = NEVER, .is_own = true };
    struct file_path path;
    if (!store->is_shared) {
        if (!store_get_checkpoint(store, &own.checkpoint, &path, error))
            return false;
        if (own.checkpoint.seq > 0)
            ARENA_PUSH(arena, heads, own);
        return !arena->failed || FAIL(error, "out of memory");
    }
    struct rows *row = database_query(
        store,
        "SELECT seq, mac, node, began, saved, home FROM checkpoints WHERE node <> '' OR home = ? ORDER BY node",
        VALUES(TEXT(store->home_id)));
    while (database_next(store, row)) {
        struct log_head head = { .checkpoint.seq = column_count(row, 0),
                                 .began = column_number(row, 3),
                                 .saved = column_number(row, 4),
                                 .is_own = slice_equal(column_bytes(row, 5), slice_of(store->home_id)) };
        column_text(store, row, 1, head.checkpoint.mac, sizeof head.checkpoint.mac);
        column_text(store, row, 2, head.node, sizeof head.node);
        ARENA_PUSH(arena, heads, head);
    }
    return database_end_read(store, error) && (!arena->failed || FAIL(error, "out of memory"));
}

void store_put_checkpoint(struct store *store, const struct checkpoint *checkpoint, const char *log_path)
{
    struct node_name node = node_name();
    millis now = clock_wall();
    if (store->is_shared)
        database_run(
            store,
            "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (home) DO UPDATE SET seq = excluded.seq, mac = excluded.mac, path = excluded.path, node = excluded.node, saved = excluded.saved",
            VALUES(TEXT(store->home_id), NUMBER(checkpoint->seq), TEXT(checkpoint->mac),
                   BYTES(slice_of(log_path)), TEXT(node.text), NUMBER(now), NUMBER(now)));
    else
        database_run(store, "UPDATE meta SET audit_seq = ?, audit_mac = ?, audit_path = ?",
                     VALUES(NUMBER(checkpoint->seq), TEXT(checkpoint->mac), TEXT(log_path)));
}
