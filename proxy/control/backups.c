#include "keygate/control/backups.h"

#include "commit.h"

#include "keygate/control/authority.h"

#define LOCK_PATIENCE (5 * SECOND)

bool backup_make(const struct store_place *place, const char *path, struct backup_summary *summary,
                 struct error *error)
{
    if (file_exists(path))
        return FAIL(error, "%s exists; name a new file", path);
    struct buffer certificate = { 0 }, key = { 0 };
    struct authority_record own;
    bool has_own = file_exists(home_file(place->home, HOME_CA_KEY).text);
    struct store *store = !has_own || authority_read_own(place->home, &certificate, &key, &own, error)
                              ? store_open(place, error)
                              : NULL;
    bool ok = store && store_backup(store, path, has_own ? &own : NULL, summary, error);
    store_close(store);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

static bool read_key_file(const char *path, struct digest *key, struct error *error)
{
    struct buffer text = { .sensitive = true };
    /* The path is not quoted back: it may be the key itself. */
    bool ok = (file_exists(path) || FAIL_ERRNO(error, "cannot read the file of --master-key")) &&
              file_read(path, &text, error) && master_key_parse(buffer_slice(&text), path, key, error);
    buffer_free(&text);
    return ok;
}

static bool lock_if_shared(struct store *store, struct error *error)
{
    enum lock_result result = store_is_shared(store) ? LOCK_BUSY : LOCK_TAKEN;
    for (int i = 0; i < LOCK_TRIES && result == LOCK_BUSY; i++)
        result = store_lock(store, LOCK_PATIENCE, error);
    return result == LOCK_TAKEN;
}

static bool merge(const struct store_place *place, const char *path, const char *key_path,
                  struct backup_summary *summary, struct error *error)
{
    struct digest master_key, backup_key;
    struct restore_order order = { path, key_path ? &backup_key : &master_key, &master_key };
    bool ok = master_key_read(place, &master_key, error) &&
              (!key_path || read_key_file(key_path, &backup_key, error));
    struct store *store = ok ? store_open(place, error) : NULL;
    ok = store && lock_if_shared(store, error) && store_restore(store, &order, summary, error);
    if (store && store_is_locked(store))
        store_unlock(store);
    store_close(store);
    explicit_bzero(&master_key, sizeof master_key);
    explicit_bzero(&backup_key, sizeof backup_key);
    return ok;
}

static void on_confirmed(struct control *control, struct confirmation *confirmation, json_t *nodes)
{
    (void)control;
    (void)confirmation;
    json_decref(nodes);
}

/* The line is written afterwards, since a store that was empty takes on the backup's key for the log. */
bool backup_restore(const struct store_place *place, struct change *change, const char *path,
                    const char *key_path, struct backup_summary *summary)
{
    if (!merge(place, path, key_path, summary, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was restored", change->error.text);
    struct control control;
    struct confirmation confirmation = { .done = on_confirmed };
    bool ok = control_open(&control, place->home, false, &change->error);
    if (ok && control.fleet.is_shared) {
        fleet_await(&control, &confirmation);
        fleet_await_all(&control);
    }
    ok = ok && log_admin_action(&control, change->actor,
                                (struct admin_action){ .action = "store.restore", .target = path }, true,
                                &change->error);
    control_close(&control);
    return ok || CHANGE_FAIL(change, CHANGE_FAILED, "the backup was restored, but %s", change->error.text);
}
