#include "log.h"

#include "exchange_internal.h"
#include "gateway/redact.h"

#include "keygate/audit/line.h"
#include "keygate/control/notify.h"
#include "keygate/http/query.h"
#include "keygate/inspect/operations.h"
#include "keygate/os/clock.h"

#include <stdio.h>

enum { ITEMS_MAX = 64, OPERATION_MAX = 256 };

/* A parameter with no `=` is as likely a value as a name, as in ?0123abcd, so only a short word is kept. */
static void write_query_names(struct buffer *line, struct redactor *redactor, struct slice query)
{
    struct query_cursor cursor = { .rest = query };
    struct parameter parameter;
    bool is_cut = false;
    for (size_t count = 0; query_next(&cursor, &parameter);) {
        bool is_name = parameter.has_equals ? !slice_has(parameter.name, ';') : parameter.name.len < 16;
        bool is_listed = !parameter.after_semicolon && count < ITEMS_MAX;
        if (is_listed)
            audit_line_item(line, "query_names", count++,
                            is_name ? redact(redactor, parameter.name) : SLICE("***"));
        is_cut |= !is_listed || !is_name;
    }
    audit_line_flag(line, "query_cut", is_cut);
}

static bool is_logged(const struct rule *rule, const struct parameter *parameter)
{
    for (size_t i = 0; rule && i < rule->log_query.count; i++) {
        if (parameter_is_named(parameter, slice_of(rule->log_query.items[i])) == NAME_EQUALS)
            return parameter->has_equals;
    }
    return false;
}

/* Some servers see another parameter after a semicolon, and that one was not named. */
static void write_query_values(struct buffer *line, struct redactor *redactor, const struct request *request,
                               const struct rule *rule)
{
    struct query_cursor cursor = { .rest = request->query };
    struct buffer pair = { 0 };
    struct parameter parameter;
    for (size_t count = 0; count < ITEMS_MAX && query_next(&cursor, &parameter);) {
        if (!is_logged(rule, &parameter))
            continue;
        bool is_key = credentials_use_parameter(
            policy_credentials_near(redactor->state->policy, &request->origin), &request->origin, &parameter);
        struct slice value =
            slice_head(parameter.value, is_key ? 0 : slice_find(parameter.value, SLICE(";")));
        buffer_truncate(&pair, 0);
        buffer_printf(&pair, "%.*s=%.*s%s", SLICE_ARG(parameter.name), SLICE_ARG(value),
                      value.len < parameter.value.len ? "***" : "");
        audit_line_item(line, "query", count++, redact(redactor, buffer_slice(&pair)));
    }
    buffer_free(&pair);
}

static void write_body(struct buffer *line, struct redactor *redactor, const struct exchange *exchange,
                       bool is_brief)
{
    const struct request *request = exchange->request;
    if (request->length > 0 ||
        (request->length == 0 && request->path.len > 0 && !method_is_safe(request->method)))
        audit_line_number(line, "body_bytes", (uint64_t)request->length);
    audit_line_flag(line, "chunked", request->length == LENGTH_UNKNOWN);
    audit_line_flag(line, "websocket", request->wants_websocket);

    struct slice names;
    enum protocol protocol = inspection_protocol(&exchange->body.inspection, &names);
    bool is_cut = false;
    audit_line_text(line, "protocol", protocol_name(protocol));
    for (size_t count = 0; protocol && names.len > 0 && count < (is_brief ? 1 : ITEMS_MAX); count++) {
        struct slice name = redact(redactor, slice_next(&names, '\0'));
        audit_line_item(line, "operation", count, slice_head(name, OPERATION_MAX));
        is_cut |= name.len > OPERATION_MAX;
    }
    audit_line_flag(line, "operation_cut", protocol && (is_cut || names.len > 0));
}

static void write_caller(struct buffer *line, const struct caller *caller, const struct sandbox *sandbox)
{
    if (caller_is_keygate(caller)) {
        audit_line_text(line, "actor", "keygate");
    } else if (sandbox) {
        audit_line_text(line, "sandbox", sandbox->record.name);
        audit_line_number(line, "sandbox_id", sandbox->record.id);
        audit_line_text(line, "owner", sandbox->record.owner);
        audit_line_text(line, "profile", sandbox->record.profile);
        audit_line_text(line, "ceiling", effect_name(sandbox->record.ceiling));
    }
    audit_line_text(line, "client", caller->address.text);
}

