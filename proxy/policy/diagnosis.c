#include "keygate/policy/diagnosis.h"

#include "index.h"
#include "match.h"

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

static bool is_about_scope(enum mismatch key)
{
    return key == MISMATCH_GRAPHQL_FIELD || key == MISMATCH_GRAPHQL_ARGUMENT || key == MISMATCH_GRAPHQL_ID;
}

static void write_culprit(const struct diagnosis *diagnosis, bool is_for_log, struct buffer *out)
{
    const struct body_conditions *body = &diagnosis->rule->body;
    struct culprit culprit = diagnosis->match.culprit;
    bool is_field = culprit.key == MISMATCH_JSON || culprit.key == MISMATCH_FORM;
    bool shows_value =
        diagnosis->value.len > 0 && !(is_for_log && (is_field || culprit.key == MISMATCH_MAIL_TO));
    if (is_field) {
        const struct field_conditions *conditions = culprit.key == MISMATCH_JSON ? &body->json : &body->form;
        buffer_printf(out, "The cause is the field %.*s",
                      SLICE_ARG(conditions->items[culprit.condition].field));
    } else if (is_about_scope(culprit.key)) {
        buffer_printf(out, "The cause is %s field", shows_value ? "the" : "a");
    } else {
        static const char *const nouns[PROTOCOLS] = { [PROTOCOL_GIT] = "ref",
                                                      [PROTOCOL_GRAPHQL] = "operation",
                                                      [PROTOCOL_MCP] = "tool",
                                                      [PROTOCOL_MAIL] = "recipient" };
        buffer_printf(out, "The cause is %s %s", shows_value ? "the" : "its", nouns[body->protocol]);
    }
    if (shows_value)
        buffer_printf(out, is_field ? ", which is '%.*s'" : " '%.*s'", SLICE_ARG(diagnosis->value));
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
    const struct match *match = &diagnosis->match;
    const char *key = mismatch_key(match->mismatch);
    if (match->mismatch == MISMATCH_UNTIL) {
        buffer_printf(out, "The rule %s has lapsed. ", diagnosis->rule->name);
        return;
    }
    if (match->mismatch == MISMATCH_GIT_OPTION && diagnosis->rule->body.git_options.count == 0) {
        buffer_printf(out, "The nearest rule, %s, has no git_option, so it allows no push option. ",
                      diagnosis->rule->name);
        return;
    }
    if (match->mismatch == MISMATCH_GRAPHQL_FIELD) {
        buffer_printf(out, "The nearest rule, %s, does not list it under %s. ", diagnosis->rule->name, key);
        return;
    }
    if (match->mismatch == MISMATCH_GRAPHQL_ID) {
        buffer_printf(out,
                      "The nearest rule, %s, needs there an id that one of this sandbox's recent queries "
                      "returned: ask for the object's id first. ",
                      diagnosis->rule->name);
        return;
    }
    bool is_field = match->mismatch == MISMATCH_JSON || match->mismatch == MISMATCH_FORM ||
                    match->mismatch == MISMATCH_GRAPHQL_ARGUMENT;
    buffer_printf(out, "The nearest rule, %s, needs %s = ", diagnosis->rule->name, key);
    write_lines(diagnosis->rule, key, is_field ? &match->culprit.condition : NULL, values, out);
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
