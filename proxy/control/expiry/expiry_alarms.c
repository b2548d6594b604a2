/* Raising each alarm about an expiry once. */
#include "expiry_internal.h"

#include "keygate/control/tokens.h"

#include <stdio.h>

/* What expired longer ago than this raises no alarm, and so needs no row in the store. */
#define ALARM_AGE_MAX (30 * DAY)
/* A revocation waits no longer than this behind a great many expiries. The next tick goes on with them. */
#define TURN_MAX ((millis)20)

/* Half of what the webhook takes from the server, so that its other alarms still get through. */
enum { NOTIFIED_EACH_MINUTE = 10 };

/* One look at everything that can expire. */
struct round {
    struct control *control;
    millis now, deadline;
    bool has_transaction;
};

/* True if the expiry has reached a stage for which no process has raised the alarm. */
static bool is_news(struct round *round, const char *kind, const char *name, millis expiry,
                    enum expiry_stage stage, struct expiry_seen *seen)
{
    struct store *store = round->control->store;
    millis expires = expiry_time(expiry);
    if (seen->expires != expires)
        *seen = (struct expiry_seen){ expires, EXPIRY_FAR };
    if (stage == seen->stage || round->now - expires > ALARM_AGE_MAX)
        return false;
    if (!round->has_transaction) {
        store_begin(store);
        store_forget_expiry_stages(store, timekeeping_certain(round->control) - ALARM_AGE_MAX);
        round->has_transaction = true;
        round->deadline = clock_steady() + TURN_MAX;
    } else if (clock_steady() >= round->deadline) {
        return false;
    }

    char subject[sizeof "certificate " + SECRET_LABEL_SIZE];
    bool has_advanced = stage > seen->stage;
    snprintf(subject, sizeof subject, "%s %s", kind, name);
    seen->stage = stage;
    if (has_advanced)
        return store_raise_expiry_stage(store, subject, expires, stage);
    /*
     * The clock was ahead, or a new key has the same date. Lower the stage, so that the real expiry raises
     * its alarm.
     */
    store_lower_expiry_stage(store, subject, expires, stage);
    return false;
}

/* Every alarm is logged. Of a great many at once, the webhook gets the first few and then a count. */
static void raise_within_limit(struct control *control, struct server_alarm_facts *facts)
{
    struct expiry_watch *watch = &control->expiry_watch;
    facts->skips_webhook = watch->notified >= NOTIFIED_EACH_MINUTE;
    if (facts->skips_webhook)
        watch->held_back++;
    else if (watch->notified++ == 0)
        watch->minute_end = clock_since_boot() + MINUTE;
    alarm_raise_with(control, facts);
}

static void end_minute(struct control *control)
{
    struct expiry_watch *watch = &control->expiry_watch;
    unsigned held_back = watch->held_back;
    struct error detail;
    if (clock_since_boot() < watch->minute_end)
        return;
    watch->notified = watch->held_back = 0;
    if (held_back == 0)
        return;
    error_format(&detail, "%u more alarms about expiring keys and admin tokens are only in the log",
                 held_back);
    alarm_raise(control, ALARM_MORE_EXPIRIES, detail.text);
}

static void check_certificate(struct round *round, enum certificate which)
{
    struct control *control = round->control;
    struct lifetime lifetime = certificate_lifetime(control, which);
    struct error detail;
    enum expiry_stage stage = certificate_in_force_needs_renewal(control, which, round->now, &detail)
                                  ? expiry_stage_of(lifetime, CERTIFICATE_WARNING, round->now)
                                  : EXPIRY_FAR;
    if (!is_news(round, "certificate", certificate_names[which], lifetime.until, stage,
                 &control->expiry_watch.certificates[which]))
        return;
    alarm_raise_with(control,
                     &(struct server_alarm_facts){ .alarm = stage == EXPIRY_PAST ? ALARM_CERTIFICATE_EXPIRED
                                                                                 : ALARM_CERTIFICATE_EXPIRING,
                                                   .detail = detail.text,
                                                   .name = certificate_names[which],
                                                   .expires = lifetime.until });
}

static void check_secret(struct round *round, struct stored_secret *secret)
{
    const struct secret_record *record = &secret->record;
    if (secret_is_revoked(secret))
        return;
    millis expires = secret_expiry(secret, round->now);
    enum expiry_stage stage =
        expiry_stage_of((struct lifetime){ record->added, expires }, KEY_WARNING, round->now);
    if (!is_news(round, "secret", secret->label.text, expires, stage, &secret->expiry_seen))
        return;

    struct error remedy, detail;
    if (expires != record->expires && secret->fetcher.is_elsewhere)
        error_format(&remedy, "its source has given no newer one");
    else
        error_format(&remedy, "replace it with `keygate secret rotate %s%s%s --expires WHEN`", record->name,
                     record->owner[0] ? " --owner " : "", record->owner);
    error_format(&detail, "the key %s %s%s; %s", secret->label.text,
                 expiry_describe(expires, round->now).text,
                 stage == EXPIRY_PAST ? ", so requests that need it are refused" : "", remedy.text);
    raise_within_limit(round->control,
                       &(struct server_alarm_facts){ .alarm = stage == EXPIRY_PAST ? ALARM_SECRET_EXPIRED
                                                                                   : ALARM_SECRET_EXPIRING,
                                                     .detail = detail.text,
                                                     .credential = record->name,
                                                     .owner = record->owner,
                                                     .expires = expiry_time(expires) });
}

static void check_token(struct round *round, struct token *token)
{
    const struct token_record *record = &token->record;
    enum expiry_stage stage =
        expiry_stage_of((struct lifetime){ record->created, record->expires }, KEY_WARNING, round->now);
    if (record->revoked ||
        !is_news(round, "token", record->name, record->expires, stage, &token->expiry_seen))
        return;
    struct error detail;
    error_format(&detail, "the admin token %s %s; make another with `keygate token create`", record->name,
                 expiry_describe(record->expires, round->now).text);
    raise_within_limit(round->control,
                       &(struct server_alarm_facts){ .alarm = stage == EXPIRY_PAST ? ALARM_TOKEN_EXPIRED
                                                                                   : ALARM_TOKEN_EXPIRING,
                                                     .detail = detail.text,
                                                     .name = record->name,
                                                     .expires = expiry_time(record->expires) });
}

/* The alarms come before the commit, so a crash or a failing store can repeat one, but not lose its line. */
void expiries_check(struct control *control)
{
    struct round round = { .control = control, .now = clock_wall() };
    struct error ignored; /* control_commit() reports it */
    if (!control->workers || !fleet_may_write(control))
        return;
    end_minute(control);
    for (enum certificate which = 0; which < CERTIFICATES; which++)
        check_certificate(&round, which);
    LIST_EACH(link, &control->state.secrets)
        check_secret(&round, CONTAINER_OF(link, struct stored_secret, link));
    if (control->tokens) {
        LIST_EACH(link, &control->tokens->named)
            check_token(&round, CONTAINER_OF(link, struct token, link));
    }
    if (round.has_transaction)
        IGNORE_RESULT(control_commit(control, &ignored));
}
