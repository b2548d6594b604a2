#include "keygate/http/refusal.h"

#include "keygate/base/encoding.h"
#include "keygate/http/message.h"

static const struct refusal_kind kinds[] = { [REFUSAL_NONE] = { 0 },
#define X(name, status, code, traits, advice, help) [REFUSAL_##name] = { status, traits, code, advice, help },
                                             REFUSALS(X)
#undef X
};

const struct refusal_kind *refusal_kind(enum refusal_code code)
{
    return &kinds[code];
}

void problem_write_detail(const struct problem *problem, struct buffer *out)
{
    const struct refusal_kind *kind = refusal_kind(problem->refusal.code);
    const char *verb = problem->sent         ? "ended"
                       : problem->status_url ? "queued"
                       : kind->status >= 500 ? "could not forward"
                                             : "blocked";
    struct slice subject = problem->subject.len ? problem->subject : SLICE("this request");
    buffer_printf(out, "keygate %s %.*s: %s", verb, SLICE_ARG(subject), problem->refusal.cause);
    if (problem->reason)
        buffer_printf(out, " (%s)", problem->reason);
    buffer_printf(out, ". %.*s%s", SLICE_ARG(problem->addition), problem->addition.len ? " " : "");
    if (problem->status_url)
        buffer_printf(out, "Nothing was sent yet; its state is at %s through this proxy. ",
                      problem->status_url);
    else
        buffer_add_text(out, problem->sent ? "The origin may have received it. " : "Nothing was sent. ");
    buffer_add_text(out, kind->advice);
}

static void write_member(const char *name, const char *value, struct buffer *out)
{
    if (!value)
        return;
    buffer_printf(out, ",\"%s\":", name);
    json_quote(slice_of(value), out);
}

void problem_write(const struct problem *problem, struct buffer *out)
{
    const struct refusal_kind *kind = refusal_kind(problem->refusal.code);
    buffer_printf(out, "{\"status\":%d", problem->status);
    write_member("title", status_reason(problem->status), out);
    write_member("code", kind->code, out);
    struct buffer detail = { 0 };
    problem_write_detail(problem, &detail);
    write_member("detail", buffer_string(&detail), out);
    out->failed |= detail.failed;
    buffer_free(&detail);
    write_member("rule", problem->rule, out);
    write_member("status_url", problem->status_url, out);
    write_member("request_id", problem->request_id, out);
    buffer_add_text(out, "}\n");
}
