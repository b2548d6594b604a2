/* Sandboxes, what has been taken from them, and what they have used. */
#include "database.h"

static struct digest unseal_seed(struct store *store, struct rows *row, const char *name)
{
    struct buffer plain = { .sensitive = true };
    struct digest seed = { { 0 } };
    if (!store->failed &&
        unseal(&store->seal_key, (struct seal_label){ "sandbox", name }, column_bytes(row, 1), &plain) &&
        plain.len == DIGEST_SIZE)
        memcpy(seed.bytes, buffer_slice(&plain).ptr, DIGEST_SIZE);
    else
        database_fail(store, "sandbox '%s' cannot be decrypted", name);
    buffer_free(&plain);
    return seed;
}

bool store_each_sandbox(struct store *store, uint64_t only, sandbox_visitor *visit, void *context,
                        struct error *error)
{
    struct rows *row = database_query(
        store,
        "SELECT name, sealed_seed, id, profile, source, created, ttl, expires, revoked, paused, allowed, denied,"
        " last_use, ceiling, is_run, owner, set_values, home, restarted_as, budgets, is_remote, lease_until"
        " FROM sandboxes WHERE id BETWEEN ? AND ? ORDER BY id",
        VALUES(SPAN(only)));
    while (database_next(store, row)) {
        struct sandbox_record record = {
            .id = column_count(row, 2),
            .restarted_as = column_count(row, 18),
            .has_source = column_bytes(row, 4).len > 0,
            .created = column_number(row, 5),
            .ttl = column_number(row, 6),
            .expires = column_number(row, 7),
            .revoked = column_number(row, 8),
            .paused = (enum pause)size_min(column_count(row, 9), PAUSE_BY_QUARANTINE),
            .is_run = column_number(row, 14),
            .is_remote = column_number(row, 20),
            .lease_until = column_number(row, 21),
            .usage = { column_count(row, 10), column_count(row, 11), column_number(row, 12) },
            .values = column_bytes(row, 16),
            .is_elsewhere = column_bytes(row, 17).len > 0 &&
                            !slice_equal(column_bytes(row, 17), slice_of(store->home_id)),
        };
        column_text(store, row, 0, record.name, NAME_SIZE);
        column_text(store, row, 3, record.profile, NAME_SIZE);
        column_text(store, row, 15, record.owner, NAME_SIZE);
        record.seed = unseal_seed(store, row, record.name);
        if (record.has_source && !cidr_parse(column_bytes(row, 4), &record.source))
            database_fail(store, "the address range of sandbox '%s' is damaged", record.name);
        if (column_bytes(row, 13).len > 0 && !effect_parse(column_bytes(row, 13), &record.ceiling))
            database_fail(store, "the ceiling of sandbox '%s' is damaged", record.name);
        if (!budgets_unpack(column_bytes(row, 19), &record.budgets))
            database_fail(store, "the budgets of sandbox '%s' are damaged", record.name);
        database_note_visit(store, store->failed || visit(context, &record));
    }
    return database_end_read(store, error);
}

static bool visit_names(struct store *store, const char *sql, uint64_t only, name_visitor *visit,
                        void *context, struct error *error)
{
    for (struct rows *row = database_query(store, sql, VALUES(SPAN(only))); database_next(store, row);) {
        char name[NAME_SIZE] = "";
        column_text(store, row, 1, name, NAME_SIZE);
        database_note_visit(store, visit(context, column_count(row, 0), name, column_count(row, 2)));
    }
    return database_end_read(store, error);
}

bool store_each_withdrawal(struct store *store, uint64_t only, name_visitor *visit, void *context,
                           struct error *error)
{
    return visit_names(store, "SELECT sandbox, credential, 0 FROM withdrawals WHERE sandbox BETWEEN ? AND ?",
                       only, visit, context, error);
}

