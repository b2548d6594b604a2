#include "keygate/store/sorter.h"

#include <sqlite3.h>
#include <stdlib.h>

struct sorter {
    sqlite3 *database;
    sqlite3_stmt *insert, *find, *select;
    int status; /* SQLITE_OK, SQLITE_DONE after the last value, or the first failure */
    uint64_t repeats;
};

static const char setup[] = "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE; PRAGMA secure_delete = OFF;"
                            "CREATE TABLE records (key BLOB, identity BLOB UNIQUE, value BLOB);"
                            "CREATE INDEX records_by_key ON records (key); BEGIN;";

struct sorter *sorter_open(struct error *error)
{
    struct sorter *sorter = calloc(1, sizeof *sorter);
    if (!sorter) {
        error_format(error, "out of memory");
        return NULL;
    }
    sorter->status = sqlite3_open("", &sorter->database);
    if (sorter->status == SQLITE_OK)
        sorter->status = sqlite3_exec(sorter->database, setup, NULL, NULL, NULL);
    if (sorter->status == SQLITE_OK)
        sorter->status = sqlite3_prepare_v2(
            sorter->database, "INSERT OR IGNORE INTO records VALUES (?, ?, ?)", -1, &sorter->insert, NULL);
    if (sorter->status == SQLITE_OK)
        sorter->status = sqlite3_prepare_v2(sorter->database, "SELECT value FROM records WHERE identity = ?",
                                            -1, &sorter->find, NULL);
    if (sorter->status == SQLITE_OK)
        sorter->status = sqlite3_prepare_v2(sorter->database, "SELECT value FROM records ORDER BY key, rowid",
                                            -1, &sorter->select, NULL);
    if (sorter_is_sound(sorter, error))
        return sorter;
    sorter_close(sorter);
    return NULL;
}

bool sorter_add(struct sorter *sorter, struct sorter_record record)
{
    const struct slice columns[] = { record.key, record.identity, record.value };
    sqlite3_reset(sorter->find);
    for (size_t i = 0; sorter->status == SQLITE_OK && i < COUNT_OF(columns); i++)
        sorter->status =
            sqlite3_bind_blob64(sorter->insert, (int)i + 1, columns[i].len ? columns[i].ptr : NULL,
                                columns[i].len, SQLITE_STATIC);
    if (sorter->status != SQLITE_OK)
        return false;
    sqlite3_step(sorter->insert);
    sorter->status = sqlite3_reset(sorter->insert);
    bool is_new = sqlite3_changes(sorter->database) > 0;
    sorter->repeats += !is_new;
    return is_new && sorter->status == SQLITE_OK;
}

static bool next_value(struct sorter *sorter, sqlite3_stmt *query, struct slice *value)
{
    int status = sorter->status == SQLITE_OK ? sqlite3_step(query) : sorter->status;
    if (status != SQLITE_ROW) {
        sorter->status = status;
        return false;
    }
    value->ptr = sqlite3_column_blob(query, 0);
    value->len = (size_t)sqlite3_column_bytes(query, 0);
    if (!value->ptr && sqlite3_errcode(sorter->database) == SQLITE_NOMEM)
        sorter->status = SQLITE_NOMEM;
    return sorter->status == SQLITE_OK;
}

bool sorter_repeated_value(struct sorter *sorter, struct slice identity, struct slice *value)
{
    if (sorter->status == SQLITE_OK)
        sorter->status = sqlite3_bind_blob64(sorter->find, 1, identity.ptr, identity.len, SQLITE_STATIC);
    return next_value(sorter, sorter->find, value);
}

bool sorter_next(struct sorter *sorter, struct slice *value)
{
    return next_value(sorter, sorter->select, value);
}

bool sorter_is_sound(const struct sorter *sorter, struct error *error)
{
    return sorter->status == SQLITE_OK || sorter->status == SQLITE_DONE ||
           FAIL(error, "cannot sort in a temporary file: %s; set TMPDIR to a folder with room",
                sqlite3_errstr(sorter->status));
}

uint64_t sorter_repeats(const struct sorter *sorter)
{
    return sorter->repeats;
}

void sorter_close(struct sorter *sorter)
{
    if (!sorter)
        return;
    sqlite3_finalize(sorter->insert);
    sqlite3_finalize(sorter->find);
    sqlite3_finalize(sorter->select);
    sqlite3_close(sorter->database);
    free(sorter);
}
