#include "keygate/admin/explain.h"

#include "admin/api/handlers.h"
#include "question.h"

#include "keygate/inspect/operations.h"
#include "keygate/os/clock.h"
#include "keygate/policy/diagnosis.h"
#include "keygate/policy/secrets.h"
#include "keygate/policy/variables.h"

#include <inttypes.h>

struct trace {
    json_t *steps;
    bool is_tunnel;
};

static void note_rule(void *context, const struct reading *reading, const struct rule *rule,
                      const struct match *match)
{
    const struct trace *trace = context;
    json_t *steps = trace->steps;
    /* Such a rule covers the requests inside a connection, and never the CONNECT itself. */
    bool opens_no_tunnel = trace->is_tunnel && rule->action != DECISION_TUNNEL &&
                           rule->action != DECISION_DENY && match->mismatch != MISMATCH_UNTIL &&
                           match->mismatch != MISMATCH_HOST;
    json_t *step =
        json_pack("{ss ss sb ss? ss* so so so si}", "rule", rule->name, "action", rule_action_name(rule),
                  "matches", match->mismatch == MISMATCH_NONE && !opens_no_tunnel, "differs_in",
                  opens_no_tunnel ? "action" : mismatch_key(match->mismatch), "unreadable",
                  opens_no_tunnel ? NULL : match->obstacle.cause, "method", view_text(reading->method),
                  "path", view_text(reading->path), "file", view_text(slice_of(rule->location.file)), "line",
                  (int)rule->location.line);
    bool repeated = false;
    for (size_t i = 0; reading->path_steps != 0 && !repeated && i < json_array_size(steps); i++)
        repeated = json_equal(json_array_get(steps, i), step);
    if (repeated)
        json_decref(step);
    else
        json_array_append_new(steps, step);
}

/* A request needs its rule's client certificate. It may carry any of the keys, so one of those is enough. */
static void check_keys(const struct state *state, const struct sandbox *sandbox, struct verdict *verdict,
                       millis now)
{
    struct refusal first = NO_REFUSAL;
    struct receipt receipt;
    size_t usable = 0;
    for (size_t i = 0; i < verdict->credential_count; i++) {
        struct refusal refusal = standing_of_new_use(state, sandbox, verdict->credentials[i]->name, now);
        if (!refusal.code)
            refusal =
                meters_quote(state->meters, &(struct bill){ .credentials = { &verdict->credentials[i], 1 } },
                             clock_steady(), &receipt);
        if (refusal.code && credential_is_certificate(verdict->credentials[i])) {
            verdict_refuse(verdict, refusal);
            return;
        }
        if (!refusal.code)
            verdict->credentials[usable++] = verdict->credentials[i];
        else if (!first.code)
            first = refusal;
    }
    verdict->credential_count = usable;
    if (usable == 0 && first.code)
        verdict_refuse(verdict, first);
}

static void check_limits(const struct state *state, const struct sandbox *sandbox, struct verdict *verdict)
{
    struct bill bill = { sandbox->record.id, verdict_counting_rule(verdict), { 0 } };
    struct receipt receipt;
    struct refusal refusal = meters_quote(state->meters, &bill, clock_steady(), &receipt);
    if (refusal.code && !verdict->refusal.code)
        verdict_refuse(verdict, refusal);
}

static void list_claims(const struct profile *profile, const struct sandbox *sandbox,
                        const struct verdict *verdict, struct claims *claims)
{
    claims_start(claims, sandbox, profile);
    for (size_t i = 0; i < verdict->credential_count; i++)
        claims_add(claims, sandbox, verdict->credentials[i]);
}

/* The request may carry any one of the rule's credentials, so theirs decide only if there is no choice. */
static void check_budgets(struct control *control, const struct claims *claims, struct verdict *verdict)
{
    uint64_t spent[CLAIMS_MAX];
    struct error error;
    if (!spending_read(control, claims, spent, &error))
        return;
    for (size_t i = 0; i < claims->count && !verdict->refusal.code; i++) {
        const struct claim *claim = &claims->items[i];
        if (spent[i] >= claim->budget.limit && (!claim->credential || verdict->credential_count == 1))
            verdict_refuse(verdict, claim_refusal(claim));
    }
}

static json_t *view_operations(const struct inspection *inspection)
{
    json_t *list = json_array();
    struct slice names;
    if (!inspection_protocol(inspection, &names))
        names = buffer_slice(&inspection->operations[PROTOCOL_MAIL].names);
    while (names.len > 0)
        json_array_append_new(list, view_text(slice_next(&names, '\0')));
    return list;
}

