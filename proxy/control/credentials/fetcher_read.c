/* Reading a fetcher's secret. A source is read on a thread of its own, which posts a control task when it has
 * done.
 */
#include "control/commit.h"
#include "fetcher_internal.h"

#include "keygate/base/wipe.h"
#include "keygate/keys/mint.h"
#include "keygate/os/clock.h"
#include "keygate/os/intake.h"
#include "keygate/os/notice.h"
#include "keygate/os/spawn.h"
#include "keygate/store/fetched_keys.h"

enum { OUTPUT_MAX = 64 * 1024 };

/* The control task's packed request is what the source gave. */
struct fetch {
    struct control_task control_task;
    struct task_queues *task_queues;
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
    const struct fetcher *fetcher = &secret->fetcher;
    struct secret *newest = NULL;
    if (!parts->items[PART_REFRESH_TOKEN])
        return true;
    *origin = store_token_origin(control->store, parts->items[PART_REFRESH_TOKEN]);
    bool ok = fetcher->unsaved && slice_equal(digest_slice(origin), digest_slice(&fetcher->origin_of_unsaved))
                  ? (newest = secret_copy(fetcher->unsaved)) || FAIL(error, "out of memory")
                  : store_get_refresh_token(control->store, secret->label.text, origin, &newest, error);
    if (newest) {
        secret_free(parts->items[PART_REFRESH_TOKEN]);
        parts->items[PART_REFRESH_TOKEN] = newest;
    }
    return ok;
}

static void note_term(struct fetcher *fetcher, millis expires, millis grace_end)
{
    fetcher->secret_expires = expires;
    fetcher->grace_end = grace_end;
    fetcher->good_until = millis_min(expires, grace_end);
    fetcher->withdrawn_at = NEVER;
}

static void put_in_force(struct control *control, struct stored_secret *secret, struct key_parts *parts,
                         millis expires, millis grace_end)
{
    struct fetcher *fetcher = &secret->fetcher;
    workers_suspend(control->workers);
    for (enum key_part part = 0; part < KEY_PARTS; part++) {
        state_replace_part(&control->state, secret, part, parts->items[part]);
        parts->items[part] = NULL;
    }
    state_replace_certificate(&control->state, secret, parts->certificate);
    parts->certificate = NULL;
    fetcher->parts.expires = fetcher->stale_at = NEVER;
    note_term(fetcher, expires, grace_end);
    fetcher->generation++;
    fetcher->minting.due = 0;
    workers_resume(control->workers);
}

