#include "keygate/http/refusal.h"

#include "keygate/base/encoding.h"
#include "keygate/http/message.h"

static const struct refusal_kind kinds[] = { [REFUSAL_NONE] = { 0, false, NULL, NULL },
#define X(name, status, code, retry, advice) [REFUSAL_##name] = { status, retry, code, advice },
                                             REFUSALS(X)
#undef X
};

const struct refusal_kind *refusal_kind(enum refusal_code code)
{
    return &kinds[code];
}

static void write_detail(const struct problem *problem, struct buffer *out)
{
    const struct refusal_kind *kind = refusal_kind(problem->refusal.code);
    buffer_add_text(out, problem->sent         ? "keygate ended "
                         : kind->status >= 500 ? "keygate could not forward "
                                               : "keygate blocked ");
    json_escape(problem->subject.len ? problem->subject : SLICE("this request"), out);
    buffer_add_text(out, ": ");
    json_escape(slice_of(problem->refusal.cause), out);
    if (problem->reason) {
        buffer_add_text(out, " (");
        json_escape(slice_of(problem->reason), out);
        buffer_add_byte(out, ')');
    }
    buffer_add_text(out, problem->sent ? ". The origin may have received it. " : ". Nothing was sent. ");
    json_escape(slice_of(kind->advice), out);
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
    buffer_printf(out, "{\"status\":%d", kind->status);
    write_member("title", status_reason(kind->status), out);
    write_member("code", kind->code, out);
    buffer_add_text(out, ",\"detail\":\"");
    write_detail(problem, out);
    buffer_add_byte(out, '"');
    write_member("rule", problem->rule, out);
    write_member("request_id", problem->request_id, out);
    buffer_add_text(out, "}\n");
}
