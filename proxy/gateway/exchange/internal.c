/* What http://keygate.internal/ tells a sandbox: what it may do, and nothing about any other. */
#include "exchange_internal.h"

#include "keygate/control/inbox.h"
#include "keygate/os/clock.h"
#include "keygate/policy/variables.h"

enum { RULES_SHOWN = 1000, SHOWN_MAX = 1024 * 1024, LOOK_UPS_AT_ONCE = WAITING_MAX };

/* These are the operator's business. */
static bool is_shown(const char *key)
{
    static const char *const hidden[] = { "network", "quiet",  "log_query",   "action",    "audience",
                                          "content", "impact", "mock_status", "mock_body", "mock_har" };
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        if (strcmp(key, hidden[i]) == 0)
            return false;
    }
    return true;
}

static json_t *view_rule(const struct exchange *exchange, const struct rule *rule, size_t *size)
{
    json_t *view = json_pack("{ss ss}", "name", rule->name, "action", rule_action_name(rule));
    struct buffer text = { 0 };
    for (size_t i = 0; i < rule->lines.count; i++) {
        const struct rule_line *line = &rule->lines.items[i];
        if (!is_shown(line->key))
            continue;
        if (!json_object_get(view, line->key))
            json_object_set_new(view, line->key, json_array());
        buffer_truncate(&text, 0);
        values_write_into(exchange->sandbox->record.values, line->value, &text);
        json_array_append_new(json_object_get(view, line->key), json_stringn(buffer_string(&text), text.len));
        *size += text.len;
    }
    buffer_free(&text);
    if (rule->limits.max_uses > 0) {
        uint64_t uses =
            meters_uses(exchange->gateway->state->meters, exchange->sandbox->record.id, rule->name);
        json_object_set_new(
            view, "uses_left",
            json_integer((json_int_t)(rule->limits.max_uses - size_min(uses, rule->limits.max_uses))));
    }
    return view;
}

static json_t *view_credential(const struct exchange *exchange, const struct credential *credential,
                               millis now)
{
    struct refusal refusal =
        standing_of_new_use(exchange->gateway->state, exchange->sandbox, credential->name, now);
    json_t *variables = json_array();
    for (size_t i = 0; i < credential->variables.count; i++)
        json_array_append_new(variables, json_string(credential->variables.items[i]));
    return json_pack("{ss so ss}", "name", credential->name, "env", variables, "state",
                     refusal.code ? refusal_kind(refusal.code)->code : "active");
}

static json_t *view_values(struct slice values)
{
    json_t *view = json_object();
    while (values.len > 0) {
        struct slice value = slice_next(&values, '\n'), name = slice_next(&value, '=');
        view_set(view, name, view_text(value));
    }
    return view;
}

static json_t *view_budgets(const struct exchange *exchange, bool *is_known)
{
    struct claims claims;
    claims_list_all(&claims, exchange->sandbox, judge_profile(exchange));
    return spending_view(exchange->gateway->state->spending, &claims, is_known);
}

/* Takes over `budgets`. */
static void describe_sandbox(const struct exchange *exchange, json_t *budgets, struct buffer *out)
{
    const struct sandbox_record *record = &exchange->sandbox->record;
    const struct profile *profile = judge_profile(exchange);
    json_t *effects = json_object(), *credentials = json_array(), *rules = json_array();
    millis now = clock_wall();
    for (enum effect each = EFFECT_READ; each < EFFECTS; each++) {
        enum decision decision =
            record->ceiling && each > record->ceiling ? DECISION_DENY : profile->for_effect[each];
        json_object_set_new(effects, effect_name(each), json_string(decision_name(decision)));
    }
    for (size_t i = 0; i < profile->credentials.count; i++)
        json_array_append_new(credentials, view_credential(exchange, profile->credentials.items[i], now));
    size_t seen = 0;
    for (size_t size = 0; seen < size_min(profile->rules.count, RULES_SHOWN) && size < SHOWN_MAX; seen++) {
        if (now < profile->rules.items[seen]->until)
            json_array_append_new(rules, view_rule(exchange, profile->rules.items[seen], &size));
    }
    json_t *view = json_pack(
        "{ss ss ss ss? ss ss so so so so sI}", "sandbox", record->name, "profile", profile->name, "expires",
        time_format(record->expires).text, "ceiling", effect_name(record->ceiling), "default",
        decision_name(profile->fallback), "trifecta", decision_name(profile->trifecta), "marks",
        view_exposures(exchange->sandbox->marks.in_force), "effects", effects, "credentials", credentials,
        "rules", rules, "rules_left_out", (json_int_t)(profile->rules.count - seen));
    if (record->values.len > 0)
        json_object_set_new(view, "values", view_values(record->values));
    if (json_array_size(budgets) > 0)
        json_object_set(view, "budgets", budgets);
    json_decref(budgets);
    view_dump(view, JSON_INDENT(1), out);
    buffer_add_byte(out, '\n');
    json_decref(view);
}

enum step step_serve_internal(struct exchange *exchange)
{
    struct slice path = exchange->request->path;
    struct request_id id;
    if (!slice_skip(&path, SLICE(INTERNAL_PENDING))) {
        bool is_known;
        json_t *budgets = view_budgets(exchange, &is_known);
        if (!is_known)
            return await_store(exchange);
        describe_sandbox(exchange, budgets, &exchange->page);
        return STEP_REPLY;
    }
    if (!slice_to_string(path, id.text, sizeof id.text))
        return exchange_stop(exchange, NO_SUCH_ITEM, END_COMPLETE);
    if (exchange->sandbox->load.look_ups >= LOOK_UPS_AT_ONCE)
        return exchange_refuse(exchange,
                               REFUSE(OVERLOADED, "this sandbox asks after too many requests at once"));
    return await_task(exchange, control_task_to_look_up(exchange->sandbox, id), STEP_WAIT);
}

enum step after_look_up(struct exchange *exchange, struct control_task *done)
{
    if (!done)
        return step_serve_internal(exchange);
    if (done->refusal.code)
        return exchange_stop(exchange, done->refusal, END_COMPLETE);
    buffer_add(&exchange->page, buffer_slice(&done->text));
    return STEP_REPLY;
}

void internal_free(struct exchange *exchange)
{
    buffer_free(&exchange->page);
}
