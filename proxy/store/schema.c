/* The tables, as the steps that made them. They are in SQLite's words, which postgres.c translates. */
#include "database.h"

static const char to_format_1[] =
    "CREATE TABLE meta (data_key BLOB NOT NULL, audit_seq INTEGER NOT NULL DEFAULT 0, audit_mac TEXT,"
    "  audit_path TEXT);"
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, version INTEGER NOT NULL, sealed_key BLOB,"
    "  added INTEGER NOT NULL, expires INTEGER NOT NULL, revoked_through INTEGER NOT NULL);"
    "CREATE TABLE key_history (name TEXT NOT NULL, version INTEGER NOT NULL, fingerprint BLOB NOT NULL,"
    "  revoked INTEGER NOT NULL DEFAULT 0, last_use INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (name, version));"
    "CREATE INDEX key_history_by_fingerprint ON key_history (fingerprint);"
    "CREATE TABLE sandboxes (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, profile TEXT NOT NULL,"
    "  sealed_seed BLOB NOT NULL, source TEXT, created INTEGER NOT NULL, ttl INTEGER NOT NULL,"
    "  expires INTEGER NOT NULL, revoked INTEGER NOT NULL DEFAULT 0, paused INTEGER NOT NULL DEFAULT 0,"
    "  allowed INTEGER NOT NULL DEFAULT 0, denied INTEGER NOT NULL DEFAULT 0,"
    "  last_use INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE withdrawals (sandbox INTEGER NOT NULL REFERENCES sandboxes, credential TEXT NOT NULL,"
    "  PRIMARY KEY (sandbox, credential));"
    "CREATE TABLE pauses (credential TEXT PRIMARY KEY);";

static const char to_format_2[] =
    "ALTER TABLE sandboxes ADD COLUMN ceiling TEXT NOT NULL DEFAULT '';"
    "CREATE TABLE uses (sandbox INTEGER NOT NULL REFERENCES sandboxes, rule TEXT NOT NULL, uses INTEGER NOT NULL,"
    "  PRIMARY KEY (sandbox, rule));";

static const char to_format_3[] = "ALTER TABLE sandboxes ADD COLUMN is_run INTEGER NOT NULL DEFAULT 0;";

static const char to_format_4[] =
    "CREATE TABLE tokens (name TEXT PRIMARY KEY, fingerprint BLOB NOT NULL UNIQUE, created INTEGER NOT NULL,"
    "  expires INTEGER NOT NULL, revoked INTEGER NOT NULL DEFAULT 0, last_use INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE items (id TEXT PRIMARY KEY, sandbox INTEGER NOT NULL REFERENCES sandboxes,"
    "  is_queued INTEGER NOT NULL, state TEXT NOT NULL, fingerprint BLOB NOT NULL, size INTEGER NOT NULL,"
    "  created INTEGER NOT NULL, decided INTEGER NOT NULL DEFAULT 0, decided_by TEXT NOT NULL DEFAULT '',"
    "  edited INTEGER NOT NULL DEFAULT 0, status INTEGER NOT NULL DEFAULT 0, settled INTEGER);"
    "CREATE INDEX items_by_settled ON items (settled);"
    "CREATE INDEX items_by_sandbox ON items (sandbox, settled);"
    "CREATE TABLE item_parts (item TEXT NOT NULL REFERENCES items ON DELETE CASCADE, part TEXT NOT NULL,"
    "  sealed BLOB NOT NULL, PRIMARY KEY (item, part));"
    "CREATE TABLE grants (id INTEGER PRIMARY KEY AUTOINCREMENT, sandbox INTEGER NOT NULL REFERENCES sandboxes,"
    "  scope TEXT NOT NULL, effect TEXT NOT NULL, created INTEGER NOT NULL, expires INTEGER NOT NULL,"
    "  uses_left INTEGER NOT NULL, granted_by TEXT NOT NULL, revoked INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE marks (sandbox INTEGER NOT NULL REFERENCES sandboxes, exposure TEXT NOT NULL,"
    "  request_id TEXT NOT NULL, time INTEGER NOT NULL, sealed_request BLOB NOT NULL,"
    "  PRIMARY KEY (sandbox, exposure));"
    "CREATE TABLE recordings (sandbox INTEGER NOT NULL REFERENCES sandboxes, number INTEGER NOT NULL,"
    "  time INTEGER NOT NULL, size INTEGER NOT NULL, sealed BLOB NOT NULL);"
    "CREATE UNIQUE INDEX recordings_in_order ON recordings (sandbox, number, size);"
    "CREATE INDEX recordings_by_time ON recordings (time);";

static const char to_format_5[] =
    "ALTER TABLE secrets ADD COLUMN is_sourced INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE secrets ADD COLUMN is_material INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE refresh_tokens (name TEXT PRIMARY KEY, origin BLOB NOT NULL, sealed BLOB NOT NULL);"
    "CREATE TABLE captures (sandbox INTEGER NOT NULL REFERENCES sandboxes, id INTEGER NOT NULL,"
    "  credential TEXT NOT NULL, field INTEGER NOT NULL, time INTEGER NOT NULL, sealed BLOB NOT NULL,"
    "  PRIMARY KEY (sandbox, id));";

