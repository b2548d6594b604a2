/* A recording as an entry of HAR 1.2. Bodies are decoded, and whatever is or could be a key is masked. */
#include "gateway/exchange/exchange_internal.h"
#include "gateway/redact.h"
#include "recording.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/os/clock.h"

static const struct recording *recording_of(const struct exchange *exchange)
{
    return filter_find(exchange, FILTER_RECORDING);
}

static void mask(const struct exchange *exchange, struct buffer *text)
{
    state_mask_keys(exchange->gateway->state, exchange->sandbox->record.owner, text->data, text->len);
    minted_mask_in(text->data, text->len);
    shapes_mask(&exchange->gateway->state->policy->shapes, text->data, text->len);
}

static json_t *view_masked(const struct exchange *exchange, struct slice text)
{
    struct buffer copy = { .sensitive = true };
    buffer_add(&copy, text);
    mask(exchange, &copy);
    json_t *view = view_text(buffer_slice(&copy));
    buffer_free(&copy);
    return view;
}

static bool holds_login(const struct exchange *exchange, struct slice name)
{
    return slice_equal_nocase(name, SLICE("authorization")) || slice_equal_nocase(name, SLICE("cookie")) ||
           slice_equal_nocase(name, SLICE("set-cookie")) ||
           credentials_use_field(exchange_credentials(exchange), &exchange->request->origin, name);
}

static json_t *view_fields(const struct exchange *exchange, struct fields fields)
{
    json_t *list = json_array();
    for (size_t i = 0; i < fields.count; i++) {
        struct field field = fields.items[i];
        json_array_append_new(
            list,
            json_pack("{so so}", "name", view_masked(exchange, field.name), "value",
                      view_masked(exchange, holds_login(exchange, field.name) ? SLICE("***") : field.value)));
    }
    return list;
}

static json_t *view_type(const struct exchange *exchange, struct fields fields)
{
    const struct field *type = fields_find(fields, SLICE("content-type"));
    return view_masked(exchange, type ? type->value : SLICE(""));
}

/* HAR has `encoding` only for a response, and lets a name start with _ for anything else. */
static void set_text(const struct exchange *exchange, json_t *holder, const struct track *track,
                     bool has_ended)
{
    const struct recording *recording = recording_of(exchange);
    bool is_request = track == &recording->request;
    struct buffer content = { .cap = SIZE_MAX, .sensitive = true }, encoded = { .cap = SIZE_MAX };
    bool is_whole =
        coding_decode(track->coding, buffer_slice(&track->bytes), recording->body_max, &content) &&
        has_ended && track->size == track->bytes.len;
    bool is_withheld =
        is_request && content.len > 0 &&
        !credentials_mask_body(exchange_credentials(exchange), exchange->request, content.data, content.len);
    if (is_withheld)
        buffer_truncate(&content, 0);
    mask(exchange, &content);

    struct slice text = buffer_slice(&content);
    if (!is_text(&text, !is_whole)) {
        base64_encode(text, &encoded);
        text = buffer_slice(&encoded);
        json_object_set_new(holder, is_request ? "_encoding" : "encoding", json_string("base64"));
    }
    json_object_set_new(holder, "text", json_stringn_nocheck(text.ptr, text.len));
    if (!is_request)
        json_object_set_new(holder, "size", json_integer((json_int_t)content.len));
    if (is_withheld)
        json_object_update_new(
            holder, json_pack("{sb ss}", "_cut", true, "comment",
                              "Not recorded: it may hold a key, and could not be searched for one."));
    else if (!is_whole || encoded.failed)
        json_object_update_new(
            holder,
            json_pack("{sb so}", "_cut", true, "comment",
                      json_sprintf("Cut short: only the first %zu bytes were recorded.", content.len)));
    buffer_free(&content);
    buffer_free(&encoded);
}

static json_t *view_query(struct slice url)
{
    json_t *list = json_array();
    slice_next(&url, '?');
    struct query_cursor cursor = { .rest = url };
    for (struct parameter each; query_next(&cursor, &each) && json_array_size(list) < FIELDS_MAX;) {
        if (!each.after_semicolon)
            json_array_append_new(
                list, json_pack("{so so}", "name", view_text(each.name), "value", view_text(each.value)));
    }
    return list;
}

static json_t *view_request(const struct exchange *exchange)
{
    const struct request *request = exchange->request;
    struct buffer url = { 0 };
    redact_url(exchange->caller, request, &url);
    json_t *view = json_pack(
        "{so so ss s[] so so si sI}", "method", view_masked(exchange, request->method), "url",
        view_text(buffer_slice(&url)), "httpVersion", "HTTP/1.1", "cookies", "headers",
        view_fields(exchange, request->fields), "queryString", view_query(buffer_slice(&url)), "headersSize",
        -1, "bodySize",
        (json_int_t)(request->length > 0 ? (uint64_t)request->length : recording_of(exchange)->request.size));
    if (request->length != 0) {
        json_t *data = json_pack("{so}", "mimeType", view_type(exchange, request->fields));
        set_text(exchange, data, &recording_of(exchange)->request, exchange->body.is_received);
        json_object_set_new(view, "postData", data);
    }
    buffer_free(&url);
    return view;
}

json_t *har_response_head(const struct exchange *exchange, const struct response *response)
{
    const struct field *location = fields_find(response->fields, SLICE("location"));
    return json_pack("{si so ss s[] so s{so} so si}", "status", response->status, "statusText",
                     view_masked(exchange, response->reason), "httpVersion", "HTTP/1.1", "cookies", "headers",
                     view_fields(exchange, response->fields), "content", "mimeType",
                     view_type(exchange, response->fields), "redirectURL",
                     view_masked(exchange, location ? location->value : SLICE("")), "headersSize", -1);
}

static json_t *view_response(const struct exchange *exchange)
{
    const struct recording *recording = recording_of(exchange);
    json_t *view =
        recording->head ? json_incref(recording->head) : har_response_head(exchange, &(struct response){ 0 });
    set_text(exchange, json_object_get(view, "content"), &recording->response,
             exchange->response.has_ended || !recording->head);
    json_object_set_new(view, "bodySize", json_integer((json_int_t)recording->response.size));
    return view;
}

void har_write_entry(const struct exchange *exchange, struct buffer *out)
{
    const struct verdict *verdict = &exchange->verdict;
    json_int_t time = clock_steady() - exchange->started;
    json_t *ours = json_pack(
        "{ss ss ss* ss* ss*}", "id", exchange->id.text, "decision", decision_name(verdict->decision), "code",
        refusal_kind(exchange->outcome.refusal.code)->code, "rule",
        verdict->rule ? verdict->rule->name : NULL, "effect", effect_name(verdict->effect));
    if (exchange->explanation.text.len > 0)
        json_object_set_new(ours, "cause", view_masked(exchange, buffer_slice(&exchange->explanation.text)));
    json_t *entry = json_pack("{so sI so so s{} s{si sI si} so}", "startedDateTime",
                              view_time(recording_of(exchange)->started), "time", time, "request",
                              view_request(exchange), "response", view_response(exchange), "cache", "timings",
                              "send", 0, "wait", time, "receive", 0, "_keygate", ours);
    view_dump(entry, JSON_COMPACT, out);
    json_decref(entry);
}
