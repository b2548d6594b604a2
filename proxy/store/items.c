#include "keygate/store/items.h"

#include "database.h"

#define SELECT_ITEMS                                                                                              \
    "SELECT id, sandbox, is_queued, state, fingerprint, size, created, decided, decided_by, edited, status, node" \
    " FROM items "

static const char *const state_names[] = {
#define X(name, word) word,
    ITEM_STATES(X)
#undef X
};

static const char *const part_names[] = {
    [PART_SUMMARY] = "summary",
    [PART_REQUEST] = "request",
    [PART_EDITED_REQUEST] = "edited request",
    [PART_EDITED_BRIEF] = "edited brief",
    [PART_RESPONSE] = "response",
    [PART_NOTE] = "note",
};

const char *item_state_name(enum item_state state)
{
    return state_names[state];
}

static struct item_record read_item(struct store *store, struct rows *row)
{
    struct item_record record = {
        .sandbox_id = column_count(row, 1),
        .is_queued = column_number(row, 2),
        .size = column_count(row, 5),
        .created = column_number(row, 6),
        .decided = column_number(row, 7),
        .is_edited = column_number(row, 9),
        .status = (int)column_number(row, 10),
    };
    column_text(store, row, 0, record.id.text, sizeof record.id.text);
    column_text(store, row, 8, record.decided_by, sizeof record.decided_by);
    column_text(store, row, 11, record.node, sizeof record.node);
    size_t state = 0;
    while (state < COUNT_OF(state_names) && !slice_equal(column_bytes(row, 3), slice_of(state_names[state])))
        state++;
    if (state == COUNT_OF(state_names) || column_bytes(row, 4).len != DIGEST_SIZE) {
        database_fail(store, "item %s is damaged", record.id.text);
        return record;
    }
    record.state = (enum item_state)state;
    memcpy(record.fingerprint.bytes, column_bytes(row, 4).ptr, DIGEST_SIZE);
    return record;
}

static bool visit_items(struct store *store, struct rows *row, item_visitor *visit, void *context,
                        struct error *error)
{
    while (database_next(store, row)) {
        struct item_record record = read_item(store, row);
        if (!store->failed)
            database_note_visit(store, visit(context, &record));
    }
    return database_end_read(store, error);
}

bool store_each_open_item(struct store *store, item_visitor *visit, void *context, struct error *error)
{
    return visit_items(store,
                       database_query(store, SELECT_ITEMS "WHERE settled IS NULL ORDER BY created, id", NULL),
                       visit, context, error);
}

bool store_each_settled_item(struct store *store, const char *owner, size_t most, item_visitor *visit,
                             void *context, struct error *error)
{
    struct rows *rows = database_query(
        store,
        SELECT_ITEMS
        "WHERE settled IS NOT NULL AND (?1 = '' OR ?1 = (SELECT owner FROM sandboxes WHERE sandboxes.id = sandbox))"
        " ORDER BY settled DESC LIMIT ?2",
        VALUES(TEXT(owner), NUMBER(most)));
    return visit_items(store, rows, visit, context, error);
}

static bool copy_item(void *copy, const struct item_record *record)
{
    *(struct item_record *)copy = *record;
    return true;
}

bool store_get_item(struct store *store, const char *id, struct item_record *record, struct error *error)
{
    *record = (struct item_record){ 0 };
    return visit_items(store, database_query(store, SELECT_ITEMS "WHERE id = ?", VALUES(TEXT(id))), copy_item,
                       record, error);
}

bool store_get_part(struct store *store, const char *id, enum item_part part, struct buffer *out,
                    struct error *error)
{
    struct rows *row = database_query(store, "SELECT sealed FROM item_parts WHERE item = ? AND part = ?",
                                      VALUES(TEXT(id), TEXT(part_names[part])));
    out->cap = SIZE_MAX;
    while (database_next(store, row))
        column_unseal(store, row, 0, (struct seal_label){ part_names[part], id }, out);
    return database_end_read(store, error);
}

void store_add_item(struct store *store, const struct item_record *record)
{
    database_note_change(store, TOPIC_ITEM, 0, record->id.text);
    database_run(
        store,
        "INSERT INTO items (id, sandbox, is_queued, state, fingerprint, size, created, node) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(TEXT(record->id.text), NUMBER(record->sandbox_id), NUMBER(record->is_queued),
               TEXT(state_names[record->state]), BYTES(digest_slice(&record->fingerprint)),
               NUMBER(record->size), NUMBER(record->created), TEXT(record->node)));
}

