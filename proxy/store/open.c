/* Making and opening a store. */
#include "database.h"

#include "keygate/base/encoding.h"
#include "keygate/base/locked.h"

#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct store *store_new(struct error *error)
{
    struct store *store = locked_alloc(sizeof *store); /* for its data key */
    if (!store)
        error_format(error, "out of memory");
    return store;
}

/* `like` is a store whose data key to keep, or NULL. */
static void write_schema(struct store *store, const struct store *like, const struct digest *master_key)
{
    if (like)
        store->data_key = like->data_key;
    else if (RAND_priv_bytes((unsigned char *)store->data_key.bytes, DIGEST_SIZE) != 1)
        database_fail(store, "there is no randomness");
    struct buffer sealed = store_wrap_data_key(store, master_key);
    schema_migrate(store);
    database_run(store, "INSERT INTO meta (data_key) VALUES (?)", VALUES(BYTES(buffer_slice(&sealed))));
    buffer_free(&sealed);
}

/* It is built under another name, so that a crash leaves no half-made store. SQLite keeps the file's mode. */
struct store *store_new_file(const char *path, struct file_path *temporary, struct error *error)
{
    struct store *store = store_new(error);
    int fd = store ? file_open_temporary(path, temporary, error) : -1;
    if (fd < 0) {
        locked_free(store, sizeof *store);
        return NULL;
    }
    close(fd);
    sqlite_connect(store, temporary->text);
    return store;
}

bool store_finish_file(struct store *store, const char *temporary, const char *path, struct error *error)
{
    bool ok = store_commit(store, error);
    store_close(store);
    ok = ok && (rename(temporary, path) == 0 || FAIL_ERRNO(error, "cannot write %s", path));
    if (!ok)
        remove(temporary);
    folder_sync_for(path);
    return ok;
}

static bool create_file(const struct store_place *place, struct error *error)
{
    struct file_path path = home_file(place->home, HOME_STORE), temporary;
    struct digest master_key;
    struct store *store =
        master_key_read(place, &master_key, error) ? store_new_file(path.text, &temporary, error) : NULL;
    if (store) {
        database_run_script(store, "PRAGMA journal_mode = WAL");
        store_begin(store);
        write_schema(store, NULL, &master_key);
    }
    explicit_bzero(&master_key, sizeof master_key);
    return store && store_finish_file(store, temporary.text, path.text, error);
}

static bool check_open(const struct store_place *place, struct store *store, struct error *error)
{
    return !store->failed ||
           FAIL(error, "cannot open %s: %s",
                store->is_shared ? "the store in PostgreSQL" : home_file(place->home, HOME_STORE).text,
                store->failure.text);
}

static bool look_for_store(const struct store_place *place, bool *exists, struct error *error)
{
    *exists = file_exists(home_file(place->home, HOME_STORE).text);
    struct store *store = place->settings.url ? store_new(error) : NULL;
    if (!store)
        return !place->settings.url;
    postgres_connect(store, place->settings.url);
    *exists = store->engine->format(store) != 0;
    bool ok = check_open(place, store, error);
    store_close(store);
    return ok;
}

bool store_create(const struct store_place *place, struct error *error)
{
    struct file_path key_path = home_file(place->home, HOME_MASTER_KEY);
    struct digest key;
    bool exists, has_key = place->settings.master_key_line || file_exists(key_path.text);
    if (!look_for_store(place, &exists, error))
        return false;
    if (exists && !has_key)
        return FAIL(error, "%s is missing, and a new one could not open the store; %s", key_path.text,
                    place->settings.url ? "copy it from another node" : "restore it");
    bool ok = has_key || key_file_create(key_path.text, "", &key, error);
    explicit_bzero(&key, sizeof key);
    if (!ok || !place->settings.url)
        return ok && (exists || create_file(place, error));
    struct store *store = store_open(place, error);
    store_close(store);
    return store != NULL;
}

/* It keeps the keys of the home's own store, if there is one, so that the audit log's chain goes on. */
static void create_shared(const struct store_place *place, struct store *store,
                          const struct digest *master_key)
{
    struct store own = { 0 };
    struct error error;
    sqlite_connect(&own, home_file(place->home, HOME_STORE).text);
    bool has_own = store_try_master_key(&own, master_key);
    database_begin_alone(store);
    if (store->engine->format(store) == 0)
        write_schema(store, has_own ? &own : NULL, master_key);
    if (!store_commit(store, &error))
        database_fail(store, "its tables cannot be made: %s", error.text);
    own.engine->close(&own);
    explicit_bzero(&own, sizeof own);
}

/* Each home has a log, and so a checkpoint, of its own. */
static void name_home(const struct home *home, struct store *store)
{
    struct file_path path = home_file(home, HOME_ID);
    struct buffer text = { 0 };
    struct error error;
    char chance[HOME_ID_LEN / 2] = "";
    bool is_new = !file_exists(path.text) && RAND_bytes((unsigned char *)chance, sizeof chance) == 1;
    hex_encode((struct slice){ chance, sizeof chance }, store->home_id);
    if (!(is_new ? file_replace(path.text, slice_of(store->home_id), 0600, &error)
                 : file_read(path.text, &text, &error)))
        database_fail(store, "%s", error.text);
    else if (!is_new &&
             !slice_to_string(slice_first_line(buffer_slice(&text)), store->home_id, sizeof store->home_id))
        database_fail(store, "%s is damaged", path.text);
    buffer_free(&text);
}

/* A crash may have come between the commit of a new master key and its file getting the name. A draft that
 * cannot be read matters only if it is needed. */
static void finish_rotation(const struct store_place *place, struct store *store, struct digest *master_key)
{
    struct error error;
    if (!store->failed && !place->settings.master_key_line &&
        file_exists(home_file(place->home, HOME_MASTER_KEY_NEW).text) &&
        !(store_settle_master_key(store, place->home, &error) &&
          master_key_read(place, master_key, &error)) &&
        !store_try_master_key(store, master_key))
        database_fail(store, "%s", error.text);
}

struct store *store_open(const struct store_place *place, struct error *error)
{
    struct digest master_key;
    struct store *store = master_key_read(place, &master_key, error) ? store_new(error) : NULL;
    if (store && place->settings.url) {
        postgres_connect(store, place->settings.url);
        if (store->engine->format(store) == 0 && !store->failed)
            create_shared(place, store, &master_key);
        name_home(place->home, store);
    } else if (store) {
        sqlite_connect(store, home_file(place->home, HOME_STORE).text);
    }
    if (store) {
        finish_rotation(place, store, &master_key);
        store_unlock_data(store, &master_key);
    }
    explicit_bzero(&master_key, sizeof master_key);
    if (!store || check_open(place, store, error))
        return store;
    store_close(store);
    return NULL;
}

bool store_try_opening(const struct store_place *place, struct error *error)
{
    struct digest master_key;
    struct store *store = master_key_read(place, &master_key, error) ? store_new(error) : NULL;
    if (store && !place->settings.url) {
        sqlite_connect_to_copy(store, home_file(place->home, HOME_STORE).text);
        store_unlock_data(store, &master_key);
    } else if (store) {
        postgres_connect(store, place->settings.url);
        if (store->engine->format(store) != 0)
            schema_check(store);
    }
    explicit_bzero(&master_key, sizeof master_key);
    bool ok = store && check_open(place, store, error);
    store_close(store);
    return ok;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store->engine->close(store);
    locked_free(store, sizeof *store);
}