static void write_origin(struct buffer *line, struct redactor *redactor, const struct origin *origin)
{
    if (origin->port == 0)
        return;
    audit_line_slice(line, "host", redact(redactor, slice_of(origin->host.name)));
    audit_line_number(line, "port", origin->port);
}

static void write_refusal(struct buffer *line, struct refusal refusal)
{
    audit_line_text(line, "code", refusal_kind(refusal.code)->code);
    audit_line_text(line, "detail", refusal.cause);
}

static struct log_share *log_share_of(const struct caller *caller, struct sandbox *sandbox)
{
    return sandbox ? &sandbox->log_share : &caller->gateway->state->log_space.anonymous;
}

static enum log_form admit(const struct caller *caller, struct sandbox *sandbox,
                           const struct log_event *event)
{
    return log_space_admit(&caller->gateway->state->log_space, log_share_of(caller, sandbox), event);
}

/* Ends the line, and charges its sender for the room. `was_admitted` is for a refusal or an alarm. */
static void end_line(const struct caller *caller, struct sandbox *sandbox, struct buffer *line,
                     bool was_admitted)
{
    struct log_space *space = &caller->gateway->state->log_space;
    size_t bytes = journal_end(&caller->gateway->journal, line);
    if (was_admitted)
        log_space_spend(space, log_share_of(caller, sandbox), bytes);
    else
        log_space_charge(space, log_share_of(caller, sandbox), bytes);
}

/* `credential` is that of a key that was found, and `target` the sandbox of a placeholder. Any may be NULL.
 */
static void log_alarm(const struct exchange *exchange, enum alarm alarm, const char *credential,
                      const char *target, const struct found_secret *secret)
{
    const struct origin *origin = &exchange->request->origin;
    struct log_event event = { .is_alarm = true,
                               .code = alarm_name(alarm),
                               .credential = credential,
                               .target = target,
                               .host = origin->host.name };
    counters_add(&exchange->gateway->counters, COUNTER_ALARMS + (size_t)alarm, 1);
    notify_of_alarm(exchange->gateway->state, exchange->sandbox, exchange->id, event.code);
    if (admit(exchange->caller, exchange->sandbox, &event) == LOG_COUNTED)
        return;
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    struct buffer *line = journal_begin_report(&exchange->gateway->journal, "alarm");
    audit_line_text(line, "id", exchange->id.text);
    audit_line_text(line, "sandbox", exchange->sandbox->record.name);
    audit_line_text(line, "code", event.code);
    audit_line_text(line, "target", target);
    audit_line_text(line, "credential", credential);
    audit_line_text(line, "kind", secret ? secret->kind : NULL);
    audit_line_text(line, "place", secret ? secret_place_name(secret->place) : NULL);
    if (credential || secret)
        write_origin(line, &redactor, origin);
    end_line(exchange->caller, exchange->sandbox, line, true);
    buffer_free(&redactor.text);
}

void log_quarantine(const struct exchange *exchange)
{
    log_alarm(exchange, ALARM_QUARANTINE, NULL, NULL, NULL);
}

void log_key_found(const struct exchange *exchange, enum alarm alarm, const char *credential)
{
    log_alarm(exchange, alarm, credential, NULL, NULL);
}

void log_secret_found(const struct exchange *exchange, const struct found_secret *secret)
{
    log_alarm(exchange, ALARM_SECRET_IN_REQUEST, NULL, NULL, secret);
}

/* A sandbox's code cannot be guessed, so one that is known has leaked from its sandbox. */
static void log_stranger(const struct exchange *exchange)
{
    const struct sandbox *owner =
        state_sandbox_by_code(exchange->gateway->state, slice_of(exchange->plan.swap.stranger));
    if (owner)
        log_alarm(exchange, ALARM_FOREIGN_PLACEHOLDER, NULL, owner->record.name, NULL);
}

/* A refusal matters more where the agent was using a key, or a service that its profile is meant for. */
static unsigned weight_of(const struct exchange *exchange)
{
    bool uses_key = exchange->plan.swap.refused[0] || exchange->plan.swap.count > 0;
    bool is_for_known_url = exchange->verdict.rule || exchange->explanation.diagnosis.rule ||
                            exchange->explanation.diagnosis.remedy ||
                            exchange->outcome.refusal.code != REFUSAL_NO_RULE;
    bool writes = !method_is_safe(exchange->request->method) || exchange->explanation.diagnosis.remedy_push;
    return 1 + (uses_key || is_for_known_url) * (1U + writes);
}

