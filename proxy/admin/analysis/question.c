#include "question.h"

#include "keygate/admin/views.h"
#include "keygate/base/encoding.h"
#include "keygate/control/standing.h"
#include "keygate/http/h1.h"
#include "keygate/inspect/git.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/method_field.h"
#include "keygate/net/dial.h"
#include "keygate/policy/variables.h"

#include <stdlib.h>

static bool read_body(const json_t *question, struct buffer *body, struct error *error)
{
    const json_t *pushes = json_object_get(question, "push");
    body->cap = SIZE_MAX;
    if (!base64_decode(slice_at(question, "body"), body))
        return FAIL(error, "the body is not base64");
    if (json_array_size(pushes) > 0 && body->len > 0)
        return FAIL(error, "a push makes its own body, so give no other");
    for (size_t i = 0; i < json_array_size(pushes); i++) {
        struct slice refspec = slice_of_json(json_array_get(pushes, i));
        if (slice_find(refspec, SLICE("refs/")) > 1)
            return FAIL(
                error, "write a pushed ref in full, as refs/heads/main, or as :refs/heads/main to delete it");
        git_write_command(refspec, body);
    }
    if (json_array_size(pushes) > 0)
        git_write_flush(body);
    return !body->failed || FAIL(error, "out of memory");
}

static bool read_values(const struct profile *profile, const json_t *question, struct buffer *values,
                        struct error *error)
{
    const json_t *set = json_object_get(question, "set");
    for (size_t i = 0; i < json_array_size(set); i++) {
        if (!values_add(values, slice_of_json(json_array_get(set, i)), error))
            return false;
    }
    if (values->failed)
        return FAIL(error, "out of memory");
    return json_array_size(set) == 0 || !profile || profile_uses_all(profile, buffer_slice(values), error);
}

static const char *guess_type(struct slice url, struct slice body)
{
    struct slice line = slice_first_line(body), name, text = json_skip_space(body);
    if (git_path_is_push(slice_next(&url, '?')))
        return "application/x-git-receive-pack-request";
    if (json_opens_with(text, '{') || json_opens_with(text, '['))
        return "application/json";
    return slice_take_until(&line, ':', &name) && is_token(name) ? "message/rfc822"
                                                                 : "application/x-www-form-urlencoded";
}

/* Writes the head that a client would send. */
static bool write_head(const json_t *question, struct slice body, struct buffer *head, struct error *error)
{
    struct slice method = slice_at(question, "method"), url = slice_at(question, "url");
    struct slice after_scheme = url = slice_head(url, slice_find(url, SLICE("#")));
    bool tls, has_type = false;
    if (!is_token(method) || !scheme_take(&after_scheme, &tls) || !is_field_value(url) || slice_has(url, ' '))
        return FAIL(error, "give a method and a whole URL, such as GET https://api.example.com/v1/models");
    buffer_printf(head, "%.*s %.*s HTTP/1.0\r\n", SLICE_ARG(method), SLICE_ARG(url));

    const json_t *headers = json_object_get(question, "headers");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        struct slice header = slice_of_json(json_array_get(headers, i));
        if (!is_field_value(header) || !slice_has(header, ':'))
            return FAIL(error, "a header is written 'Name: value'");
        buffer_printf(head, "%.*s\r\n", SLICE_ARG(header));
        if (slice_skip_nocase(&header, SLICE("upgrade:")))
            buffer_add_text(head, "Connection: Upgrade\r\n");
        else
            has_type |= slice_skip_nocase(&header, SLICE("content-type:"));
    }
    if (body.len > 0 && !has_type)
        buffer_printf(head, "Content-Type: %s\r\n", guess_type(url, body));
    buffer_add_text(head, "\r\n");
    return !head->failed || FAIL(error, "the request is too large");
}

static struct request *read_request(const json_t *question, struct slice body, struct error *error)
{
    struct buffer head = { 0 };
    struct request *request = NULL;
    if (write_head(question, body, &head, error)) {
        size_t len;
        struct h1_request parsed = { .parts.refusal =
                                         h1_scan_head(&(struct h1_scanner){ 0 }, buffer_slice(&head), &len) };
        if (!parsed.parts.refusal.code)
            h1_parse_request(buffer_slice(&head), &parsed);
        parsed.parts.length = (int64_t)body.len;
        if (!(request = request_new(&parsed.parts, NULL)))
            error_format(error, "out of memory");
    }
    buffer_free(&head);
    return request;
}

