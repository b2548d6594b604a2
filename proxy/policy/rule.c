#include "keygate/policy/rule.h"

const char *decision_name(enum decision decision)
{
    static const char *const names[] = {
        [DECISION_DENY] = "deny",     [DECISION_ALLOW] = "allow", [DECISION_LOG] = "log",
        [DECISION_TUNNEL] = "tunnel", [DECISION_ASK] = "ask",     [DECISION_QUEUE] = "queue",
        [DECISION_MOCK] = "mock",
    };
    return names[decision];
}

const char *effect_name(enum effect effect)
{
    static const char *const names[] = { NULL, "read", "draft", "submit", "irreversible" };
    return names[effect];
}

const char *exposure_name(unsigned exposure)
{
    return exposure == EXPOSES_PRIVATE ? "private" : exposure == EXPOSES_UNTRUSTED ? "untrusted" : "outbound";
}

json_t *view_exposures(unsigned exposures)
{
    json_t *names = json_array();
    for (unsigned each = EXPOSES_PRIVATE; each <= EXPOSES_OUTBOUND; each <<= 1) {
        if (exposures & each)
            json_array_append_new(names, json_string(exposure_name(each)));
    }
    return names;
}

bool effect_parse(struct slice text, enum effect *effect)
{
    for (enum effect each = EFFECT_READ; each < EFFECTS; each++) {
        if (slice_equal_nocase(text, slice_of(effect_name(each)))) {
            *effect = each;
            return true;
        }
    }
    return false;
}

unsigned rule_exposes(const struct rule *rule, enum effect effect)
{
    if (rule && rule->exposes)
        return rule->exposes & ~(unsigned)EXPOSES_STATED;
    if (!rule || rule->credentials.count == 0)
        return EXPOSES_UNTRUSTED | EXPOSES_OUTBOUND;
    return effect > EFFECT_DRAFT ? EXPOSES_PRIVATE | EXPOSES_OUTBOUND : EXPOSES_PRIVATE;
}

enum effect rule_highest_effect(const struct rule *rule)
{
    bool reads = rule->methods.count > 0 && !rule->allows_websocket, deletes = rule->methods.count == 0;
    for (size_t i = 0; i < rule->methods.count; i++) {
        reads &= method_is_safe(slice_of(rule->methods.items[i]));
        deletes |= slice_equal_nocase(slice_of(rule->methods.items[i]), SLICE("DELETE"));
    }
    if (rule->effect)
        return rule->effect;
    if (deletes && rule->action != DECISION_TUNNEL)
        return EFFECT_IRREVERSIBLE;
    return reads ? EFFECT_READ : EFFECT_SUBMIT;
}
