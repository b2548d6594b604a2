#include "ask.h"
#include "print.h"

#include "keygate/os/clock.h"
#include "keygate/os/spawn.h"

#include <signal.h>
#include <stdio.h>

#define RETRY_PAUSE (5 * SECOND)

static enum status renew(const struct invocation *invocation)
{
    json_t *reply = NULL;
    enum status status = ask(invocation, "/v1/sandboxes/{}/renew", invocation->arguments[0],
                             options_as_input(invocation, NULL), &reply);
    if (status == STATUS_DONE)
        json_decref(reply);
    return status;
}

static void print_ended(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("Revoked sandbox %s. %s", text_at(reply, "name"), streams_cut(reply).text);
}

static bool is_signalled_within(const sigset_t *signals, millis time)
{
    struct timespec timeout = { .tv_sec = time / SECOND, .tv_nsec = time % SECOND * 1000 * 1000 };
    return sigtimedwait(signals, NULL, &timeout) > 0;
}

static enum status run(const struct invocation *invocation)
{
    millis ttl;
    if (!duration_parse(slice_of(option_value(invocation, "ttl")), &ttl) || ttl < SECOND)
        return usage_error(invocation, "hold needs a --ttl of 1s or more, such as 15m");
    sigset_t endings = block_ending_signals();

    enum status status = renew(invocation);
    if (status != STATUS_DONE)
        return status;
    if (!invocation->json)
        say("Holding sandbox %s.", invocation->arguments[0]);
    fflush(stdout);
    millis renewed = clock_since_boot();
    while (
        !is_signalled_within(&endings, status == STATUS_DONE ? ttl / 3 : millis_min(ttl / 3, RETRY_PAUSE))) {
        status = renew(invocation);
        if (status == STATUS_DONE)
            renewed = clock_since_boot();
        else if (clock_since_boot() - renewed > ttl)
            return status;
    }
    return ask_and_print(invocation, "/v1/sandboxes/{}/revoke", json_object(), NULL, print_ended);
}

const struct command sandbox_hold_command = {
    .name = "sandbox hold",
    .arguments = "NAME",
    .summary = "Keep a sandbox alive for as long as this command runs",
    .details =
        "It renews the sandbox three times in each --ttl, and revokes it at SIGTERM, SIGINT or SIGHUP.\n"
        "If it is killed, the sandbox expires. It exits 1 once it has failed to renew for a whole --ttl.",
    .example = "keygate sandbox hold agent --ttl 15m",
    .options =
        (const struct option[]){ { "ttl", "D", "How long the sandbox outlives a crash (required)", false },
                                 { 0 } },
    .run = run,
    .is_remote = true,
};
