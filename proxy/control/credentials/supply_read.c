/* Reading a supply's secret. A source is read on a thread of its own, which posts an errand when it has done.
 */
#include "control/commit.h"
#include "supply_internal.h"

#include "keygate/base/wipe.h"
#include "keygate/keys/mint.h"
#include "keygate/os/clock.h"
#include "keygate/os/intake.h"
#include "keygate/os/notice.h"
#include "keygate/os/spawn.h"
#include "keygate/store/supplies.h"

enum { OUTPUT_MAX = 64 * 1024 };

/* The errand's parcel is what the source gave. */
struct fetch {
    struct errand errand;
    struct desk *desk;
    struct stored_secret *secret;
    const struct runner *runner; /* NULL if the server runs commands itself */
    pthread_t thread;
    bool is_joined;
    atomic_bool is_cancelled;

    struct arena arena;       /* for a copy of what it needs, since the policy may be replaced meanwhile */
    struct sourcing sourcing; /* the last of its words is NULL */
    bool ok;
    struct error error;
};

/* The refresh token in a secret may long have been spent. */
static bool find_newest_refresh_token(struct control *control, const struct stored_secret *secret,
                                      struct key_parts *parts, struct digest *origin, struct error *error)
{
    const struct supply *supply = &secret->supply;
    struct secret *newest = NULL;
    if (!parts->items[PART_REFRESH_TOKEN])
        return true;
    *origin = store_token_origin(control->store, parts->items[PART_REFRESH_TOKEN]);
    bool ok = supply->unsaved && slice_equal(digest_slice(origin), digest_slice(&supply->origin_of_unsaved))
                  ? (newest = secret_copy(supply->unsaved)) || FAIL(error, "out of memory")
                  : store_get_refresh_token(control->store, secret->label.text, origin, &newest, error);
    if (newest) {
        secret_free(parts->items[PART_REFRESH_TOKEN]);
        parts->items[PART_REFRESH_TOKEN] = newest;
    }
    return ok;
}

static void note_term(struct supply *supply, millis expires, millis grace_end)
{
    supply->secret_expires = expires;
    supply->grace_end = grace_end;
    supply->good_until = millis_min(expires, grace_end);
    supply->withdrawn_at = NEVER;
}

static void put_in_force(struct control *control, struct stored_secret *secret, struct key_parts *parts,
                         millis expires, millis grace_end)
{
    struct supply *supply = &secret->supply;
    crew_hold(control->crew);
    for (enum key_part part = 0; part < KEY_PARTS; part++) {
        state_replace_part(&control->state, secret, part, parts->items[part]);
        parts->items[part] = NULL;
    }
    supply->parts.expires = supply->stale_at = NEVER;
    note_term(supply, expires, grace_end);
    supply->generation++;
    supply->minting.due = 0;
    crew_release(control->crew);
}

/* `*expires` becomes the secret's own expiry, if that is sooner. */
static bool take(struct control *control, struct stored_secret *secret, struct slice text, millis *expires,
                 millis grace_end, struct error *error)
{
    struct supply *supply = &secret->supply;
    struct key_parts parts;
    struct digest origin = { { 0 } };
    struct secret *material = NULL;
    bool ok = material_read(credential_of(control, secret), text, &parts, error) &&
              find_newest_refresh_token(control, secret, &parts, &origin, error) &&
              ((material = secret_new(material_trim(text))) || FAIL(error, "out of memory"));
    *expires = millis_min(*expires, parts.expires);
    bool is_same = ok && secret_equal(material, supply->material);
    if (is_same) /* also if the source now says that it has expired */
        note_term(supply, *expires, grace_end);
    ok = ok &&
         (*expires > clock_wall() || FAIL(error, "the secret expired at %s", time_format(*expires).text));
    if (ok && !is_same) {
        struct error ignored; /* the line is kept until it can be written */
        if (supply->is_elsewhere)
            (void)!log_deed(control, "keygate",
                            (struct deed){ .action = "secret.read", .target = secret->record.name }, true,
                            &ignored);
        if (supply->is_elsewhere && !supply->material && material_trim(text).len < SECRET_MASKED_MIN)
            notice("warning: the key of '%s' has under %d bytes, so it is not masked if an origin echoes it",
                   secret->label.text, SECRET_MASKED_MIN);
        put_in_force(control, secret, &parts, *expires, grace_end);
        secret_free(supply->material);
        supply->material = material;
        supply->origin = origin;
        material = NULL;
        if (!supply_follow(control, secret, error)) {
            secret_free(supply->material);
            supply->material = NULL;
            supply->good_until = 0;
            ok = false;
        }
    }
    secret_free(material);
    key_parts_free(&parts);
    return ok;
}

static void read_stored(struct control *control, struct stored_secret *secret)
{
    struct buffer text = { 0 };
    struct error error;
    millis expires = NEVER;
    if (secret->record.key)
        secret_append_to(secret->record.key, &text);
    bool ok = take(control, secret, buffer_slice(&text), &expires, NEVER, &error);
    secret->supply.reading.due = NEVER;
    attempt_ended(control, secret, &secret->supply.reading, ok ? NULL : &error, NEVER);
    buffer_free(&text);
}

