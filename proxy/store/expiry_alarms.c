#include "keygate/store/expiry_alarms.h"

#include "database.h"

bool store_raise_expiry_stage(struct store *store, const char *subject, millis expires,
                              enum expiry_stage stage)
{
    uint64_t changed =
        database_change(store,
                        "INSERT INTO expiry_alarms VALUES (?, ?, ?) ON CONFLICT (expires, subject)"
                        " DO UPDATE SET stage = excluded.stage WHERE expiry_alarms.stage < excluded.stage",
                        VALUES(NUMBER(expires), TEXT(subject), NUMBER(stage)));
    return changed != 0 || store->failed;
}

void store_lower_expiry_stage(struct store *store, const char *subject, millis expires,
                              enum expiry_stage stage)
{
    database_run(store, "UPDATE expiry_alarms SET stage = ? WHERE expires = ? AND subject = ? AND stage > ?",
                 VALUES(NUMBER(stage), NUMBER(expires), TEXT(subject), NUMBER(stage)));
}

void store_forget_expiry_stages(struct store *store, millis expired_before)
{
    database_run(store, "DELETE FROM expiry_alarms WHERE expires < ?", VALUES(NUMBER(expired_before)));
}
