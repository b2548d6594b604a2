#include "allow.h"
#include "cli/print.h"

enum { HINT_MAX = 48 };

bool proposal_begin(struct proposal *proposal, const struct state *state, const char *profile, millis until,
                    struct error *error)
{
    *proposal = (struct proposal){ .state = state, .until = until };
    return policy_require_profile(state->policy, profile, &proposal->addition.profile, error);
}

void proposal_free(struct proposal *proposal)
{
    buffer_free(&proposal->addition.sections);
    buffer_free(&proposal->addition.profile_lines);
    buffer_free(&proposal->notes);
}

void proposal_list(struct proposal *proposal, const char *name)
{
    bool lapses = proposal->until != NEVER;
    buffer_printf(&proposal->addition.profile_lines, "rules = %s%s%s\n", name, lapses ? " until " : "",
                  lapses ? time_format(proposal->until).text : "");
}

static bool is_taken(const struct policy *policy, const char *name)
{
    return policy_rule(policy, name) || policy_service(policy, name) || policy_credential(policy, name);
}

void proposal_open_section(struct proposal *proposal, const char *kind, struct slice hint)
{
    struct buffer name = { 0 };
    for (size_t i = 0; i < size_min(hint.len, HINT_MAX); i++) {
        if (ascii_is_alnum(hint.ptr[i]))
            buffer_add_byte(&name, ascii_lower(hint.ptr[i]));
        else if (name.len > 0 && !slice_ends_with(buffer_slice(&name), SLICE("-")))
            buffer_add_byte(&name, '-');
    }
    for (size_t len = name.len, number = 2; is_taken(proposal->state->policy, buffer_string(&name));
         number++) {
        buffer_truncate(&name, len);
        buffer_printf(&name, "-%zu", number);
    }
    buffer_printf(&proposal->addition.sections, "\n[%s %s]\n", kind, buffer_string(&name));
    proposal_list(proposal, buffer_string(&name));
    buffer_free(&name);
}

static void print_lines(struct slice lines, const char *lead)
{
    while (lines.len > 0) {
        struct slice line = slice_next(&lines, '\n');
        say_text(line.len > 0 ? lead : "", line);
    }
}

void proposal_print(const struct proposal *proposal, const char *lead)
{
    print_lines(buffer_slice(&proposal->addition.sections), lead);
    say("%s", "");
    say("%s; under [profile %s]", lead, proposal->addition.profile->name);
    print_lines(buffer_slice(&proposal->addition.profile_lines), lead);
    say("%s", "");
}