bool store_each_use(struct store *store, uint64_t only, name_visitor *visit, void *context,
                    struct error *error)
{
    return visit_names(store, "SELECT sandbox, rule, uses FROM uses WHERE sandbox BETWEEN ? AND ?", only,
                       visit, context, error);
}

static struct value ceiling_of(const struct sandbox_record *record)
{
    return TEXT(record->ceiling ? effect_name(record->ceiling) : "");
}

static struct value values_of(const struct sandbox_record *record)
{
    return (struct value){ VALUE_TEXT, 0, record->values };
}

/* A remote run belongs to no node. */
static struct value home_of(const struct store *store, const struct sandbox_record *record)
{
    return TEXT(record->is_run && !record->is_remote ? store->home_id : "");
}

static void put_budgets(struct store *store, const struct sandbox_record *record)
{
    struct buffer text = { 0 };
    budgets_pack(&record->budgets, &text);
    const char *packed = buffer_string(&text);
    database_note_visit(store, !text.failed);
    database_run(store, "UPDATE sandboxes SET budgets = ?1 WHERE id = ?2 AND budgets <> ?1",
                 VALUES(TEXT(packed), NUMBER(record->id)));
    buffer_free(&text);
}

static uint64_t next_id(struct store *store)
{
    database_run(store, "UPDATE meta SET last_sandbox = last_sandbox + 1", NULL);
    return (uint64_t)database_number(store, "SELECT last_sandbox FROM meta", NULL);
}

void store_add_sandbox(struct store *store, struct sandbox_record *record)
{
    struct buffer sealed =
        database_seal(store, (struct seal_label){ "sandbox", record->name }, digest_slice(&record->seed));
    struct ip_text source = record->has_source ? cidr_format(&record->source) : (struct ip_text){ "" };
    record->id = next_id(store);
    database_note_change(store, TOPIC_SANDBOX, record->id, "");
    database_run(
        store,
        "INSERT INTO sandboxes (id, name, profile, sealed_seed, source, created, ttl, expires, ceiling, is_run,"
        " owner, set_values, home, is_remote, lease_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(NUMBER(record->id), TEXT(record->name), TEXT(record->profile), BYTES(buffer_slice(&sealed)),
               TEXT(source.text), NUMBER(record->created), NUMBER(record->ttl), NUMBER(record->expires),
               ceiling_of(record), NUMBER(record->is_run), TEXT(record->owner), values_of(record),
               home_of(store, record), NUMBER(record->is_remote), NUMBER(record->lease_until)));
    if (record->budgets.count > 0)
        put_budgets(store, record);
    buffer_free(&sealed);
}

void store_restart_sandbox(struct store *store, struct sandbox_record *record)
{
    record->restarted_as = next_id(store);
    database_run(store, "UPDATE sandboxes SET restarted_as = ?, lease_until = ? WHERE id = ?",
                 VALUES(NUMBER(record->restarted_as), NUMBER(record->lease_until), NUMBER(record->id)));
    store_update_sandbox(store, record);
}

void store_update_sandbox(struct store *store, const struct sandbox_record *record)
{
    database_note_change(store, TOPIC_SANDBOX, record->id, "");
    database_run(
        store,
        "UPDATE sandboxes SET profile = ?, ceiling = ?, ttl = ?, expires = ?, revoked = revoked | ?, paused = ?,"
        " set_values = ?, home = CASE WHEN ? = 1 THEN ? ELSE home END WHERE id = ?",
        VALUES(TEXT(record->profile), ceiling_of(record), NUMBER(record->ttl), NUMBER(record->expires),
               NUMBER(record->revoked), NUMBER(record->paused), values_of(record),
               NUMBER(record->is_run && !record->is_elsewhere), home_of(store, record), NUMBER(record->id)));
    put_budgets(store, record);
}

void store_put_run_lease(struct store *store, uint64_t sandbox_id, millis until)
{
    database_note_change(store, TOPIC_SANDBOX, sandbox_id, "");
    database_run(store, "UPDATE sandboxes SET lease_until = ? WHERE id = ?",
                 VALUES(NUMBER(until), NUMBER(sandbox_id)));
}

