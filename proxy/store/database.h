/* The connection under a store, with statements that keep the first failure. Their SQL suits both engines.
 * SQLite 3.34 lacks RETURNING, so only what a shared store alone runs may have it. */
#pragma once

#include "seal.h"

#include "keygate/store/fleet.h"

struct value {
    enum { VALUE_END, VALUE_NULL, VALUE_NUMBER, VALUE_TEXT, VALUE_BYTES } type;
    int64_t number;
    struct slice bytes;
};

#define NUMBER(n) ((struct value){ VALUE_NUMBER, (int64_t)(n), { 0 } })
#define TEXT(text) ((struct value){ VALUE_TEXT, 0, slice_of(text) })
#define BYTES(slice) ((struct value){ (slice).len > 0 ? VALUE_BYTES : VALUE_NULL, 0, (slice) })
#define VALUES(...) ((const struct value[]){ __VA_ARGS__, { VALUE_END, 0, { 0 } } })
/* For BETWEEN ? AND ?: one sandbox, or all for 0. */
#define SPAN(id) NUMBER(id), NUMBER((id) ? (int64_t)(id) : INT64_MAX)

enum { PARAMETERS_MAX = 24 };

/* A result. Each engine's own has this as its first member. */
struct rows {
    const struct engine *engine;
};

enum transaction { TRANSACTION_WRITE, TRANSACTION_ALONE, TRANSACTION_SNAPSHOT };

struct engine {
    struct rows *(*query)(struct store *store, const char *sql, const struct value *values);
    bool (*next)(struct store *store, struct rows *rows);
    struct value (*column)(struct rows *rows, int column);
    uint64_t (*changes)(struct store *store, struct rows *rows); /* once next() is false */
    void (*finish)(struct store *store, struct rows *rows);
    void (*run_script)(struct store *store, const char *sql);
    void (*begin)(struct store *store, enum transaction kind);
    /* After COMMIT, or in its stead. */
    void (*end)(struct store *store);
    int (*format)(struct store *store); /* 0 if there are no tables */
    void (*set_format)(struct store *store, int version);
    void (*close)(struct store *store);
};

struct store {
    const struct engine *engine;
    void *connection;
    bool is_shared, is_locked;
    bool is_overlapped;            /* it is a file that other processes use too */
    char home_id[HOME_ID_LEN + 1]; /* whose checkpoint it keeps, if it is shared */
    struct digest data_key, seal_key, fingerprint_key, audit_key;
    bool failed;
    struct error failure;

    bool erases_key;        /* in this transaction */
    uint64_t revision;      /* that this transaction has taken, or 0 */
    uint64_t last_revision; /* that has been committed under the lock, or 0 */
};

/* sqlite.c and postgres.c. Each sets the engine, and gives any failure to the store. */
void sqlite_connect(struct store *store, const char *path);
/* To a private copy of the file. */
void sqlite_connect_to_copy(struct store *store, const char *path);
void postgres_connect(struct store *store, const char *url);
/* As store_lock(). Any failure is the store's. */
void postgres_lock(struct store *store, millis patience);
void postgres_unlock(struct store *store);

/* schema.c. The first goes inside database_begin_alone(), since another process may have done it first. */
void schema_migrate(struct store *store);
void schema_check(struct store *store);
void schema_upgrade(struct store *store);

/* open.c. The first makes an empty temporary file beside `path`. The second commits, closes it and gives it
 * its name.
 */
MUST_USE struct store *store_new_file(const char *path, struct file_path *temporary, struct error *error);
MUST_USE bool store_finish_file(struct store *store, const char *temporary, const char *path,
                                struct error *error);

/* data_key.c. These give any failure to the store. The first also brings it up to date. */
void store_unlock_data(struct store *store, const struct digest *master_key);
/* Whether it is the newest master key. If so, the data key is in use. */
MUST_USE bool store_try_master_key(struct store *store, const struct digest *master_key);
void store_use_data_key(struct store *store, const struct digest *data_key);
struct buffer store_wrap_data_key(struct store *store, const struct digest *master_key);

PRINTF_LIKE(2, 3) void database_fail(struct store *store, const char *format, ...);

/* `values` may be NULL. The result may be NULL too, which database_next() takes. */
MUST_USE struct rows *database_query(struct store *store, const char *sql, const struct value *values);
/* Steps to the next row. Once it returns false, the result is gone. */
MUST_USE bool database_next(struct store *store, struct rows *rows);
/* Gives up the rest of a result. */
void database_stop(struct store *store, struct rows *rows);
void database_run(struct store *store, const char *sql, const struct value *values);
/* Runs an INSERT, UPDATE or DELETE, and says how many rows it has changed. */
uint64_t database_change(struct store *store, const char *sql, const struct value *values);
/* The first column of the last row, or 0. */
int64_t database_number(struct store *store, const char *sql, const struct value *values);
void database_run_script(struct store *store, const char *sql);
/* A transaction that needs no store_lock(), and shuts out any other of its kind. */
void database_begin_alone(struct store *store);
/* Tells other nodes, if there can be any, what this transaction changes. */
void database_note_change(struct store *store, enum change_topic topic, uint64_t sandbox_id,
                          const char *name);

/* For a visitor's result, which is false without memory. */
void database_note_visit(struct store *store, bool ok);
/* A read is outside any transaction, so this reports its failure and clears it. */
MUST_USE bool database_end_read(struct store *store, struct error *error);

/* NULL reads as 0, or as empty. */
struct value column_value(struct rows *row, int column);
int64_t column_number(struct rows *row, int column);
uint64_t column_count(struct rows *row, int column);
struct slice column_bytes(struct rows *row, int column);
/* Text that does not fit is a failure of the store. */
void column_text(struct store *store, struct rows *row, int column, char *out, size_t size);

/* The result is the caller's to buffer_free(). */
struct buffer database_seal(struct store *store, struct seal_label label, struct slice plain);
void column_unseal(struct store *store, struct rows *row, int column, struct seal_label label,
                   struct buffer *out);
/* The same two for a key. The second gives NULL after a failure. */
struct buffer database_seal_secret(struct store *store, struct seal_label label, const struct secret *key);
MUST_USE struct secret *column_secret(struct store *store, struct rows *row, int column,
                                      struct seal_label label);

/* The name under which what belongs to a sandbox is sealed. */
struct id_text {
    char text[24];
};

struct id_text id_text(uint64_t sandbox_id);
