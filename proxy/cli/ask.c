#include "ask.h"
#include "print.h"

#include "keygate/admin/views.h"
#include "keygate/base/encoding.h"
#include "keygate/os/notice.h"

#include <stdio.h>

static enum status report(const struct invocation *invocation, struct admin_reply *reply)
{
    print_findings(reply->body);
    if (text_at(reply->body, "warning")[0])
        notice("warning: %s", text_at(reply->body, "warning"));
    if (reply->status == 200)
        return STATUS_DONE;
    notice("%s", text_at(reply->body, "error"));
    if (invocation->json)
        print_json(reply->body);
    json_decref(reply->body);
    return reply->status == 400 ? STATUS_USAGE : STATUS_FAILED;
}

enum status ask(const struct invocation *invocation, const char *route, const char *name, json_t *input,
                json_t **reply)
{
    const char *gap = strstr(route, "{}");
    if (gap && !name_is_valid(slice_of(name))) {
        json_decref(input);
        return usage_error(invocation, "the name must be " NAME_RULES);
    }
    char path[2 * NAME_SIZE];
    if (gap)
        snprintf(path, sizeof path, "%.*s%s%s", (int)(gap - route), route, name, gap + 2);

    struct admin_reply answer;
    struct error error;
    bool sent = admin_send(&invocation->home,
                           &(struct admin_call){ input ? "POST" : "GET", gap ? path : route, input, NULL },
                           &answer, &error);
    json_decref(input);
    if (!sent)
        return failure(&error);
    *reply = answer.body;
    return report(invocation, &answer);
}

enum status ask_and_print(const struct invocation *invocation, const char *route, json_t *input,
                          const char *member, reply_printer *print)
{
    json_t *reply = NULL;
    enum status status = ask(invocation, route, invocation->arguments[0], input, &reply);
    if (status != STATUS_DONE)
        return status;
    const json_t *shown = member ? json_object_get(reply, member) : reply;
    if (invocation->json)
        print_json(shown);
    else
        print(invocation, shown);
    if (!invocation->json && json_object_get(reply, "streams_cut"))
        say_nodes(reply);
    json_decref(reply);
    return STATUS_DONE;
}

void input_set(json_t *input, const char *key, const char *text)
{
    if (text)
        json_object_set_new(input, key, view_text(slice_of(text)));
}

json_t *option_values(const struct invocation *invocation, const char *name)
{
    json_t *values = json_array();
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, name) == 0)
            json_array_append_new(values, view_text(slice_of(invocation->options[i].value)));
    }
    return values;
}

json_t *options_as_input(const struct invocation *invocation, const char *except)
{
    json_t *input = json_object();
    for (const struct option *option = invocation->command->options; option && option->name; option++) {
        const char *value = option_value(invocation, option->name);
        char key[NAME_SIZE];
        if (!value || (except && strcmp(option->name, except) == 0) ||
            !slice_to_string(slice_of(option->name), key, sizeof key))
            continue;
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (option->repeats)
            json_object_set_new(input, key, option_values(invocation, option->name));
        else if (option->value)
            input_set(input, key, value);
        else
            json_object_set_new(input, key, json_true());
    }
    return input;
}

bool input_set_body(json_t *input, const char *path, const char *text, struct error *error)
{
    struct buffer body = { .cap = 64 * 1024 * 1024 }, encoded = { .cap = SIZE_MAX };
    bool ok = !path || file_read(path, &body, error);
    base64_encode(path ? buffer_slice(&body) : slice_of(text), &encoded);
    input_set(input, "body", buffer_string(&encoded));
    ok = ok && (!encoded.failed || FAIL(error, "out of memory"));
    buffer_free(&body);
    buffer_free(&encoded);
    return ok;
}
