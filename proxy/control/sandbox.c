#include "keygate/control/sandbox.h"

#include "keygate/base/invariant.h"
#include "keygate/keys/capture.h"
#include "keygate/net/workers.h"

#include <stdio.h>
#include <stdlib.h>

static void copy_record(struct sandbox *sandbox, const struct sandbox_record *record)
{
    struct usage saved = sandbox->record.usage;
    if (!slice_equal(record->values, sandbox->record.values)) {
        free(sandbox->values);
        sandbox->values = record->values.len > 0 ? strndup(record->values.ptr, record->values.len) : NULL;
    }
    sandbox->record = *record;
    sandbox->record.usage = saved;
    sandbox->record.values = slice_of(sandbox->values);
    if (record->paused)
        sandbox->is_quarantined = false;
}

void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_record *record)
{
    INVARIANT(workers_are_suspended());
    INVARIANT(record->id == sandbox->record.id);
    copy_record(sandbox, record);
}

struct sandbox *sandbox_new(const struct sandbox_record *record)
{
    struct sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return NULL;
    copy_record(sandbox, record);
    if (sandbox->record.values.len < record->values.len) {
        sandbox_free(sandbox);
        return NULL;
    }
    sandbox_take_usage(sandbox, &record->usage);
    sandbox->lease_until = record->lease_until;
    sandbox->log_share.sandbox = sandbox;
    sandbox->identity = identity_from_seed(&record->seed);
    sandbox->token = identity_token(&sandbox->identity);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    INVARIANT(!sandbox || sandbox->references == 0);
    if (!sandbox)
        return;
    named_links_free(&sandbox->withdrawn);
    free(sandbox->values);
    for (struct link *link; (link = list_pop(&sandbox->grants));)
        free(CONTAINER_OF(link, struct grant, link));
    marks_free(&sandbox->marks);
    captured_free_all(&sandbox->captured);
    tally_free(sandbox->tally);
    sandbox_ids_free(&sandbox->ids);
    explicit_bzero(sandbox, sizeof *sandbox);
    free(sandbox);
}

void sandbox_hold(struct sandbox *sandbox)
{
    if (sandbox)
        sandbox->references++;
}

void sandbox_release(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    INVARIANT(sandbox->references > 0);
    sandbox->references--;
}

bool sandbox_is_referenced(const struct sandbox *sandbox)
{
    return sandbox->references > 0 || sandbox->account.used > 0 || sandbox->account.sockets > 0;
}

void sandbox_set_lease(struct sandbox *sandbox, millis until)
{
    sandbox->lease_until = until;
}

struct minted sandbox_run_login(const struct sandbox *sandbox)
{
    char serial[sizeof "18446744073709551615"];
    snprintf(serial, sizeof serial, "%llu", (unsigned long long)sandbox_record_serial(&sandbox->record));
    struct identity run = sandbox->identity;
    run.seed = hmac(&sandbox->identity.seed, "run", slice_of(serial));
    struct minted login = identity_token(&run);
    explicit_bzero(&run, sizeof run);
    return login;
}

void sandbox_set_revoked(struct sandbox *sandbox)
{
    INVARIANT(workers_are_suspended());
    sandbox->record.revoked = true;
}

void sandbox_withdraw(struct sandbox *sandbox, struct named_link *credential)
{
    INVARIANT(workers_are_suspended());
    list_append(&sandbox->withdrawn, &credential->link);
}

bool sandbox_quarantine(struct sandbox *sandbox)
{
    return !atomic_exchange(&sandbox->is_quarantined, true);
}