void store_add_sandbox_usage(struct store *store, uint64_t id, const struct usage *more)
{
    database_run(store,
                 "UPDATE sandboxes SET allowed = allowed + ?1, denied = denied + ?2,"
                 " last_use = CASE WHEN last_use < ?3 THEN ?3 ELSE last_use END WHERE id = ?4",
                 VALUES(NUMBER(more->allowed), NUMBER(more->denied), NUMBER(more->last_use), NUMBER(id)));
}

void store_put_withdrawal(struct store *store, uint64_t sandbox_id, const char *credential)
{
    database_note_change(store, TOPIC_WITHDRAWALS, sandbox_id, "");
    database_run(store, "INSERT INTO withdrawals VALUES (?, ?) ON CONFLICT DO NOTHING",
                 VALUES(NUMBER(sandbox_id), TEXT(credential)));
}

void store_put_uses(struct store *store, uint64_t sandbox_id, const char *rule, uint64_t uses)
{
    database_note_change(store, TOPIC_USES, sandbox_id, "");
    database_run(
        store,
        "INSERT INTO uses VALUES (?, ?, ?) ON CONFLICT (sandbox, rule) DO UPDATE SET uses = excluded.uses",
        VALUES(NUMBER(sandbox_id), TEXT(rule), NUMBER(uses)));
}

/* A run that has a name keeps its home, and so must keep its marks and what it has lost. */
size_t store_forget_sandboxes(struct store *store, millis ended_before, uint64_t ids[SANDBOXES_FORGOTTEN_MAX])
{
    static const char *const deletions[] = {
        "DELETE FROM withdrawals WHERE sandbox = ?", "DELETE FROM uses WHERE sandbox = ?",
        "DELETE FROM grants WHERE sandbox = ?",      "DELETE FROM marks WHERE sandbox = ?",
        "DELETE FROM recordings WHERE sandbox = ?",  "DELETE FROM captures WHERE sandbox = ?",
        "DELETE FROM spending WHERE sandbox = ?",    "DELETE FROM sandboxes WHERE id = ?",
    };
#define IS_UNNAMED \
    "(name LIKE 'run-__________' AND rtrim(name, '0123456789abcdef') = 'run-')" /* name_is_made_up() */
    size_t count = 0;
    struct rows *row = database_query(
        store,
        "SELECT id FROM sandboxes WHERE expires > ? AND expires < ? AND (is_run = 0 OR revoked = 1 OR " IS_UNNAMED
        ")"
        " AND NOT EXISTS (SELECT 1 FROM items WHERE sandbox = sandboxes.id) LIMIT ?",
        VALUES(NUMBER(expiry_made_final(ended_before)), NUMBER(ended_before),
               NUMBER(SANDBOXES_FORGOTTEN_MAX)));
    while (database_next(store, row))
        ids[count++] = column_count(row, 0);
    for (size_t i = 0; i < count; i++) {
        database_note_change(store, TOPIC_SANDBOX, ids[i], "");
        for (size_t j = 0; j < COUNT_OF(deletions); j++)
            database_run(store, deletions[j], VALUES(NUMBER(ids[i])));
    }
    return count;
}

/* One note that everything has changed takes their place, for a node that has been frozen since before them.
 */
void store_forget_changes(struct store *store, millis before)
{
    database_run(
        store,
        "INSERT INTO changes SELECT 0, 0, '', revision, time FROM changes WHERE time < ? OR topic = 0"
        " ORDER BY revision DESC LIMIT 1 ON CONFLICT (topic, sandbox, name) DO UPDATE SET revision = excluded.revision",
        VALUES(NUMBER(before)));
    database_run(store, "DELETE FROM changes WHERE time < ? AND topic > 0", VALUES(NUMBER(before)));
}
