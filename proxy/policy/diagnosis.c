#include "keygate/policy/diagnosis.h"

#include "condition.h"
#include "index.h"

#include "keygate/policy/variables.h"

enum { LINE_SHOWN = 200 };

static void find_nearest(const struct profile *profile, const struct subject *subject,
                         struct diagnosis *diagnosis)
{
    struct shortlist shortlist;
    shortlist_find(profile, &subject->request->origin.host, NULL, subject->reading.path, &shortlist);
    for (size_t i = 0; i < shortlist.count; i++) {
        const struct rule *rule = shortlist_rule(&shortlist, i);
        if (rule->action == DECISION_DENY || !rule_covers_url(rule, subject))
            continue;
        struct match match = rule_match(rule, subject);
        if (match.mismatch > diagnosis->match.mismatch && match.mismatch != MISMATCH_BODY) {
            diagnosis->rule = rule;
            diagnosis->match = match;
        }
    }
}

/* A body that no rule of the profile asked for has not been held, so a rule that reads it may match. */
static const struct rule *find_remedy(const struct service *service, const struct subject *subject)
{
    for (size_t i = 0; i < service->rules.count; i++) {
        const struct rule *rule = service->rules.items[i];
        if (rule->action == DECISION_DENY)
            continue;
        struct match match = rule_match(rule, subject);
        if (match.mismatch == MISMATCH_NONE || match.obstacle.kind == OBSTACLE_UNSEEN)
            return rule;
    }
    return NULL;
}

/* git is refused when it asks which refs there are, before it has said which it will push. */
static const struct rule *find_push(const struct service *service, const struct rule *remedy,
                                    const struct request *request)
{
    for (size_t i = 0; slice_ends_with(request->path, SLICE("/info/refs")) && i < service->rules.count; i++) {
        const struct rule *rule = service->rules.items[i];
        if (rule->body.protocol == PROTOCOL_GIT && strcmp(rule->name, remedy->name) == 0)
            return rule;
    }
    return NULL;
}

struct diagnosis policy_diagnose(const struct profile *profile, const struct request *request,
                                 const struct facts *facts, const struct verdict *verdict)
{
    struct diagnosis diagnosis = { 0 };
    struct subject subject = { request, { request->method, request->path, 0 }, facts, false, false };
    if (verdict->refusal.code == REFUSAL_DENIED && verdict->rule && verdict->rule->action == DECISION_DENY) {
        struct match match = rule_match(verdict->rule, &subject);
        if (match.mismatch == MISMATCH_NONE)
            diagnosis = (struct diagnosis){ .rule = verdict->rule, .match = match };
    } else if (refusal_has(verdict->refusal.code, FOR_UNREAD_BODY)) {
        diagnosis.is_over_max_inspect = verdict->refusal.code == REFUSAL_OVER_MAX_INSPECT;
        if (verdict->rule && rule_match(verdict->rule, &subject).obstacle.kind)
            diagnosis.reader = verdict->rule;
    } else if (verdict->refusal.code == REFUSAL_NO_RULE && profile && !request->is_tunnel) {
        find_nearest(profile, &subject, &diagnosis);
        for (size_t i = 0; i < profile->services.count && !diagnosis.remedy; i++) {
            diagnosis.remedy = find_remedy(profile->services.items[i], &subject);
            if (diagnosis.remedy)
                diagnosis.remedy_push = find_push(profile->services.items[i], diagnosis.remedy, request);
        }
    }
    struct culprit culprit = diagnosis.match.culprit;
    diagnosis.value = slice_head(slice_from(buffer_slice(&facts->body->culprits), culprit.at), culprit.len);
    return diagnosis;
}

static void write_culprit(const struct diagnosis *diagnosis, bool is_for_log, struct buffer *out)
{
    struct culprit culprit = diagnosis->match.culprit;
    const struct condition_kind *kind = condition_kind_of(culprit.key);
    struct cause cause = { culprit.condition, diagnosis->value, is_for_log };
    buffer_add_text(out, "The cause is ");
    kind->write_cause(rule_condition(diagnosis->rule, kind), &cause, out);
    buffer_add_text(out, ". ");
}

/* The values of the rule's lines with this key: all of them, or with `only` the one of that number. */
static void write_lines(const struct rule *rule, const char *key, const uint16_t *only,
                        const struct slice *values, struct buffer *out)
{
    struct buffer text = { 0 };
    for (size_t i = 0, number = 0; i < rule->lines.count && text.len <= LINE_SHOWN; i++) {
        if (strcmp(rule->lines.items[i].key, key) != 0 || (only && *only != number++))
            continue;
        buffer_add_text(&text, text.len > 0 ? ", " : "");
        if (values)
            values_write_into(*values, rule->lines.items[i].value, &text);
        else
            buffer_add(&text, rule->lines.items[i].value);
    }
    buffer_add(out, slice_head(buffer_slice(&text), LINE_SHOWN));
    buffer_add_text(out, text.len > LINE_SHOWN ? "..." : "");
    buffer_free(&text);
}

static void write_nearest(const struct diagnosis *diagnosis, const struct slice *values, struct buffer *out)
{
    const struct rule *rule = diagnosis->rule;
    const struct match *match = &diagnosis->match;
    if (match->mismatch == MISMATCH_UNTIL) {
        buffer_printf(out, "The rule %s has lapsed. ", rule->name);
        return;
    }
    const struct condition_kind *kind = condition_kind_of(match->mismatch);
    const char *need = kind && kind->need ? kind->need(rule_condition(rule, kind)) : NULL;
    if (need) {
        buffer_printf(out, "The nearest rule, %s, %s. ", rule->name, need);
        return;
    }
    const char *key = mismatch_key(match->mismatch);
    bool blames_one_line = kind && kind->write_cause && kind->keys[0].form == KEY_LINES;
    buffer_printf(out, "The nearest rule, %s, needs %s = ", rule->name, key);
    write_lines(rule, key, blames_one_line ? &match->culprit.condition : NULL, values, out);
    buffer_add_text(out, ". ");
}

void diagnosis_write(const struct diagnosis *diagnosis, const struct slice *values, struct buffer *out)
{
    size_t start = out->len;
    if (diagnosis->match.culprit.key)
        write_culprit(diagnosis, !values, out);
    if (diagnosis->match.mismatch)
        write_nearest(diagnosis, values, out);
    if (diagnosis->reader)
        buffer_printf(out, "The rule %s judges bodies, and refuses any that it cannot read. ",
                      diagnosis->reader->name);
    if (diagnosis->is_over_max_inspect)
        buffer_add_text(out, "For such a body to pass, max_inspect must be raised in the policy's [proxy]. ");
    if (diagnosis->remedy) {
        buffer_printf(out, "It belongs to %s, which the profile lacks", diagnosis->remedy->name);
        if (diagnosis->remedy_push) {
            buffer_add_text(out, ", and which allows pushes to ");
            write_lines(diagnosis->remedy_push, "git_ref", NULL, values, out);
        }
        buffer_add_text(out, ". ");
    }
    if (out->len > start && !out->failed)
        buffer_truncate(out, out->len - 1);
}

bool diagnosis_needs_edit(const struct diagnosis *diagnosis)
{
    switch (diagnosis->match.mismatch) {
    case MISMATCH_NONE:
    case MISMATCH_METHOD:
    case MISMATCH_GIT_REF:
    case MISMATCH_GRAPHQL:
    case MISMATCH_MCP_TOOL:
        return false;
    default:
        return !diagnosis->remedy;
    }
}
