/* approve and reject, and the grants that an approval can leave */
#include "ask.h"
#include "cli/policy/offline.h"
#include "print.h"

#include "keygate/os/clock.h"

#include <poll.h>

enum { POLL_MS = 25 };
#define SENDING_PATIENCE MINUTE

static const char *scope_at(const json_t *grant)
{
    return text_at(grant, text_at(grant, "rule")[0] ? "rule" : "target");
}

static json_t *uses_at(const json_t *grant)
{
    return json_is_integer(json_object_get(grant, "uses_left"))
               ? json_sprintf("%lld", number_at(grant, "uses_left"))
               : json_string("any");
}

static void print_outcome(const json_t *item)
{
    const json_t *grant = json_object_get(item, "grant");
    const char *id = text_at(item, "id");
    if (text_is(item, "state", "approved"))
        say("Approved %s. Its client gets the answer.", id);
    else if (text_is(item, "state", "sent"))
        say("Sent %s%s. The origin answered %lld%s%s.", id, flag_at(item, "edited") ? " as edited" : "",
            number_at(item, "status"), text_at(item, "note")[0] ? ", but " : "", text_at(item, "note"));
    else if (text_is(item, "state", "sending"))
        say("Approved %s, and it is still under way. See `keygate pending show %s`.", id, id);
    else if (text_is(item, "state", "unknown"))
        say("%s may or may not have reached the origin: %s. It will not be sent again.", id,
            text_at(item, "note"));
    else
        say("%s was %s. Its state is '%s'.", id, text_at(item, "note"), text_at(item, "state"));
    json_t *uses = uses_at(grant);
    if (json_is_object(grant))
        say("Grant %s: %s may use %s without asking (further uses: %s; expires %s).", text_at(grant, "id"),
            text_at(grant, "sandbox"), scope_at(grant), json_string_value(uses),
            when_at(grant, "expires").text);
    json_decref(uses);
}

static enum status await_outcome(const struct invocation *invocation, json_t *item)
{
    for (millis deadline = clock_steady() + SENDING_PATIENCE;
         text_is(item, "state", "sending") && clock_steady() < deadline;) {
        json_t *newer;
        poll(NULL, 0, POLL_MS);
        if (ask(invocation, "/v1/pending/{}", invocation->arguments[0], NULL, &newer) != STATUS_DONE)
            return STATUS_FAILED;
        json_object_del(newer, "request");
        json_object_del(newer, "editable");
        json_object_update_new(item, newer);
    }
    if (text_is(item, "state", "waiting"))
        json_object_set_new(item, "grant", json_null()); /* it ended with the failure */
    if (invocation->json)
        print_json(item);
    else
        print_outcome(item);
    return text_is(item, "state", "approved") || text_is(item, "state", "sent") ||
                   text_is(item, "state", "sending")
               ? STATUS_DONE
               : STATUS_FAILED;
}

static enum status run_approve(const struct invocation *invocation)
{
    const char *path = option_value(invocation, "body");
    json_t *input = options_as_input(invocation, "body"), *item;
    struct error error;
    if (path && !input_set_body(input, strcmp(path, "-") == 0 ? "/dev/stdin" : path, NULL, &error)) {
        json_decref(input);
        return usage_error(invocation, "%s", error.text);
    }
    enum status status = ask(invocation, "/v1/pending/{}/approve", invocation->arguments[0], input, &item);
    if (status != STATUS_DONE)
        return status;
    status = await_outcome(invocation, item);
    json_decref(item);
    return status;
}

static void print_rejection(const struct invocation *invocation, const json_t *item)
{
    (void)invocation;
    say("Rejected %s. Nothing was sent.", text_at(item, "id"));
}

static enum status run_reject(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/pending/{}/reject", options_as_input(invocation, NULL), NULL,
                         print_rejection);
}

static void print_grants(const struct invocation *invocation, const json_t *grants)
{
    (void)invocation;
    if (json_array_size(grants) == 0) {
        say("There are no standing grants. `keygate approve ID --for 1h` leaves one.");
        return;
    }
    json_t *rows =
        json_pack("[[s s s s s s s]]", "ID", "SANDBOX", "FOR", "UP TO", "USES LEFT", "EXPIRES", "BY");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *each = json_array_get(grants, i);
        json_array_append_new(rows,
                              json_pack("[s s s s o s s]", text_at(each, "id"), text_at(each, "sandbox"),
                                        scope_at(each), text_at(each, "effect"), uses_at(each),
                                        when_at(each, "expires").text, text_at(each, "granted_by")));
    }
    print_table(rows);
}

static enum status run_grant_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/grants", NULL, "grants", print_grants);
}

static void print_revocation(const struct invocation *invocation, const json_t *grant)
{
    (void)invocation;
    say("Revoked grant %s. %s", text_at(grant, "id"), streams_cut(grant).text);
}

static enum status run_grant_revoke(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/grants/{}/revoke", json_object(), NULL, print_revocation);
}

const struct command approve_command = {
    .name = "approve",
    .arguments = "ID",
    .summary = "Let a waiting request go",
    .details =
        "A queued request is sent now, at most once, if the policy still allows it. It needs a running server.\n"
        "--for and --uses leave a grant for later requests of that sandbox, rule and effect.",
    .example = "keygate approve 5f3a9c01d27be648 --for 1h",
    .options =
        (const struct option[]){
            { "body", "FILE", "Send this edit of `pending show --text` instead", false },
            { "for", "D", "Do not ask again for this long", false },
            { "uses", "N", "Do not ask again for this many more", false },
            { 0 },
        },
    .run = run_approve,
    .is_remote = true,
};

const struct command reject_command = {
    .name = "reject",
    .arguments = "ID",
    .summary = "Refuse a waiting request",
    .details = "The agent can read the reason.",
    .example = "keygate reject 5f3a9c01d27be648 --reason 'Leave out the price list'",
    .options = (const struct option[]){ { "reason", "TEXT", "What to tell the agent", false }, { 0 } },
    .run = run_reject,
    .is_remote = true,
};

const struct command grant_list_command = {
    .name = "grant list",
    .summary = "List the standing grants",
    .details = "A grant lets one sandbox use one rule without waiting for a person.",
    .example = "keygate grant list",
    .run = run_grant_list,
    .is_remote = true,
};

const struct command grant_revoke_command = {
    .name = "grant revoke",
    .arguments = "ID",
    .summary = "End a standing grant",
    .details = "Live traffic that passed under it is cut.",
    .example = "keygate grant revoke 3",
    .run = run_grant_revoke,
    .is_remote = true,
};