/* For the summary of `keygate run`: what was allowed by host, and the rest by URL. */
static void add_to_tally(const struct exchange *exchange, enum tallied outcome, enum refusal_code code)
{
    struct tally *tally = exchange->sandbox->tally;
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    struct tally_row row = { .what = "a malformed request" };
    struct buffer text = { 0 };
    if (outcome != TALLIED_ALLOWED || tally->has_refusals)
        describe_request(exchange, &text);
    if (outcome == TALLIED_ALLOWED) {
        tally_note_passed(tally, buffer_slice(&text));
        buffer_truncate(&text, 0);
        buffer_add_text(&text, exchange->request->origin.host.name);
    }
    if (text.len > 0)
        snprintf(row.what, sizeof row.what, "%.*s", SLICE_ARG(redact(&redactor, buffer_slice(&text))));
    if (outcome == TALLIED_REFUSED) {
        buffer_truncate(&text, 0);
        if (refusal_has(code, FOR_UNREAD_BODY))
            buffer_printf(&text, "It was refused because %s.%s", exchange->outcome.refusal.cause,
                          exchange->explanation.text.len > 0 ? " " : "");
        buffer_add(&text, buffer_slice(&exchange->explanation.text));
        snprintf(row.cause, sizeof row.cause, "%.*s", SLICE_ARG(redact(&redactor, buffer_slice(&text))));
        row.code = refusal_kind(code)->code;
        row.id = exchange->id;
        row.is_for_body =
            exchange->explanation.diagnosis.match.culprit.key || refusal_has(code, FOR_UNREAD_BODY);
        row.needs_edit = exchange->explanation.needs_edit;
        row.weight = weight_of(exchange);
    }
    tally_note(tally, outcome, &row);
    buffer_free(&text);
    buffer_free(&redactor.text);
}

static void count(const struct exchange *exchange, enum tallied outcome, enum refusal_code code, millis now)
{
    struct sandbox *sandbox = exchange->sandbox;
    if (!sandbox || caller_is_keygate(exchange->caller))
        return;
    if (sandbox->tally && !explanation_is_quiet(exchange))
        add_to_tally(exchange, outcome, code);
    if (outcome == TALLIED_ALLOWED || outcome == TALLIED_REFUSED)
        state_count_request(exchange->gateway->state, sandbox, outcome == TALLIED_ALLOWED, now);
}

enum { BRIEF_PATH_MAX = 200 };

static void write_target(struct buffer *line, struct redactor *redactor, const struct exchange *exchange,
                         bool is_brief)
{
    const struct request *request = exchange->request;
    if (caller_is_keygate(exchange->caller) && !caller_calls_provider(exchange->caller) &&
        !exchange->caller->own_request->is_public) {
        audit_line_text(line, "path", "/***");
        return;
    }
    struct buffer path = { 0 };
    struct slice shown = redact_path(redactor, request, &path);
    audit_line_slice(line, "path", is_brief ? slice_head(shown, BRIEF_PATH_MAX) : shown);
    if (is_brief) {
        audit_line_flag(line, "path_cut", shown.len > BRIEF_PATH_MAX);
        audit_line_flag(line, "query_cut", request->query.len > 0);
    } else {
        write_query_names(line, redactor, request->query);
        write_query_values(line, redactor, request, exchange->verdict.rule);
    }
    buffer_free(&path);
}

static void write_consent(struct buffer *line, const struct exchange *exchange)
{
    const struct own_request *own_request = exchange->caller->own_request;
    if (exchange->approval.given) {
        audit_line_text(line, "approval", own_request && own_request->is_edited ? "edited" : "approved");
        audit_line_text(line, "approver", exchange->approval.approver);
    } else if (exchange->clearance.grant) {
        audit_line_text(line, "approval", "granted");
        audit_line_number(line, "grant", exchange->clearance.grant->id);
    }
    audit_line_flag(line, "trifecta",
                    exchange->marks_seen == BOTH_MARKS && !exchange->clearance.predates_trifecta);
}

