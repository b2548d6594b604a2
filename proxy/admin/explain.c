#include "keygate/admin/explain.h"

#include "handlers.h"

#include "keygate/base/encoding.h"
#include "keygate/http/h1.h"
#include "keygate/net/dial.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

static struct slice text_of(const json_t *value)
{
    return (struct slice){ json_string_value(value), json_string_length(value) };
}

/* Writes the head that a client would send, so that the proxy's own parser reads it. */
static bool write_head(const json_t *question, struct buffer *head, struct error *error)
{
    struct slice method = text_of(json_object_get(question, "method")),
                 url = text_of(json_object_get(question, "url"));
    struct slice after_scheme = url = slice_head(url, slice_find(url, SLICE("#")));
    bool tls;
    if (!is_token(method) || !scheme_take(&after_scheme, &tls) || !is_field_value(url) || slice_has(url, ' '))
        return FAIL(error, "give a method and a whole URL, such as GET https://api.example.com/v1/models");
    buffer_printf(head, "%.*s %.*s HTTP/1.0\r\n", SLICE_ARG(method), SLICE_ARG(url));

    const json_t *headers = json_object_get(question, "headers");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        struct slice header = text_of(json_array_get(headers, i));
        if (!is_field_value(header) || !slice_has(header, ':'))
            return FAIL(error, "a header is written 'Name: value'");
        buffer_printf(head, "%.*s\r\n", SLICE_ARG(header));
    }
    buffer_add_text(head, "\r\n");
    return !head->failed || FAIL(error, "the request is too large");
}

static struct request *read_request(const json_t *question, size_t body_len, struct error *error)
{
    struct buffer head = { 0 };
    struct request *request = NULL;
    if (write_head(question, &head, error)) {
        size_t len;
        struct h1_request parsed = { .parts.refusal =
                                         h1_scan_head(&(struct h1_scanner){ 0 }, buffer_slice(&head), &len) };
        if (!parsed.parts.refusal.code)
            h1_parse_request(buffer_slice(&head), &parsed);
        parsed.parts.length = (int64_t)body_len;
        if (!(request = request_new(&parsed.parts, NULL)))
            error_format(error, "out of memory");
    }
    buffer_free(&head);
    return request;
}

/* A client sends CONNECT before any https:// request, and that is where a tunnel rule takes over. */
static struct request *read_question(const struct profile *profile, const json_t *question, size_t body_len,
                                     struct error *error)
{
    struct origin target;
    struct request *request;
    bool connects = slice_equal_nocase(text_of(json_object_get(question, "method")), SLICE("CONNECT")) &&
                    origin_parse(text_of(json_object_get(question, "url")), true, &target);
    if (!connects)
        request = read_request(question, body_len, error);
    else if (!(request = malloc(sizeof *request)))
        error_format(error, "out of memory");
    if (request && (connects || (request->origin.tls && policy_tunnels(profile, &request->origin))))
        *request = request_for_tunnel(connects ? &target : &request->origin);
    return request;
}

static void note_rule(void *context, const struct reading *reading, const struct rule *rule,
                      enum mismatch mismatch)
{
    static const char *const conditions[] = {
        [MISMATCH_HOST] = "host",
        [MISMATCH_METHOD] = "method",
        [MISMATCH_PATH] = "path",
        [MISMATCH_QUERY] = "query",
    };
    json_t *steps = context;
    json_t *step =
        json_pack("{ss ss sb ss? so so so si}", "rule", rule->name, "action", decision_name(rule->action),
                  "matches", mismatch == MISMATCH_NONE, "differs_in", conditions[mismatch], "method",
                  view_text(reading->method), "path", view_text(reading->path), "file",
                  view_text(slice_of(rule->location.file)), "line", (int)rule->location.line);
    bool repeated = false;
    for (size_t i = 0; reading->path_steps != 0 && !repeated && i < json_array_size(steps); i++)
        repeated = json_equal(json_array_get(steps, i), step);
    if (repeated)
        json_decref(step);
    else
        json_array_append_new(steps, step);
}

/* The address that was asked about, or else the first that is known without DNS. */
static bool choose_address(const struct state *state, const struct origin *origin, const json_t *question,
                           struct endpoint *endpoint, struct error *error)
{
    struct slice asked = text_of(json_object_get(question, "address"));
    const struct pin *pin = origin->port != 0 ? policy_pin(state->policy, origin) : NULL;
    *endpoint = (struct endpoint){ origin->host.ip, asked.ptr || origin->host.is_ip ? origin->port : 0 };
    if (asked.ptr)
        return endpoint_parse(asked, endpoint) || FAIL(error, "--address takes an IP address");
    if (pin) {
        struct route route;
        route_from_pin(pin, origin, &route);
        *endpoint = route.items[0];
    }
    return true;
}