/* The last four tables are used only where nodes share the store. */
static const char to_format_6[] =
    "ALTER TABLE meta ADD COLUMN old_data_key BLOB;"
    "ALTER TABLE meta ADD COLUMN old_data_key_until INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE meta ADD COLUMN last_sandbox INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE meta ADD COLUMN last_grant INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE meta ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;"
    "UPDATE meta SET last_sandbox = (SELECT COALESCE(MAX(id), 0) FROM sandboxes),"
    "  last_grant = (SELECT COALESCE(MAX(id), 0) FROM grants);"
    "ALTER TABLE secrets ADD COLUMN cut_before INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN owner TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN set_values TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN home TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN role TEXT NOT NULL DEFAULT 'admin';"
    "ALTER TABLE tokens ADD COLUMN scope TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE items ADD COLUMN node TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX sandboxes_by_expiry ON sandboxes (expires);"
    "CREATE INDEX grants_by_sandbox ON grants (sandbox);"
    "CREATE TABLE authorities (signs_from INTEGER PRIMARY KEY, certificate TEXT NOT NULL, sealed BLOB NOT NULL);"
    "CREATE TABLE checkpoints (home TEXT PRIMARY KEY, seq INTEGER NOT NULL, mac TEXT NOT NULL, path BLOB);"
    "CREATE TABLE mints (name TEXT PRIMARY KEY, node TEXT NOT NULL, basis BLOB, asked INTEGER NOT NULL,"
    "  expires INTEGER NOT NULL, sealed BLOB);"
    "CREATE TABLE nodes (id TEXT PRIMARY KEY, name TEXT NOT NULL, version TEXT NOT NULL, policy TEXT NOT NULL,"
    "  started INTEGER NOT NULL, seen INTEGER NOT NULL, lease INTEGER NOT NULL, beat INTEGER NOT NULL,"
    "  applied INTEGER NOT NULL);"
    "CREATE TABLE changes (topic INTEGER NOT NULL, sandbox INTEGER NOT NULL, name TEXT NOT NULL,"
    "  revision INTEGER NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (topic, sandbox, name));"
    "CREATE INDEX changes_by_revision ON changes (revision);";

static const char to_format_7[] = "ALTER TABLE sandboxes ADD COLUMN restarted_as INTEGER NOT NULL DEFAULT 0;";

static const char to_format_8[] =
    "CREATE TABLE expiry_alarms (expires INTEGER NOT NULL, subject TEXT NOT NULL, stage INTEGER NOT NULL,"
    "  PRIMARY KEY (expires, subject));";

static const char to_format_9[] =
    "ALTER TABLE sandboxes ADD COLUMN budgets TEXT NOT NULL DEFAULT '';"
    "CREATE TABLE spending (name TEXT PRIMARY KEY, sandbox INTEGER NOT NULL, began INTEGER NOT NULL, spent INTEGER NOT NULL);"
    "CREATE INDEX spending_by_sandbox ON spending (sandbox);"
    "CREATE TABLE holds (name TEXT NOT NULL, node TEXT NOT NULL, amount INTEGER NOT NULL, PRIMARY KEY (name, node));";

static const char to_format_10[] =
    "ALTER TABLE checkpoints ADD COLUMN node TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE checkpoints ADD COLUMN began INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE checkpoints ADD COLUMN saved INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN is_remote INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN lease_until INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE tokens ADD COLUMN owner TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN set_values TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN self_approves INTEGER NOT NULL DEFAULT 0;"
    "UPDATE tokens SET owner = scope, scope = '' WHERE role = 'approver';"
    "CREATE TABLE revoked_owners (name TEXT PRIMARY KEY, revoked INTEGER NOT NULL, barred INTEGER NOT NULL,"
    "  lifted INTEGER NOT NULL);";

/* Each takes a store from the format of its index to the next. A new store goes through them all. */
static const char *const migrations[] = { to_format_1, to_format_2, to_format_3, to_format_4, to_format_5,
                                          to_format_6, to_format_7, to_format_8, to_format_9, to_format_10 };

enum { FORMAT_VERSION = COUNT_OF(migrations) };

void schema_migrate(struct store *store)
{
    int version = store->engine->format(store);
    if (version < 0 || version >= FORMAT_VERSION)
        return;
    while (version < FORMAT_VERSION)
        database_run_script(store, migrations[version++]);
    store->engine->set_format(store, FORMAT_VERSION);
}

void schema_check(struct store *store)
{
    int version = store->engine->format(store);
    if (version > FORMAT_VERSION)
        database_fail(store, "it has format %d, and this keygate reads up to %d; upgrade keygate", version,
                      FORMAT_VERSION);
    else if (version < 1)
        database_fail(store, "it is not a keygate store");
}

void schema_upgrade(struct store *store)
{
    struct error error;
    if (store->engine->format(store) == FORMAT_VERSION || store->failed)
        return;
    database_begin_alone(store);
    schema_migrate(store);
    if (!store_commit(store, &error))
        database_fail(store, "it cannot be brought up to format %d: %s", FORMAT_VERSION, error.text);
}

int store_newest_format(void)
{
    return FORMAT_VERSION;
}