static void write_diagnosis(struct buffer *line, struct redactor *redactor, const struct diagnosis *diagnosis)
{
    struct buffer text = { 0 };
    diagnosis_write(diagnosis, NULL, &text);
    audit_line_slice(line, "cause", redact(redactor, buffer_slice(&text)));
    if (diagnosis->match.mismatch) {
        audit_line_text(line, "nearest", diagnosis->rule->name);
        audit_line_text(line, "differs_in", mismatch_key(diagnosis->match.mismatch));
    }
    audit_line_text(line, "group", diagnosis->remedy ? diagnosis->remedy->name : NULL);
    buffer_free(&text);
}

/* Gives the sum of the versions, which rises if any of the keys is replaced. */
static uint64_t write_keys(struct buffer *line, const struct exchange *exchange)
{
    const struct swap *swap = &exchange->plan.swap;
    uint64_t sum = 0;
    for (size_t i = 0; i < swap->count; i++)
        audit_line_item(line, "credentials", i, slice_of(swap->credentials[i]));
    for (size_t i = 0; i < swap->count; i++) {
        const struct stored_secret *secret =
            state_secret_for(exchange->gateway->state, exchange->sandbox, swap->credentials[i]);
        uint64_t current = secret ? secret->record.version : 0, sent = exchange->keys.uses[i].version;
        uint64_t version = sent > 0 ? sent - 1 : current;
        audit_line_number_item(line, "key_versions", i, version);
        sum += version;
    }
    for (size_t i = 0, listed = 0; i < swap->count; i++) {
        const struct stored_secret *secret =
            state_secret_for(exchange->gateway->state, exchange->sandbox, swap->credentials[i]);
        if (secret && secret->record.owner[0])
            audit_line_item(line, "owners_keys", listed++, slice_of(swap->credentials[i]));
    }
    return sum;
}

static void write_request(struct exchange *exchange, bool is_brief)
{
    const struct request *request = exchange->request;
    const struct verdict *verdict = &exchange->verdict;
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    struct buffer *line = journal_begin_permit(&exchange->gateway->journal, "request", &exchange->log.waiter);
    audit_line_text(line, "id", exchange->id.text);
    write_caller(line, exchange->caller, exchange->sandbox);
    audit_line_slice(line, "method", redact(&redactor, request->method));
    audit_line_slice(line, "method_override", redact(&redactor, request->method_override));
    if (request->path.len > 0 && request->origin.port != 0)
        audit_line_text(line, "scheme", scheme_name(request->origin.tls));
    write_origin(line, &redactor, &request->origin);
    write_target(line, &redactor, exchange, is_brief);
    write_body(line, &redactor, exchange, is_brief);
    audit_line_text(line, "decision", decision_name(verdict->decision));
    write_refusal(line, verdict->refusal);
    if (exchange->explanation.text.len > 0)
        write_diagnosis(line, &redactor, &exchange->explanation.diagnosis);
    audit_line_text(line, "rule", verdict->rule ? verdict->rule->name : NULL);
    if (verdict->rule && verdict->refusal.code == REFUSAL_DENIED)
        audit_line_text(line, "reason", verdict->rule->reason);
    exchange->log.key_versions = write_keys(line, exchange);
    if (caller_calls_provider(exchange->caller))
        audit_line_item(line, "credentials", 0, slice_of(exchange->caller->own_request->credential));
    audit_line_text(line, "placeholder_of", exchange->plan.swap.refused);
    if (request->path.len > 0 || request->is_tunnel)
        audit_line_text(line, "effect", effect_name(verdict->effect));
    audit_line_flag(line, "quiet", explanation_is_quiet(exchange));
    write_consent(line, exchange);
    audit_line_text(line, "policy", exchange->gateway->state->policy->digest);
    end_line(exchange->caller, exchange->sandbox, line, verdict->decision == DECISION_DENY);
    buffer_free(&redactor.text);
}

/* A request that a person has approved is always logged in full, as is any that is not denied. */
static enum log_form admit_request(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    const struct swap *swap = &exchange->plan.swap;
    if (verdict->decision != DECISION_DENY || exchange->approval.given)
        return LOG_IN_FULL;
    struct log_event event = {
        .code = refusal_kind(verdict->refusal.code)->code,
        .rule = verdict->rule ? verdict->rule->name : NULL,
        .credential = swap->count > 0 ? swap->credentials[0] : swap->refused,
        .cause = verdict->refusal.cause,
        .host = exchange->request->origin.host.name,
        .method = exchange->request->method,
        .path = exchange->request->path,
    };
    return admit(exchange->caller, exchange->sandbox, &event);
}

