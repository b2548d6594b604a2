/* The thread that renews a remote run's lease, and asks for news. Only it waits for the network. */
#include "internal.h"

#include "keygate/os/spawn.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { TICK_MS = 250, RENEWALS_EACH_LEASE = 3 };
#define RUN_LEASE_MIN SECOND
#define RUN_LEASE_MAX HOUR
#define RETRY_PAUSE (2 * SECOND)
/* However many connections ask for a renewal. */
#define RENEWAL_GAP (SECOND / 4)
/* Only a request can bring news, so an idle jail asks for none. */
#define NEWS_GAP (2 * SECOND)
#define NEWS_DELAY SECOND

static void set_denial(struct remote_run *run, const char *text)
{
    pthread_mutex_lock(&run->mutex);
    error_format(&run->denial, "%s", text);
    pthread_mutex_unlock(&run->mutex);
}

static void note_status(struct remote_run *run, const json_t *answer)
{
    json_t *ca = json_object_get(answer, "ca");
    struct error ignored; /* the next answer tries again */
    if (!json_equal(ca, run->ca) &&
        (!run->ca_folder.text[0] || ca_publish_foreign(slice_of_json(ca), run->ca_folder.text, &ignored))) {
        json_decref(run->ca);
        run->ca = json_incref(ca);
    }
    if (number_at(answer, "newest_waiting") > run->newest_waiting) {
        run->newest_waiting = number_at(answer, "newest_waiting");
        run->has_news = true;
    }
    /* One that is asleep is about to be renewed, or refused that. */
    if (!text_is(answer, "state", "asleep"))
        run->is_cut_off = !text_is(answer, "state", "active");
}

void renewer_note_renewal(struct remote_run *run, const json_t *answer, millis asked_at)
{
    millis lease = number_at(answer, "lease_ms");
    run->lease = lease < RUN_LEASE_MIN ? RUN_LEASE_MIN : millis_min(lease, RUN_LEASE_MAX);
    run->renewed_at = asked_at;
    run->next_renewal = asked_at + run->lease / RENEWALS_EACH_LEASE;
    set_denial(run, "");
    note_status(run, answer);
}

/* False if the user's login has ended, or their token's file is gone. */
static bool has_credentials(const struct remote_run *run, struct error *error)
{
    struct buffer head = { .sensitive = true };
    bool has = remote_write_credentials(run->user, &head, error);
    buffer_free(&head);
    return has;
}

/* A refusal is not final: the user may log in again. */
static void renew(struct remote_run *run, millis now)
{
    struct admin_reply reply = { 0 };
    struct error error;
    bool can_ask = has_credentials(run, &error);
    if (!can_ask)
        set_denial(run, error.text);
    bool is_answered = can_ask && remote_run_call(run, run->user, "/v1/runs/renew", &reply, &error);
    bool is_refused = is_answered && reply.status >= 400 && reply.status < 500;
    millis pause = run->lease / RENEWALS_EACH_LEASE;
    run->next_renewal = now + (is_refused || !can_ask ? pause : millis_min(pause, RETRY_PAUSE));
    if (is_answered && reply.status == 200)
        renewer_note_renewal(run, reply.body, now);
    else if (is_refused)
        set_denial(run, text_at(reply.body, "error"));
    if ((is_refused || !can_ask) &&
        (reply.status == 409 || reply.status == 410 || now > run->renewed_at + run->lease))
        run->is_cut_off = true;
    json_decref(reply.body);
}

static void ask_for_news(struct remote_run *run)
{
    struct admin_reply reply;
    struct error ignored;
    if (remote_run_call(run, &run->server, RUN_LINK_PREFIX "status", &reply, &ignored) && reply.status == 200)
        note_status(run, reply.body);
    json_decref(reply.body);
}

/* The laptop may be on another network by now. */
static void find_addresses(struct remote_run *run)
{
    struct remote_addresses addresses;
    struct error ignored;
    if (!remote_find_addresses(&run->server, &addresses, &ignored))
        return;
    pthread_mutex_lock(&run->mutex);
    run->addresses = addresses;
    pthread_mutex_unlock(&run->mutex);
}

static void *keep_renewing(void *context)
{
    struct remote_run *run = context;
    millis tried_at = 0, asked_at = 0, looked_up_at = 0;
    while (!run->is_stopping) {
        millis now = clock_since_boot();
        millis gap = run->denial.text[0] ? RETRY_PAUSE : RENEWAL_GAP;
        if (now >= run->next_renewal || (run->wants_renewal && now >= tried_at + gap)) {
            renew(run, tried_at = now);
            run->wants_renewal = false;
        } else if (now >= looked_up_at + RETRY_PAUSE && atomic_exchange(&run->wants_addresses, false)) {
            looked_up_at = now;
            find_addresses(run);
        } else if (run->last_sent > 0 && asked_at < run->last_sent + NEWS_DELAY &&
                   now >= asked_at + NEWS_GAP) {
            asked_at = now;
            ask_for_news(run);
        }
        if (poll(&(struct pollfd){ run->renewer_wakeup, POLLIN, 0 }, 1, TICK_MS) > 0)
            eventfd_read(run->renewer_wakeup, &(eventfd_t){ 0 });
    }
    return NULL;
}

void renewer_wake(const struct remote_run *run)
{
    eventfd_write(run->renewer_wakeup, 1);
}

bool renewer_start(struct remote_run *run, struct error *error)
{
    run->renewer_wakeup = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    run->has_renewer = run->renewer_wakeup >= 0 && thread_start(&run->renewer, keep_renewing, run);
    return run->has_renewer || FAIL_ERRNO(error, "cannot start renewing the sandbox's lease");
}

void renewer_stop(struct remote_run *run)
{
    if (run->has_renewer) {
        renewer_wake(run);
        pthread_join(run->renewer, NULL);
    }
    if (run->renewer_wakeup >= 0)
        close(run->renewer_wakeup);
}