/* A source that is only slow, or was not read while the machine slept, has withdrawn nothing. */
static void reading_ended(struct control *control, struct stored_secret *secret, const struct error *error,
                          millis refresh)
{
    if (error)
        secret->supply.withdrawn_at = secret->supply.grace_end;
    attempt_ended(control, secret, &secret->supply.reading, error, refresh);
}

static void take_fetched(struct control *control, struct fetch *fetch)
{
    struct stored_secret *secret = fetch->secret;
    const struct sourcing *sourcing = &credential_of(control, secret)->sourcing;
    struct buffer text = { 0 };
    millis now = clock_wall(), expires = NEVER;
    bool ok =
        fetch->ok &&
        material_extract(sourcing, buffer_slice(&fetch->errand.parcel), now, &text, &expires,
                         &fetch->error) &&
        take(control, secret, buffer_slice(&text), &expires, now + 2 * sourcing->refresh, &fetch->error);
    millis pause = millis_min(sourcing->refresh, renewal_time(now, expires) - now);
    secret->supply.reading.due = clock_steady() + (pause > SECOND ? pause : SECOND);
    reading_ended(control, secret, ok ? NULL : &fetch->error, sourcing->refresh);
    buffer_free(&text);
}

static void join(struct fetch *fetch)
{
    if (!fetch->is_joined)
        pthread_join(fetch->thread, NULL);
    fetch->is_joined = true;
}

static void fetch_free(struct fetch *fetch)
{
    arena_free(&fetch->arena);
    errand_release(&fetch->errand);
}

static void on_fetched(struct control *control, struct errand *errand)
{
    struct fetch *fetch = CONTAINER_OF(errand, struct fetch, errand);
    struct stored_secret *secret = fetch->secret;
    join(fetch);
    secret->supply.fetch = NULL;
    secret->supply.reading.is_under_way = false;
    if (!fetch->is_cancelled)
        take_fetched(control, fetch);
    fetch_free(fetch);
    supply_advance(control, secret);
}

static bool read_source(struct fetch *fetch)
{
    const struct sourcing *sourcing = &fetch->sourcing;
    const char **words = sourcing->words.items;
    struct intake intake = { sourcing->timeout, &fetch->is_cancelled, &fetch->errand.parcel };
    if (sourcing->from == FROM_FILE)
        return intake_file(&intake, words[0], &fetch->error);
    if (sourcing->from != FROM_COMMAND)
        return source_read(SOURCE_VARIABLE, words[0], "'source'", intake.out, &fetch->error);
    if (!fetch->runner)
        return intake_command(&intake, words, sourcing->folder, &fetch->error);
    struct runner_command command = { { words, sourcing->words.count - 1 }, sourcing->folder };
    return intake_from_runner(&intake, fetch->runner, command, &fetch->error);
}

static void *run_fetch(void *context)
{
    struct fetch *fetch = context;
    fetch->ok = read_source(fetch);
    wipe_unused_stack();
    desk_post(fetch->desk, TRAY_ERRANDS, &fetch->errand);
    errand_release(&fetch->errand);
    return NULL;
}

static bool start_fetch(struct fetch *fetch, const struct sourcing *sourcing, struct error *error)
{
    fetch->errand.parcel.cap = OUTPUT_MAX;
    fetch->sourcing = (struct sourcing){ .from = sourcing->from,
                                         .timeout = sourcing->timeout,
                                         .folder = arena_string(&fetch->arena, slice_of(sourcing->folder)) };
    for (size_t i = 0; i <= sourcing->words.count; i++) {
        const char *word = i < sourcing->words.count
                               ? arena_string(&fetch->arena, slice_of(sourcing->words.items[i]))
                               : NULL;
        ARENA_PUSH(&fetch->arena, &fetch->sourcing.words, word);
    }
    if (fetch->arena.failed)
        return FAIL(error, "out of memory");
    return thread_start(&fetch->thread, run_fetch, fetch) || FAIL_ERRNO(error, "cannot start a thread");
}

bool supply_can_read(const struct control *control, const struct sourcing *sourcing)
{
    return sourcing->from != FROM_COMMAND || !control->runner ||
           runner_allows(control->runner, (struct runner_command){ sourcing->words, sourcing->folder });
}

void supply_read(struct control *control, struct stored_secret *secret, const struct credential *credential)
{
    struct supply *supply = &secret->supply;
    if (!supply->is_elsewhere) {
        read_stored(control, secret);
        return;
    }
    struct error error = { "out of memory" };
    struct fetch *fetch = errand_new(sizeof *fetch, on_fetched, control->state.own);
    if (fetch) {
        fetch->desk = &control->state.desk;
        fetch->secret = secret;
        fetch->runner = control->runner;
    }
    bool may_start = supply_can_read(control, &credential->sourcing) || FAIL(&error, COMMAND_NEEDS_RESTART);
    supply->reading.is_under_way = may_start && fetch && start_fetch(fetch, &credential->sourcing, &error);
    if (supply->reading.is_under_way) {
        supply->fetch = fetch;
        return;
    }
    reading_ended(control, secret, &error, credential->sourcing.refresh);
    if (fetch)
        fetch_free(fetch);
}

void supply_cancel_reading(struct supply *supply, bool waits)
{
    if (supply->fetch)
        supply->fetch->is_cancelled = true;
    if (supply->fetch && waits)
        join(supply->fetch);
}