static void log_request(struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    enum log_form form = admit_request(exchange);
    /* Anyone who reaches the port can send one with no login, so little of that is kept. */
    if (form == LOG_COUNTED)
        journal_await(&exchange->gateway->journal, &exchange->log.waiter);
    else
        write_request(exchange, form == LOG_IN_BRIEF || !exchange->sandbox);
    if (exchange->plan.swap.stranger[0])
        log_stranger(exchange);

    millis now = form == LOG_COUNTED ? clock_wall() : exchange->gateway->journal.time; /* that of its line */
    pulse_count(&exchange->gateway->state->pulse, verdict->decision, now);
    counters_add(&exchange->gateway->counters, counter_of_requests(verdict->decision, verdict->refusal.code),
                 1);
    exchange->log.has_request_line = true;
    exchange->log.owes_response_line = verdict->decision != DECISION_DENY;
    if (!decision_needs_person(verdict->decision))
        count(exchange,
              !exchange->log.owes_response_line ? TALLIED_REFUSED
              : exchange->is_mocked             ? TALLIED_MOCKED
                                                : TALLIED_ALLOWED,
              verdict->refusal.code, now);
    explanation_drop_diagnosis(exchange);
}

/* Its line could not be written, so it is counted for a summary. */
static void log_unwritten(const struct exchange *exchange)
{
    struct sandbox *sandbox = exchange->sandbox;
    struct log_event event = { .code = refusal_kind(REFUSAL_AUDIT_UNAVAILABLE)->code };
    if (!caller_is_keygate(exchange->caller))
        log_space_count(&exchange->gateway->state->log_space, log_share_of(exchange->caller, sandbox),
                        &event);
}

static void count_response(const struct exchange *exchange, millis duration)
{
    struct counters *counters = &exchange->gateway->counters;
    counters_add(counters,
                 counter_of_responses(exchange->outcome.end, (size_t)exchange->response.status / 100), 1);
    counters_add(counters, COUNTER_FAILURES + (size_t)exchange->outcome.refusal.code, 1);
    counters_add(counters, counter_of_duration(duration), 1);
    counters_add(counters, COUNTER_MILLIS, (uint64_t)duration);
    counters_add(counters, COUNTER_BYTES_UP, exchange->sending.bytes);
    counters_add(counters, COUNTER_BYTES_DOWN, exchange->response.bytes);
}

/* A key can be rotated between the `request` line and the sending. The log must still tell who used the new
 * one. */
static void write_replaced_keys(struct buffer *line, const struct exchange *exchange)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < exchange->plan.swap.count; i++) {
        if (exchange->keys.uses[i].version == 0)
            return;
        sum += exchange->keys.uses[i].version - 1;
    }
    if (exchange->plan.swap.count == 0 || sum == exchange->log.key_versions)
        return;
    struct redactor redactor = redactor_for(exchange->caller, exchange->sandbox);
    write_caller(line, exchange->caller, exchange->sandbox);
    audit_line_slice(line, "method", redact(&redactor, exchange->request->method));
    write_origin(line, &redactor, &exchange->request->origin);
    write_keys(line, exchange);
    buffer_free(&redactor.text);
}

static void log_response(const struct exchange *exchange)
{
    millis duration = clock_steady() - exchange->started;
    struct buffer *line = journal_begin_aside(&exchange->gateway->journal, "response");
    audit_line_text(line, "id", exchange->id.text);
    if (exchange->response.status != 0)
        audit_line_number(line, "status", (uint64_t)exchange->response.status);
    write_refusal(line, exchange->outcome.refusal);
    audit_line_text(line, "end", end_name(exchange->outcome.end));
    audit_line_number(line, "bytes_up", exchange->sending.bytes);
    audit_line_number(line, "bytes_down", exchange->response.bytes);
    audit_line_number(line, "ms", (uint64_t)duration);
    if (exchange->connection.endpoint.port != 0)
        audit_line_text(line, "address", ip_format(&exchange->connection.endpoint.ip).text);
    struct whose whose =
        geo_lookup(exchange->connection.endpoint.port != 0 ? exchange->gateway->state->geo : NULL,
                   &exchange->connection.endpoint.ip);
    audit_line_text(line, "country", whose.country);
    if (whose.asn != 0)
        audit_line_number(line, "asn", whose.asn);
    filters_log(exchange, line);
    if (exchange->outcome.refusal.code == REFUSAL_QUEUED)
        audit_line_text(line, "item", exchange->approval.item.text);
    write_replaced_keys(line, exchange);
    end_line(exchange->caller, exchange->sandbox, line, false);
    count_response(exchange, duration);
    if (exchange->approval.sought)
        count(exchange, exchange->outcome.refusal.code == REFUSAL_QUEUED ? TALLIED_QUEUED : TALLIED_REFUSED,
              exchange->outcome.refusal.code, clock_wall());
}