static json_t *view_limits(const struct rule *rule, const struct claims *claims)
{
    json_t *list = json_array();
    for (size_t i = 0; rule && i < rule->lines.count; i++) {
        const struct rule_line *line = &rule->lines.items[i];
        if (strcmp(line->key, "rate") == 0 || strcmp(line->key, "until") == 0 ||
            strcmp(line->key, "max_uses") == 0 || strcmp(line->key, "max_body") == 0)
            json_array_append_new(list, json_sprintf("%s = %.*s", line->key, SLICE_ARG(line->value)));
    }
    for (size_t i = 0; i < claims->count; i++) {
        struct buffer text = { 0 };
        buffer_add_text(&text, "budget = ");
        budget_write(&claims->items[i].budget, &text);
        if (claims->items[i].credential)
            buffer_printf(&text, " (credential %s)", claims->items[i].credential->name);
        json_array_append_new(list, view_text(buffer_slice(&text)));
        buffer_free(&text);
    }
    return list;
}

static json_t *view_verdict(const struct verdict *verdict, const struct claims *claims)
{
    json_t *credentials = json_array();
    for (size_t i = 0; i < verdict->credential_count; i++)
        json_array_append_new(credentials, json_string(verdict->credentials[i]->name));

    const struct rule *rule = verdict->rule;
    return json_pack("{ss ss? ss? ss? ss? so ss so so sb sb so}", "decision",
                     decision_name(verdict->decision), "code", refusal_kind(verdict->refusal.code)->code,
                     "detail", verdict->refusal.cause, "rule", rule ? rule->name : NULL, "reason",
                     verdict_reason(verdict, verdict->refusal.code), "credentials", credentials, "effect",
                     effect_name(verdict->effect), "exposes", view_exposures(verdict->exposes), "limits",
                     view_limits(rule, claims), "depends_on_address", verdict->awaits_address, "trifecta",
                     verdict->in_trifecta, "grant",
                     verdict->grant ? json_sprintf("%" PRIu64, verdict->grant->id) : json_null());
}

static json_t *view_address(const struct state *state, const struct endpoint *address)
{
    struct whose whose = geo_lookup(address->port != 0 ? state->geo : NULL, &address->ip);
    return json_pack("{ss? ss? so}", "address", address->port != 0 ? ip_format(&address->ip).text : NULL,
                     "country", whose.country[0] ? whose.country : NULL, "asn",
                     whose.asn ? json_integer(whose.asn) : json_null());
}

/* The proxy does not refuse a CONNECT that no tunnel rule takes: it intercepts it. */
static json_t *view_interception(const struct origin *origin, const struct rule *rule)
{
    struct buffer text = { 0 };
    if (rule && rule->action != DECISION_DENY)
        buffer_printf(&text, "The first rule for this host, %s, has no 'action = tunnel'. ", rule->name);
    buffer_add_text(&text,
                    "keygate would accept the CONNECT, intercept it, and judge each request inside. Ask "
                    "about one with `keygate explain GET https://");
    origin_write_authority(&(struct origin){ .host = origin->host, .port = origin->port, .tls = true },
                           &text);
    buffer_add_text(&text, "/`.");
    json_t *view = view_text(buffer_slice(&text));
    buffer_free(&text);
    return view;
}

static bool is_intercepted(const struct profile *profile, const struct asked *asked)
{
    if (!asked->request->is_tunnel || asked->facts.standing.code)
        return false;
    return !policy_tunnels(profile, &asked->request->origin, &asked->facts);
}

static json_t *view_cause(const struct profile *profile, const struct asked *asked, struct facts facts,
                          const struct verdict *verdict)
{
    struct buffer text = { 0 };
    if (is_intercepted(profile, asked))
        return view_interception(&asked->request->origin, verdict->rule);
    struct diagnosis diagnosis = policy_diagnose(profile, asked->request, &facts, verdict);
    diagnosis_write(&diagnosis, &facts.values, &text);
    json_t *view = text.len > 0 ? view_text(buffer_slice(&text)) : json_null();
    buffer_free(&text);
    return view;
}

static json_t *view_found_secret(const struct found_secret *secret)
{
    struct buffer text = { 0 };
    found_secret_write(secret, &text);
    json_t *view = view_text(buffer_slice(&text));
    buffer_free(&text);
    return view;
}