/* `*expires` becomes the secret's own expiry, if that is sooner. */
static bool take(struct control *control, struct stored_secret *secret, struct slice text, millis *expires,
                 millis grace_end, struct error *error)
{
    struct fetcher *fetcher = &secret->fetcher;
    struct key_parts parts;
    struct digest origin = { { 0 } };
    struct secret *material = NULL;
    bool ok = material_read(credential_of(control, secret), text, &parts, error) &&
              find_newest_refresh_token(control, secret, &parts, &origin, error) &&
              ((material = secret_new(material_trim(text))) || FAIL(error, "out of memory"));
    *expires = millis_min(*expires, parts.expires);
    bool is_same = ok && secret_equal(material, fetcher->material);
    if (is_same) /* also if the source now says that it has expired */
        note_term(fetcher, *expires, grace_end);
    ok = ok &&
         (*expires > clock_wall() || FAIL(error, "the secret expired at %s", time_format(*expires).text));
    if (ok && !is_same) {
        struct error ignored; /* the line is kept until it can be written */
        if (fetcher->is_elsewhere)
            IGNORE_RESULT(log_admin_action(
                control, "keygate",
                (struct admin_action){ .action = "secret.read", .target = secret->record.name }, true,
                &ignored));
        if (fetcher->is_elsewhere && !fetcher->material && material_trim(text).len < SECRET_MASKED_MIN)
            notice("warning: the key of '%s' has under %d bytes, so it is not masked if an origin echoes it",
                   secret->label.text, SECRET_MASKED_MIN);
        put_in_force(control, secret, &parts, *expires, grace_end);
        secret_free(fetcher->material);
        fetcher->material = material;
        fetcher->origin = origin;
        material = NULL;
        if (!fetcher_follow(control, secret, error)) {
            secret_free(fetcher->material);
            fetcher->material = NULL;
            fetcher->good_until = 0;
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
    secret->fetcher.reading.due = NEVER;
    attempt_ended(control, secret, &secret->fetcher.reading, ok ? NULL : &error, NEVER);
    buffer_free(&text);
}

/* A source that is only slow, or was not read while the machine slept, has withdrawn nothing. */
static void reading_ended(struct control *control, struct stored_secret *secret, const struct error *error,
                          millis refresh)
{
    if (error)
        secret->fetcher.withdrawn_at = secret->fetcher.grace_end;
    attempt_ended(control, secret, &secret->fetcher.reading, error, refresh);
}

static void take_fetched(struct control *control, struct fetch *fetch)
{
    struct stored_secret *secret = fetch->secret;
    const struct sourcing *sourcing = &credential_of(control, secret)->sourcing;
    struct buffer text = { 0 };
    millis now = clock_wall(), expires = NEVER;
    bool ok =
        fetch->ok &&
        material_extract(sourcing, buffer_slice(&fetch->control_task.packed_request), now, &text, &expires,
                         &fetch->error) &&
        take(control, secret, buffer_slice(&text), &expires, now + 2 * sourcing->refresh, &fetch->error);
    millis pause = millis_min(sourcing->refresh, renewal_time(now, expires) - now);
    secret->fetcher.reading.due = clock_steady() + (pause > SECOND ? pause : SECOND);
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
    control_task_release(&fetch->control_task);
}

static void on_fetched(struct control *control, struct control_task *control_task)
{
    struct fetch *fetch = CONTAINER_OF(control_task, struct fetch, control_task);
    struct stored_secret *secret = fetch->secret;
    join(fetch);
    secret->fetcher.fetch = NULL;
    secret->fetcher.reading.is_under_way = false;
    if (!fetch->is_cancelled)
        take_fetched(control, fetch);
    fetch_free(fetch);
    fetcher_advance(control, secret);
}

static bool read_source(struct fetch *fetch)
{
    const struct sourcing *sourcing = &fetch->sourcing;
    const char **words = sourcing->words.items;
    struct intake intake = { sourcing->timeout, &fetch->is_cancelled, &fetch->control_task.packed_request };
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
    task_queues_post(fetch->task_queues, QUEUE_CONTROL_TASKS, &fetch->control_task);
    control_task_release(&fetch->control_task);
    return NULL;
}

static bool start_fetch(struct fetch *fetch, const struct sourcing *sourcing, struct error *error)
{
    fetch->control_task.packed_request.cap = OUTPUT_MAX;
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

bool fetcher_can_read(const struct control *control, const struct sourcing *sourcing)
{
    return sourcing->from != FROM_COMMAND || !control->runner ||
           runner_allows(control->runner, (struct runner_command){ sourcing->words, sourcing->folder });
}

void fetcher_read(struct control *control, struct stored_secret *secret, const struct credential *credential)
{
    struct fetcher *fetcher = &secret->fetcher;
    if (!fetcher->is_elsewhere) {
        read_stored(control, secret);
        return;
    }
    struct error error = { "out of memory" };
    struct fetch *fetch = control_task_new(sizeof *fetch, on_fetched, control->state.own);
    if (fetch) {
        fetch->task_queues = &control->state.task_queues;
        fetch->secret = secret;
        fetch->runner = control->runner;
    }
    bool may_start = fetcher_can_read(control, &credential->sourcing) || FAIL(&error, COMMAND_NEEDS_RESTART);
    fetcher->reading.is_under_way = may_start && fetch && start_fetch(fetch, &credential->sourcing, &error);
    if (fetcher->reading.is_under_way) {
        fetcher->fetch = fetch;
        return;
    }
    reading_ended(control, secret, &error, credential->sourcing.refresh);
    if (fetch)
        fetch_free(fetch);
}

void fetcher_cancel_reading(struct fetcher *fetcher, bool waits)
{
    if (fetcher->fetch)
        fetcher->fetch->is_cancelled = true;
    if (fetcher->fetch && waits)
        join(fetcher->fetch);
}
