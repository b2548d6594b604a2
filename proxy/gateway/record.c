/* An exchange's lines in the audit log. They are made from the request as it was before the swap. */
#include "exchange_internal.h"

#include "keygate/audit/draft.h"
#include "keygate/base/encoding.h"
#include "keygate/http/query.h"
#include "keygate/os/clock.h"

enum { QUERY_NAMES_MAX = 64 };

/* Masks what no line may hold in text that the client chose. */
struct redactor {
    const struct state *state;
    struct credentials credentials; /* whose keys to look for */
    struct buffer text;
};

static struct redactor redactor_for(const struct caller *caller, const struct sandbox *sandbox)
{
    const struct state *state = caller->gateway->state;
    const struct profile *profile = sandbox ? policy_profile(state->policy, sandbox->record.profile) : NULL;
    return (struct redactor){ state,
                              profile ? profile->credentials : state->policy->credentials,
                              { .sensitive = true } };
}

static bool mask(struct redactor *redactor)
{
    char *text = redactor->text.data;
    size_t len = redactor->text.len;
    bool masked = minted_mask_in(text, len);
    for (size_t i = 0; i < redactor->credentials.count; i++) {
        const struct stored_secret *secret =
            state_secret(redactor->state, redactor->credentials.items[i]->name);
        if (secret && secret->record.key)
            masked |= secret_mask_in(secret->record.key, text, len);
    }
    return masked;
}

/* The text as written or, if it holds something secret even under escapes, a masked copy until the next call.
 */
static struct slice redact(struct redactor *redactor, struct slice text)
{
    if (text.len < SECRET_MASKED_MIN)
        return text;
    buffer_truncate(&redactor->text, 0);
    buffer_add(&redactor->text, text);
    bool masked = !redactor->text.failed && mask(redactor);
    if (slice_has(text, '%')) {
        struct buffer written = redactor->text;
        redactor->text = (struct buffer){ .sensitive = true, .failed = written.failed };
        percent_decode(buffer_slice(&written), &redactor->text);
        masked |= !redactor->text.failed && mask(redactor);
        buffer_free(&written);
    }
    return redactor->text.failed ? SLICE("***") : masked ? buffer_slice(&redactor->text) : text;
}

/* Whatever stands where a key would, ours or not, is left out. */
static struct slice redact_path(struct redactor *redactor, const struct request *request,
                                struct buffer *scratch)
{
    struct slice path = request->path;
    struct slice key =
        path.len ? credentials_find_in_path(redactor->state->policy->credentials, request) : path;
    if (key.len == 0)
        return redact(redactor, path);
    size_t at = (size_t)(key.ptr - path.ptr);
    buffer_add(scratch, at > 0 ? slice_head(path, at) : SLICE("/"));
    buffer_add(scratch, SLICE("***"));
    buffer_add(scratch, slice_from(path, at + key.len));
    return redact(redactor, buffer_slice(scratch));
}

/* A parameter with no `=` is as likely a value as a name, as in ?0123abcd, so only a short word is kept. */
static void draft_query_names(struct buffer *line, struct redactor *redactor, struct slice query)
{
    struct query_cursor cursor = { .rest = query };
    struct parameter parameter;
    for (size_t count = 0; count < QUERY_NAMES_MAX && query_next(&cursor, &parameter);) {
        bool is_name = parameter.has_equals ? !slice_has(parameter.name, ';') : parameter.name.len < 16;
        if (!parameter.after_semicolon)
            draft_item(line, "query_names", count++,
                       is_name ? redact(redactor, parameter.name) : SLICE("***"));
    }
}

static void draft_caller(struct buffer *line, const struct caller *caller, const struct sandbox *sandbox)
{
    if (sandbox) {
        draft_text(line, "sandbox", sandbox->record.name);
        draft_text(line, "profile", sandbox->record.profile);
    }
    draft_text(line, "client", caller->address.text);
}

static void draft_origin(struct buffer *line, struct redactor *redactor, const struct origin *origin)
{
    if (origin->port == 0)
        return;
    draft_slice(line, "host", redact(redactor, slice_of(origin->host.name)));
    draft_number(line, "port", origin->port);
}

static void draft_refusal(struct buffer *line, struct refusal refusal)
{
    draft_text(line, "code", refusal_kind(refusal.code)->code);
    draft_text(line, "detail", refusal.cause);
}

