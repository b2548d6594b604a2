/*
 * The master key seals one random data key, from which the keys for sealing, fingerprints and the audit chain
 * are derived.
 */
#include "database.h"

#include "keygate/os/clock.h"

#include <stdio.h>

static const struct seal_label data_key_label = { "data key", "" };

void store_use_data_key(struct store *store, const struct digest *data_key)
{
    store->data_key = *data_key;
    store->seal_key = hmac(data_key, "seal", SLICE(""));
    store->fingerprint_key = hmac(data_key, "fingerprint", SLICE(""));
    store->audit_key = hmac(data_key, "audit", SLICE(""));
}

struct buffer store_wrap_data_key(struct store *store, const struct digest *master_key)
{
    struct buffer sealed = { 0 };
    if (!seal(master_key, data_key_label, digest_slice(&store->data_key), &sealed))
        database_fail(store, "cannot encrypt");
    return sealed;
}

static bool unwrap(struct store *store, const char *sql, const struct value *values,
                   const struct digest *master_key)
{
    struct buffer plain = { .sensitive = true };
    bool opened = false;
    for (struct rows *row = database_query(store, sql, values); database_next(store, row);)
        opened = unseal(master_key, data_key_label, column_bytes(row, 0), &plain) && plain.len == DIGEST_SIZE;
    if (opened)
        store_use_data_key(store, (const struct digest *)buffer_slice(&plain).ptr);
    buffer_free(&plain);
    return opened;
}

bool store_try_master_key(struct store *store, const struct digest *master_key)
{
    return unwrap(store, "SELECT data_key FROM meta", NULL, master_key);
}

/* With a wrong key, an older store is not upgraded. */
void store_unlock_data(struct store *store, const struct digest *master_key)
{
    enum { FORMAT_WITH_OVERLAP = 6 };
    schema_check(store);
    if (!store_try_master_key(store, master_key) &&
        !(store->engine->format(store) >= FORMAT_WITH_OVERLAP &&
          unwrap(store, "SELECT old_data_key FROM meta WHERE old_data_key_until > ?",
                 VALUES(NUMBER(clock_wall())), master_key)))
        database_fail(store, "the master key (" HOME_MASTER_KEY
                             ", unless the policy names another) is not the one that opens it");
    schema_upgrade(store);
}

void store_put_master_key(struct store *store, const struct digest *master_key, millis old_until)
{
    struct buffer sealed = store_wrap_data_key(store, master_key);
    database_run(store, "UPDATE meta SET old_data_key = data_key, old_data_key_until = ?, data_key = ?",
                 VALUES(NUMBER(old_until), BYTES(buffer_slice(&sealed))));
    store->erases_key = true;
    buffer_free(&sealed);
}

bool store_settle_master_key(struct store *store, const struct home *home, struct error *error)
{
    struct file_path path = home_file(home, HOME_MASTER_KEY),
                     temporary = home_file(home, HOME_MASTER_KEY_NEW);
    struct digest key;
    if (!file_exists(temporary.text))
        return true;
    struct error cause;
    if (!master_key_read_file(temporary.text, &key, &cause))
        return FAIL(
            error,
            "%s. An interrupted rotation left it: mend it, or move it away to go on with " HOME_MASTER_KEY,
            cause.text);
    bool is_in_force = store_try_master_key(store, &key);
    explicit_bzero(&key, sizeof key);
    if (!database_end_read(store, error))
        return false;
    if (is_in_force && rename(temporary.text, path.text) != 0)
        return FAIL_ERRNO(error, "the master key is now in %s, which cannot be renamed to " HOME_MASTER_KEY,
                          temporary.text);
    folder_sync_for(path.text);
    return true;
}

void store_end_master_key(struct store *store, millis old_until)
{
    database_run(store, "UPDATE meta SET old_data_key_until = ?", VALUES(NUMBER(old_until)));
}

void store_forget_master_key(struct store *store, millis now)
{
    store->erases_key |=
        database_change(
            store,
            "UPDATE meta SET old_data_key = NULL WHERE old_data_key IS NOT NULL AND old_data_key_until <= ?",
            VALUES(NUMBER(now))) != 0;
}