static bool answer_question(const struct state *state, const struct profile *profile,
                            const struct sandbox *sandbox, struct control *control, const struct asked *asked,
                            millis now, json_t *answer)
{
    json_t *steps = json_array();
    struct inspection inspection = inspection_start(asked->request, state->policy->settings.max_inspect);
    inspection_receive(&inspection, buffer_slice(&asked->body), true);
    struct trace trace = { steps, asked->request->is_tunnel };
    struct facts facts = asked->facts;
    facts.body = &inspection;
    facts.trace = note_rule;
    facts.trace_context = &trace;
    struct verdict early, verdict = asked_decide(state, profile, asked, facts, &early);
    /* The proxy looks at the keys before it resolves the name, unless the rule depends on the address. */
    struct verdict *planned = early.refusal.code || early.awaits_address ? &verdict : &early;
    if (decision_needs_person(planned->decision) && asked->body.len > state->policy->settings.max_inspect)
        verdict_refuse(planned, TOO_LARGE_TO_SHOW);
    if (!planned->refusal.code && !planned->is_internal && planned->decision != DECISION_MOCK) {
        struct refusal refusal =
            standing_of_swap(state, sandbox, asked->request, buffer_slice(&asked->body), planned, now);
        if (refusal.code)
            verdict_refuse(planned, refusal);
    }
    verdict = planned->refusal.code ? *planned : verdict;
    verdict.is_model_call =
        verdict.rule && verdict.rule->counts_usage && model_call_may_cost(&state->usage_formats, &inspection);
    struct found_secret secret =
        secrets_judge(state->policy, profile, asked->request, buffer_slice(&asked->body), &verdict);
    if (sandbox && verdict.decision != DECISION_MOCK) {
        check_keys(state, sandbox, &verdict, now);
        check_limits(state, sandbox, &verdict);
    }
    struct claims claims = { .count = 0 };
    if (!verdict.refusal.code && verdict.decision != DECISION_MOCK && verdict.rule &&
        verdict.rule->counts_usage && model_call_may_cost(&state->usage_formats, &inspection))
        list_claims(profile, sandbox, &verdict, &claims);
    if (control)
        check_budgets(control, &claims, &verdict);
    struct error unfilled;
    if (verdict.refusal.code == REFUSAL_DENIED && !facts.standing.code && profile &&
        !profile_is_filled(profile, facts.values, &unfilled))
        verdict.refusal.cause = unfilled.text;
    json_t *cause = secret.kind[0] ? view_found_secret(&secret) : view_cause(profile, asked, facts, &verdict);
    if (is_intercepted(profile, asked) && verdict.rule && verdict.rule->action != DECISION_DENY)
        verdict = (struct verdict){ .decision = DECISION_DENY,
                                    .refusal = NO_TUNNEL_RULE,
                                    .effect = verdict.effect };
    json_t *rest = json_pack("{ss? so so so}", "profile", profile ? profile->name : NULL, "cause", cause,
                             "operation", view_operations(&inspection), "rules", steps);
    inspection_free(&inspection);
    int failures = json_object_update_new(answer, view_verdict(&verdict, &claims));
    failures |= json_object_update_new(answer, view_address(state, &asked->address));
    return (failures | json_object_update_new(answer, rest)) == 0;
}

/* With a sandbox and its `control`, what has been spent counts too. */
static bool explain_with(struct control *control, const struct state *state, const struct profile *profile,
                         const struct sandbox *sandbox, const json_t *question, json_t *answer,
                         struct error *error)
{
    struct asked asked = { 0 };
    millis now = clock_wall();
    if (sandbox && json_array_size(json_object_get(question, "set")) > 0)
        return FAIL(error, "a sandbox has its own values, so --set goes with --profile");
    bool ok = question_read(state, profile, sandbox, question, now, &asked, error) &&
              (answer_question(state, profile, sandbox, control, &asked, now, answer) ||
               FAIL(error, "out of memory"));
    asked_free(&asked);
    return ok;
}

bool explain(const struct state *state, const struct profile *profile, const struct sandbox *sandbox,
             const json_t *question, json_t *answer, struct error *error)
{
    return explain_with(NULL, state, profile, sandbox, question, answer, error);
}

bool handle_sandbox_explain(struct call *call)
{
    struct sandbox *sandbox;
    struct state *state = call->state;
    if (!require_sandbox(call, call->name, &sandbox) || !require_policy(call))
        return false;
    /* A server has opened its databases already. */
    if ((call->control->workers || geo_open(state->policy, &state->geo, &call->change.error)) &&
        explain_with(call->control, state, policy_profile(state->policy, sandbox->record.profile), sandbox,
                     call->input, call->output, &call->change.error))
        return true;
    call->change.result = CHANGE_INVALID;
    return false;
}