static enum step after_logging(struct exchange *exchange, bool is_written)
{
    if (!is_written) {
        log_unwritten(exchange);
        exchange->log.owes_response_line = false;
        return exchange_refuse(exchange, REFUSE(AUDIT_UNAVAILABLE, "the audit log cannot be written"));
    }
    if (exchange->outcome.refusal.code || exchange->is_mocked)
        return STEP_REPLY;
    if (exchange->verdict.is_internal)
        return STEP_SERVE_INTERNAL;
    return exchange->approval.sought ? STEP_BRIEF : STEP_GATHER_KEYS;
}

static void on_written(struct journal_waiter *waiter, bool ok)
{
    struct exchange *exchange = CONTAINER_OF(waiter, struct exchange, log.waiter);
    share_enter(exchange->gateway->loop, exchange_share(exchange));
    exchange_go(exchange, after_logging(exchange, ok));
}

void log_start(struct exchange *exchange, bool omits_refusal)
{
    exchange->log.waiter.written = on_written;
    exchange->log.omits_refusal = omits_refusal;
}

enum step step_log(struct exchange *exchange)
{
    if (log_is_being_written(exchange))
        return STEP_WAIT; /* it was stopped while it waited here */
    log_request(exchange);
    body_free_excess(exchange);
    if (exchange->outcome.refusal.code)
        charge_count_denial(exchange);
    return STEP_WAIT;
}

bool log_is_being_written(const struct exchange *exchange)
{
    return exchange->log.waiter.link.list != NULL;
}

void log_start_over(struct exchange *exchange)
{
    exchange->log.has_request_line = exchange->log.owes_response_line = false;
}

void log_close(struct exchange *exchange)
{
    if (!exchange->log.has_request_line && !exchange->log.omits_refusal)
        log_request(exchange);
    if (exchange->log.owes_response_line)
        log_response(exchange);
    list_remove(&exchange->log.waiter.link);
}

static void write_refused_connection(const struct caller *caller, struct request_id id,
                                     const struct origin *origin, struct refusal refusal)
{
    struct redactor redactor = redactor_for(caller, caller->sandbox);
    struct buffer *line = journal_begin_report(&caller->gateway->journal, "request");
    audit_line_text(line, "id", id.text);
    write_caller(line, caller, caller->sandbox);
    audit_line_text(line, "method", "CONNECT");
    write_origin(line, &redactor, origin);
    audit_line_text(line, "decision", decision_name(DECISION_DENY));
    write_refusal(line, refusal);
    end_line(caller, caller->sandbox, line, true);
    buffer_free(&redactor.text);
}

void log_refused_connection(const struct caller *caller, const struct origin *origin, struct refusal refusal)
{
    struct tally_row row = { .code = refusal_kind(refusal.code)->code,
                             .id = request_id_new(clock_wall()),
                             .weight = 2 };
    struct log_event event = { .code = row.code, .cause = refusal.cause, .host = origin->host.name };
    millis now = clock_wall();
    snprintf(row.what, sizeof row.what, "%s", refusal.cause);
    if (admit(caller, caller->sandbox, &event) != LOG_COUNTED)
        write_refused_connection(caller, row.id, origin, refusal);
    if (caller->sandbox && caller->sandbox->tally)
        tally_note(caller->sandbox->tally, TALLIED_REFUSED, &row);
    pulse_count(&caller->gateway->state->pulse, DECISION_DENY, now);
    counters_add(&caller->gateway->counters, counter_of_requests(DECISION_DENY, refusal.code), 1);
    if (caller->sandbox)
        state_count_request(caller->gateway->state, caller->sandbox, false, now);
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
