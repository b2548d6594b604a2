#include "database.h"

void store_make_expiries_final(struct store *store, millis after, millis through)
{
#define IN(table) "UPDATE " table " SET expires = -expires WHERE expires > ? AND expires <= ?"
    static const char *const updates[] = { IN("secrets"), IN("sandboxes"), IN("grants"), IN("tokens") };
    database_note_change(store, TOPIC_EVERYTHING, 0, "");
    for (size_t i = 0; i < COUNT_OF(updates); i++)
        database_run(store, updates[i], VALUES(NUMBER(millis_max(after, 0)), NUMBER(through)));
}