/* A request may carry any of the rule's credentials, so it is refused only if the sandbox can use none. */
static void check_keys(const struct state *state, const struct sandbox *sandbox, struct verdict *verdict,
                       millis now)
{
    struct refusal first = NO_REFUSAL;
    size_t usable = 0;
    for (size_t i = 0; i < verdict->granted_count; i++) {
        struct stored_secret *secret;
        struct refusal refusal =
            standing_of_credential(state, sandbox, verdict->granted[i]->name, now, &secret);
        if (!refusal.code)
            verdict->granted[usable++] = verdict->granted[i];
        else if (!first.code)
            first = refusal;
    }
    verdict->granted_count = usable;
    if (usable == 0 && first.code)
        verdict_refuse(verdict, first);
}

/* Without a sandbox there are no placeholders, so any key in the request is foreign. */
static void check_swap(const struct state *state, const struct sandbox *sandbox,
                       const struct request *request, struct slice body, struct verdict *verdict)
{
    struct identity nobody = identity_from_seed(&(struct digest){ { 0 } });
    struct swap_input input = {
        request,
        body,
        sandbox ? &sandbox->identity : &nobody,
        state->policy->credentials,
        verdict_granted(verdict),
    };
    struct swap swap = { 0 };
    bool too_large =
        body.len > state->policy->settings.max_inspect && credentials_need_body(input.known, request, body);
    struct refusal refusal = too_large ? BODY_TOO_LARGE : swap_plan(&input, &swap);
    for (size_t i = 0; sandbox && !refusal.code && i < swap.count; i++) {
        struct stored_secret *secret;
        refusal = standing_of_credential(state, sandbox, swap.credentials[i], clock_wall(), &secret);
    }
    swap_free(&swap);
    if (refusal.code)
        verdict_refuse(verdict, refusal);
}

bool explain(const struct state *state, const struct profile *profile, const struct sandbox *sandbox,
             const json_t *question, json_t *answer, struct error *error)
{
    struct endpoint endpoint;
    struct buffer body = { .cap = SIZE_MAX };
    bool decoded = base64_decode(text_of(json_object_get(question, "body")), &body) ||
                   FAIL(error, "the body is not base64");
    struct request *request = decoded ? read_question(profile, question, body.len, error) : NULL;
    if (!request || !choose_address(state, &request->origin, question, &endpoint, error)) {
        free(request);
        buffer_free(&body);
        return false;
    }
    millis now = clock_wall();
    json_t *steps = json_array(), *credentials = json_array();
    struct candidate candidate = standing_of_address(state, &request->origin, &endpoint);
    struct facts facts = {
        .standing = sandbox ? standing_of_sandbox(state, sandbox, now) : NO_REFUSAL,
        .address = endpoint.port != 0 ? &candidate : NULL,
        .trace = note_rule,
        .trace_context = steps,
    };
    struct verdict verdict = policy_decide(profile, request, &facts);
    if (verdict.decision != DECISION_DENY)
        check_swap(state, sandbox, request, buffer_slice(&body), &verdict);
    free(request);
    buffer_free(&body);
    if (sandbox)
        check_keys(state, sandbox, &verdict, now);
    for (size_t i = 0; i < verdict.granted_count; i++)
        json_array_append_new(credentials, json_string(verdict.granted[i]->name));

    json_t *result =
        json_pack("{ss ss? ss? ss? ss? so ss ss? ss? so}", "decision", decision_name(verdict.decision),
                  "code", refusal_kind(verdict.refusal.code)->code, "detail", verdict.refusal.cause, "rule",
                  verdict.rule ? verdict.rule->name : NULL, "reason",
                  verdict.rule ? verdict.rule->reason : NULL, "credentials", credentials, "effect",
                  effect_name(verdict.effect), "profile", profile ? profile->name : NULL, "address",
                  facts.address ? ip_format(&endpoint.ip).text : NULL, "rules", steps);
    return json_object_update_new(answer, result) == 0 || FAIL(error, "out of memory");
}

bool handle_sandbox_explain(struct call *call)
{
    struct sandbox *sandbox;
    if (!require_sandbox(call, call->name, &sandbox) || !require_policy(call))
        return false;
    const struct profile *profile = policy_profile(call->state->policy, sandbox->record.profile);
    if (explain(call->state, profile, sandbox, call->input, call->output, &call->change.error))
        return true;
    call->change.result = CHANGE_INVALID;
    return false;
}
