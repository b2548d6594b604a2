#include "ask.h"
#include "print.h"

static void print_list(const struct invocation *invocation, const json_t *bars)
{
    (void)invocation;
    if (json_array_size(bars) == 0) {
        say("Nobody is barred.");
        return;
    }
    json_t *rows = json_pack("[[ss]]", "OWNER", "SINCE");
    for (size_t i = 0; i < json_array_size(bars); i++) {
        const json_t *bar = json_array_get(bars, i);
        json_array_append_new(rows, json_pack("[ss]", text_at(bar, "owner"), when_at(bar, "since").text));
    }
    print_table(rows);
}

static enum status run_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/bars", NULL, "bars", print_list);
}

const struct command bar_list_command = {
    .name = "bar list",
    .summary = "List the owners who are barred",
    .details = "`keygate revoke --owner U --bar` bars one.",
    .example = "keygate bar list",
    .run = run_list,
    .is_remote = true,
};

static void print_lifted(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("%s can log in again.", text_at(reply, "owner"));
    say_nodes(reply);
}

static enum status run_lift(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/bars/{}/lift", json_object(), NULL, print_lifted);
}

const struct command bar_lift_command = {
    .name = "bar lift",
    .arguments = "OWNER",
    .summary = "Let a barred owner log in again",
    .details = "Their earlier logins, keys and sandboxes stay revoked.",
    .example = "keygate bar lift alice",
    .run = run_lift,
    .is_remote = true,
};