void record_request(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    const struct verdict *verdict = &exchange->verdict;
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    struct buffer path = { 0 };
    struct buffer *line = journal_begin_permit(&exchange->gateway->journal, "request", &exchange->waiter);
    draft_text(line, "id", exchange->id.text);
    draft_caller(line, exchange->caller, exchange->sandbox);
    draft_slice(line, "method", redact(&redactor, request->method));
    draft_slice(line, "method_override", redact(&redactor, request->method_override));
    if (request->path.len > 0 && request->origin.port != 0)
        draft_text(line, "scheme", scheme_name(request->origin.tls));
    draft_origin(line, &redactor, &request->origin);
    draft_slice(line, "path", redact_path(&redactor, request, &path));
    draft_query_names(line, &redactor, request->query);
    draft_text(line, "decision", decision_name(verdict->decision));
    draft_refusal(line, verdict->refusal);
    draft_text(line, "rule", verdict->rule ? verdict->rule->name : NULL);
    for (size_t i = 0; i < exchange->swap.count; i++)
        draft_item(line, "credentials", i, slice_of(exchange->swap.credentials[i]));
    if (request->path.len > 0 || request->is_tunnel)
        draft_text(line, "effect", effect_name(verdict->effect));
    draft_end(line);
    buffer_free(&path);
    buffer_free(&redactor.text);

    exchange->recorded = true;
    exchange->permitted = verdict->decision != DECISION_DENY;
    if (exchange->sandbox)
        state_count_request(exchange->gateway->state, exchange->sandbox, exchange->permitted,
                            exchange->gateway->journal.time);
}

void record_echo(const struct exchange *exchange, const char *credential)
{
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    struct buffer *line = journal_begin_report(&exchange->gateway->journal, "alarm");
    draft_text(line, "id", exchange->id.text);
    draft_text(line, "sandbox", exchange->sandbox->record.name);
    draft_text(line, "code", refusal_kind(REFUSAL_KEY_ECHOED)->code);
    draft_text(line, "credential", credential);
    draft_origin(line, &redactor, &exchange->request->origin);
    draft_end(line);
    buffer_free(&redactor.text);
}

void record_response(const struct exchange *exchange)
{
    static const char *const end_names[] = {
        [END_COMPLETE] = "complete",
        [END_CUT] = "cut",
        [END_CLIENT_CLOSED] = "client_closed",
        [END_UPSTREAM_FAILED] = "upstream_failed",
        [END_TIMEOUT] = "timeout",
        [END_SHUTDOWN] = "shutdown",
    };
    struct buffer *line = journal_begin_report(&exchange->gateway->journal, "response");
    draft_text(line, "id", exchange->id.text);
    if (exchange->status != 0)
        draft_number(line, "status", (uint64_t)exchange->status);
    draft_refusal(line, exchange->refusal);
    draft_text(line, "end", end_names[exchange->end]);
    draft_number(line, "bytes_up", exchange->bytes_up);
    draft_number(line, "bytes_down", exchange->bytes_down);
    draft_number(line, "ms", (uint64_t)(clock_steady() - exchange->started));
    if (exchange->endpoint.port != 0)
        draft_text(line, "address", ip_format(&exchange->endpoint.ip).text);
    if (exchange->scrubbed > 0)
        draft_number(line, "scrubbed", exchange->scrubbed);
    draft_end(line);
}

void record_refused_connection(const struct caller *caller, const struct origin *origin,
                               struct refusal refusal)
{
    struct journal *journal = &caller->gateway->journal;
    struct redactor redactor = redactor_for(caller, caller->sandbox);
    struct buffer *line = journal_begin_report(journal, "request");
    draft_text(line, "id", journal_new_id(journal).text);
    draft_caller(line, caller, caller->sandbox);
    draft_text(line, "method", "CONNECT");
    draft_origin(line, &redactor, origin);
    draft_text(line, "decision", decision_name(DECISION_DENY));
    draft_refusal(line, refusal);
    draft_end(line);
    buffer_free(&redactor.text);
    if (caller->sandbox)
        state_count_request(caller->gateway->state, caller->sandbox, false, journal->time);
}

/* This goes to the client, so it must not depend on any key: masking one would confirm a guess. */
void describe_request(const struct exchange *exchange, struct buffer *out)
{
    enum { PATH_SHOWN = 200 };
    const struct request *request = exchange->request;
    if (request->is_tunnel)
        buffer_printf(out, "a tunnel to %s, port %d", request->origin.host.name, request->origin.port);
    if (request->path.len == 0 || request->origin.port == 0)
        return;
    struct redactor redactor = { .state = exchange->gateway->state };
    struct buffer scratch = { 0 };
    buffer_printf(out, "%.*s %s://", SLICE_ARG(request->method), scheme_name(request->origin.tls));
    origin_write_authority(&request->origin, out);
    struct slice path = redact_path(&redactor, request, &scratch);
    buffer_printf(out, "%.*s%s", SLICE_ARG(slice_head(path, PATH_SHOWN)), path.len > PATH_SHOWN ? "..." : "");
    buffer_free(&scratch);
    buffer_free(&redactor.text);
}