void store_update_item(struct store *store, const struct item_record *record)
{
    struct value settled = record->state > ITEM_SENDING ? NUMBER(record->decided) : BYTES(SLICE(""));
    database_note_change(store, TOPIC_ITEM, 0, record->id.text);
    database_run(
        store,
        "UPDATE items SET state = ?, decided = ?, decided_by = ?, edited = ?, status = ?, settled = ?, node = ? WHERE id = ?",
        VALUES(TEXT(state_names[record->state]), NUMBER(record->decided), TEXT(record->decided_by),
               NUMBER(record->is_edited), NUMBER(record->status), settled, TEXT(record->node),
               TEXT(record->id.text)));
}

void store_put_part(struct store *store, const char *id, enum item_part part, struct slice content)
{
    const char *name = part_names[part];
    if (content.len == 0) {
        database_run(store, "DELETE FROM item_parts WHERE item = ? AND part = ?",
                     VALUES(TEXT(id), TEXT(name)));
        return;
    }
    struct buffer sealed = database_seal(store, (struct seal_label){ name, id }, content);
    database_run(
        store,
        "INSERT INTO item_parts VALUES (?, ?, ?) ON CONFLICT (item, part) DO UPDATE SET sealed = excluded.sealed",
        VALUES(TEXT(id), TEXT(name), BYTES(buffer_slice(&sealed))));
    buffer_free(&sealed);
}

void store_trim_items(struct store *store, uint64_t sandbox_id, size_t kept)
{
    database_run(
        store,
        "DELETE FROM items WHERE id IN (SELECT id FROM items WHERE sandbox = ? AND settled IS NOT NULL"
        " AND decided_by = '' ORDER BY settled DESC LIMIT 1000000 OFFSET ?)",
        VALUES(NUMBER(sandbox_id), NUMBER(kept)));
}

void store_forget_items(struct store *store, millis settled_before)
{
    database_run(store, "DELETE FROM items WHERE settled < ?", VALUES(NUMBER(settled_before)));
}

bool store_each_grant(struct store *store, uint64_t only, grant_visitor *visit, void *context,
                      struct error *error)
{
    struct rows *row = database_query(
        store,
        "SELECT id, sandbox, scope, effect, created, expires, uses_left, granted_by, revoked FROM grants"
        " WHERE sandbox BETWEEN ? AND ? ORDER BY id",
        VALUES(SPAN(only)));
    while (database_next(store, row)) {
        struct grant grant = {
            .id = column_count(row, 0),
            .sandbox_id = column_count(row, 1),
            .created = column_number(row, 4),
            .expires = column_number(row, 5),
            .uses_left = column_number(row, 6),
            .is_revoked = column_number(row, 8),
        };
        column_text(store, row, 2, grant.scope.text, sizeof grant.scope.text);
        column_text(store, row, 7, grant.granted_by, sizeof grant.granted_by);
        if (effect_parse(column_bytes(row, 3), &grant.effect))
            database_note_visit(store, visit(context, &grant));
        else
            database_fail(store, "the effect of a grant is damaged");
    }
    return database_end_read(store, error);
}

void store_add_grant(struct store *store, struct grant *grant)
{
    database_run(store, "UPDATE meta SET last_grant = last_grant + 1", NULL);
    grant->id = (uint64_t)database_number(store, "SELECT last_grant FROM meta", NULL);
    database_note_change(store, TOPIC_GRANTS, grant->sandbox_id, "");
    database_run(
        store,
        "INSERT INTO grants (id, sandbox, scope, effect, created, expires, uses_left, granted_by) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(NUMBER(grant->id), NUMBER(grant->sandbox_id), TEXT(grant->scope.text),
               TEXT(effect_name(grant->effect)), NUMBER(grant->created), NUMBER(grant->expires),
               NUMBER(grant->uses_left), TEXT(grant->granted_by)));
}

void store_update_grant(struct store *store, const struct grant *grant, int64_t uses_left)
{
    database_note_change(store, TOPIC_GRANTS, grant->sandbox_id, "");
    database_run(store, "UPDATE grants SET uses_left = ?, revoked = ? WHERE id = ?",
                 VALUES(NUMBER(uses_left), NUMBER(grant->is_revoked), NUMBER(grant->id)));
}
