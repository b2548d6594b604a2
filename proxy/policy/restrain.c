/* What can make a rule's action stricter, and the approvals and grants that lift a wait for a person. */
#include "choose.h"

struct scope scope_of(const struct rule *rule, struct slice method, const struct origin *origin)
{
    struct scope scope = { "" };
    struct buffer text = { 0 };
    if (rule) {
        buffer_add_text(&text, rule->name);
    } else {
        buffer_printf(&text, "%.*s ", SLICE_ARG(method));
        origin_write(origin, &text);
    }
    if (text.failed || !slice_to_string(buffer_slice(&text), scope.text, sizeof scope.text))
        scope.text[0] = '\0';
    buffer_free(&text);
    return scope;
}

static bool covers(const struct grant *grant, const struct scope *scope, enum effect effect)
{
    return !grant->is_revoked && effect <= grant->effect && scope->text[0] &&
           strcmp(grant->scope.text, scope->text) == 0;
}

/* A rule that asks matches if any one value does. To pass unseen, all must. */
static const struct grant *find_grant(const struct subject *subject, const struct verdict *verdict)
{
    const struct facts *facts = subject->facts;
    if (!facts->grant && (!facts->grants || facts->grants->count == 0))
        return NULL;
    if (verdict->rule && rule_match_narrowly(verdict->rule, subject).mismatch)
        return NULL;
    struct scope scope = scope_of(verdict->rule, subject->reading.method, &subject->request->origin);
    if (facts->grant)
        return covers(facts->grant, &scope, verdict->effect) ? facts->grant : NULL;
    LIST_EACH(link, facts->grants) {
        const struct grant *grant = CONTAINER_OF(link, struct grant, link);
        if (grant_is_live(grant, facts->now) && covers(grant, &scope, verdict->effect))
            return grant;
    }
    return NULL;
}

/* A stream that runs both ways can carry out what it has itself brought in. */
static void note_trifecta(const struct profile *profile, const struct subject *subject,
                          struct verdict *verdict)
{
    unsigned marks = subject->facts->marks | (request_is_duplex(subject->request) ? verdict->exposes : 0);
    verdict->is_guarded = profile->trifecta != DECISION_ALLOW && (verdict->exposes & EXPOSES_OUTBOUND);
    verdict->in_trifecta = verdict->is_guarded && (marks & BOTH_MARKS) == BOTH_MARKS;
}

static bool is_waived(const struct subject *subject, struct verdict *verdict)
{
    enum approval approval = subject->facts->approval;
    if (verdict->in_trifecta)
        return approval == APPROVAL_WHOLE;
    if (subject->facts->shows_secret)
        return approval != APPROVAL_NONE;
    return approval != APPROVAL_NONE || (verdict->grant = find_grant(subject, verdict));
}

struct refusal restrain(const struct profile *profile, const struct subject *subject, struct verdict *verdict)
{
    static const char *const causes[EFFECTS] = {
        [EFFECT_READ] = "it is a read, which this sandbox may not make",
        [EFFECT_DRAFT] = "it saves a draft, which this sandbox may not do",
        [EFFECT_SUBMIT] = "it submits something, which this sandbox may not do",
        [EFFECT_IRREVERSIBLE] = "it is irreversible, and this sandbox may do nothing that is",
    };
    enum effect ceiling = subject->facts->ceiling, effect = verdict->effect;
    if (ceiling != EFFECT_UNSTATED && effect > ceiling)
        return REFUSE(ABOVE_CEILING, causes[effect]);
    if (profile->for_effect[effect] == DECISION_DENY)
        return REFUSE(DENIED, causes[effect]);
    note_trifecta(profile, subject, verdict);
    if (verdict->in_trifecta && (profile->trifecta == DECISION_DENY || subject->request->is_tunnel))
        return IN_TRIFECTA;

    enum decision passing = decision_forwards(verdict->decision) ? verdict->decision : DECISION_ALLOW;
    enum decision decision =
        verdict->is_set_up && verdict->decision != DECISION_MOCK ? passing : verdict->decision;
    decision = decision_stricter(decision, profile->for_effect[effect]);
    if (verdict->in_trifecta || subject->facts->shows_secret)
        decision = decision_stricter(decision, DECISION_ASK);
    if (passing == DECISION_TUNNEL && decision != DECISION_TUNNEL)
        return REFUSE(DENIED, "a tunnel cannot be asked about, queued or mocked");
    verdict->decision = decision_needs_person(decision) && is_waived(subject, verdict) ? passing : decision;
    return verdict->decision == DECISION_QUEUE && subject->request->wants_websocket
               ? REFUSE(DENIED, "a WebSocket cannot be queued")
               : NO_REFUSAL;
}