/* A client sends CONNECT before any https:// request, and that is where a tunnel rule takes over. */
static struct request *read_request_or_tunnel(const struct profile *profile, const json_t *question,
                                              const struct asked *asked, struct error *error)
{
    struct origin target;
    struct request *request;
    bool connects = slice_equal_nocase(slice_at(question, "method"), SLICE("CONNECT")) &&
                    origin_parse(slice_at(question, "url"), true, &target);
    if (!connects)
        request = read_request(question, buffer_slice(&asked->body), error);
    else if (!(request = malloc(sizeof *request)))
        error_format(error, "out of memory");
    if (!request)
        return NULL;
    if (connects)
        *request = request_for_tunnel(&target);
    else if (request->origin.tls && policy_tunnels(profile, &request->origin, &asked->facts))
        *request = request_for_tunnel(&request->origin);
    return request;
}

/* The address that was asked about, or else the first that is known without DNS. */
static bool choose_address(const struct state *state, const struct origin *origin, struct slice given,
                           struct endpoint *endpoint, struct error *error)
{
    const struct pin *pin = origin->port != 0 ? policy_pin(state->policy, origin) : NULL;
    *endpoint = (struct endpoint){ origin->host.ip, given.ptr || origin->host.is_ip ? origin->port : 0 };
    if (given.ptr)
        return endpoint_parse(given, endpoint) || FAIL(error, "--address takes an IP address");
    if (pin) {
        struct route route;
        route_from_pin(pin, origin, &route);
        *endpoint = route.items[0];
    }
    return true;
}

static bool read_request_with_body(const struct profile *profile, const json_t *question, struct asked *asked,
                                   struct error *error)
{
    if (!read_body(question, &asked->body, error))
        return false;
    asked->request = read_request_or_tunnel(profile, question, asked, error);
    if (asked->request && !asked->request->refusal.code)
        asked->request->refusal = method_field_read(asked->request, buffer_slice(&asked->body));
    return asked->request != NULL;
}

/* With no sandbox, the question stands in for one. */
static bool read_facts(const struct state *state, const struct profile *profile,
                       const struct sandbox *sandbox, const json_t *question, millis now, struct asked *asked,
                       struct error *error)
{
    struct slice written = slice_at(question, "ceiling");
    enum effect ceiling = EFFECT_UNSTATED;
    if (written.ptr && !effect_parse(written, &ceiling))
        return FAIL(error, "--ceiling takes " EFFECT_WORDS);
    if (!read_values(profile, question, &asked->values, error))
        return false;
    asked->facts =
        facts_gather(sandbox, sandbox ? standing_of_sandbox(state, sandbox, now) : NO_REFUSAL, now);
    if (!sandbox) {
        asked->facts.ceiling = ceiling;
        asked->facts.values = buffer_slice(&asked->values);
    }
    return true;
}

bool question_read(const struct state *state, const struct profile *profile, const struct sandbox *sandbox,
                   const json_t *question, millis now, struct asked *asked, struct error *error)
{
    if (!read_facts(state, profile, sandbox, question, now, asked, error))
        return false;
    if (!read_request_with_body(profile, question, asked, error))
        return false;
    return choose_address(state, &asked->request->origin, slice_at(question, "address"), &asked->address,
                          error);
}

void asked_free(struct asked *asked)
{
    free(asked->request);
    buffer_free(&asked->body);
    buffer_free(&asked->values);
}

struct verdict asked_decide(const struct state *state, const struct profile *profile,
                            const struct asked *asked, struct facts facts, struct verdict *unresolved)
{
    struct facts untraced = facts;
    untraced.trace = NULL;
    *unresolved = policy_decide(profile, asked->request, &untraced);
    struct candidate candidate = standing_of_address(state, &asked->request->origin, &asked->address);
    if (asked->address.port != 0 && decision_forwards(unresolved->decision))
        facts.address = &candidate;
    return policy_decide(profile, asked->request, &facts);
}
