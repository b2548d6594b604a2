/* The engine for a store in one file. */
#include "database.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUSY_TIMEOUT_MS = 1000 };

struct statement {
    struct rows rows;
    sqlite3_stmt *handle;
};

static const struct engine engine;

static sqlite3_stmt *handle_of(struct rows *rows)
{
    return CONTAINER_OF(rows, struct statement, rows)->handle;
}

static int check(struct store *store, int result)
{
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        database_fail(store, "%s", sqlite3_errmsg(store->connection));
    return result;
}

static int bind_value(sqlite3_stmt *handle, int index, const struct value *value)
{
    const char *bytes = value->bytes.len > 0 ? value->bytes.ptr : "";
    if (value->type == VALUE_NUMBER)
        return sqlite3_bind_int64(handle, index, value->number);
    if (value->type == VALUE_TEXT)
        return sqlite3_bind_text(handle, index, bytes, (int)value->bytes.len, SQLITE_TRANSIENT);
    if (value->type == VALUE_BYTES)
        return sqlite3_bind_blob(handle, index, bytes, (int)value->bytes.len, SQLITE_TRANSIENT);
    return sqlite3_bind_null(handle, index);
}

static struct rows *query(struct store *store, const char *sql, const struct value *values)
{
    struct statement *statement = malloc(sizeof *statement);
    database_note_visit(store, statement != NULL);
    if (!statement)
        return NULL;
    *statement = (struct statement){ { &engine }, NULL };
    check(store, sqlite3_prepare_v2(store->connection, sql, -1, &statement->handle, NULL));
    for (int i = 0; statement->handle && values && values[i].type != VALUE_END; i++)
        check(store, bind_value(statement->handle, i + 1, &values[i]));
    return &statement->rows;
}

static bool next(struct store *store, struct rows *rows)
{
    return check(store, sqlite3_step(handle_of(rows))) == SQLITE_ROW;
}

static struct value column(struct rows *rows, int index)
{
    sqlite3_stmt *handle = handle_of(rows);
    int type = sqlite3_column_type(handle, index);
    if (type == SQLITE_INTEGER)
        return NUMBER(sqlite3_column_int64(handle, index));
    const char *bytes = sqlite3_column_blob(handle, index);
    return (struct value){ type == SQLITE_NULL   ? VALUE_NULL
                           : type == SQLITE_TEXT ? VALUE_TEXT
                                                 : VALUE_BYTES,
                           0,
                           { bytes, bytes ? (size_t)sqlite3_column_bytes(handle, index) : 0 } };
}

static uint64_t changes(struct store *store, struct rows *rows)
{
    (void)rows;
    return (uint64_t)sqlite3_changes(store->connection);
}

static void finish(struct store *store, struct rows *rows)
{
    (void)store;
    sqlite3_finalize(handle_of(rows));
    free(rows);
}

static void run_script(struct store *store, const char *sql)
{
    check(store, sqlite3_exec(store->connection, sql, NULL, NULL, NULL));
}

static void begin(struct store *store, enum transaction kind)
{
    database_run_script(store, kind == TRANSACTION_SNAPSHOT ? "BEGIN" : "BEGIN IMMEDIATE");
}

/* secure_delete has zeroed an old key in the new page, but earlier pages linger in the write-ahead log. */
static void end(struct store *store)
{
    if (!sqlite3_get_autocommit(store->connection))
        sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    else if (store->erases_key && !store->failed)
        sqlite3_wal_checkpoint_v2(store->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

static int format(struct store *store)
{
    return (int)database_number(store, "PRAGMA user_version", NULL);
}

static void set_format(struct store *store, int version)
{
    char sql[40];
    snprintf(sql, sizeof sql, "PRAGMA user_version = %d", version);
    database_run_script(store, sql);
}

static void close_connection(struct store *store)
{
    sqlite3_close(store->connection);
}

static const struct engine engine = { query, next, column, changes,    finish,          run_script,
                                      begin, end,  format, set_format, close_connection };

void sqlite_connect(struct store *store, const char *path)
{
    sqlite3 *db = NULL;
    int result = sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL);
    store->engine = &engine;
    store->connection = db;
    if (check(store, result) == SQLITE_OK)
        sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    database_run_script(store,
                        "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON");
    if (path[0]) /* a confined server cannot write in the system's temporary folder */
        database_run_script(store, "PRAGMA temp_store = MEMORY");
}

void sqlite_connect_to_copy(struct store *store, const char *path)
{
    sqlite3 *original = NULL;
    sqlite_connect(store, ""); /* a temporary file */
    if (sqlite3_open_v2(path, &original, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK)
        database_fail(store, "%s", sqlite3_errmsg(original));
    sqlite3_backup *copying =
        store->failed ? NULL : sqlite3_backup_init(store->connection, "main", original, "main");
    int result = copying ? sqlite3_backup_step(copying, -1) : SQLITE_ERROR;
    sqlite3_backup_finish(copying);
    if (result != SQLITE_DONE)
        database_fail(store, "%s", sqlite3_errstr(result));
    sqlite3_close(original);
}
