#include "keygate/keys/capture.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/keys/material.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct captured *captured_new(const struct identity *identity, const char *credential, unsigned field,
                              struct slice token)
{
    struct captured *captured = calloc(1, sizeof *captured);
    if (!captured || !slice_to_string(slice_of(credential), captured->credential, NAME_SIZE) ||
        !(captured->token = secret_new(token))) {
        free(captured);
        return NULL;
    }
    struct digest key = hmac(&identity->seed, "captured", slice_of(credential)),
                  digest = hmac(&key, "token", token);
    char subject[32]; /* with a space, so that it is no credential's name */
    memcpy(&captured->id, digest.bytes, sizeof captured->id);
    captured->id = captured->id >> 1 | 1;
    snprintf(subject, sizeof subject, "captured %" PRIu64, captured->id);
    captured->placeholder = identity_placeholder(identity, subject);
    captured->field = field;
    return captured;
}

void captured_free(struct captured *captured)
{
    list_remove(&captured->link);
    secret_free(captured->token);
    free(captured);
}

void captured_free_all(struct list *list)
{
    LIST_EACH(link, list)
        captured_free(CONTAINER_OF(link, struct captured, link));
}

struct captured *captured_by_placeholder(const struct list *list, struct slice placeholder)
{
    LIST_EACH(link, list) {
        if (minted_equal(&CONTAINER_OF(link, struct captured, link)->placeholder, placeholder))
            return CONTAINER_OF(link, struct captured, link);
    }
    return NULL;
}

struct captured *captured_by_id(const struct list *list, uint64_t id)
{
    LIST_EACH(link, list) {
        if (CONTAINER_OF(link, struct captured, link)->id == id)
            return CONTAINER_OF(link, struct captured, link);
    }
    return NULL;
}

/* `*value` is still escaped, and is empty if the field is. False if it is ambiguous, or is not text. */
static bool find_field(struct slice body, bool is_form, struct slice pointer, struct slice *value)
{
    struct json_found found;
    *value = SLICE("");
    if (!is_form) {
        if (!json_find(body, pointer, &found))
            return false;
        if (json_opens_with(found.value, '"'))
            *value = (struct slice){ found.value.ptr + 1, found.value.len - 2 };
        return found.value.len == 0 || json_opens_with(found.value, '"') ||
               slice_equal(found.value, SLICE("null"));
    }
    size_t count = 0;
    struct query_cursor cursor = { .rest = body };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (parameter_is_named(&parameter, slice_from(pointer, 1)) != NAME_DIFFERS && count++ == 0)
            *value = parameter.value;
    }
    return count <= 1;
}

/* Copies the claim that the pointer names, with the objects above it. */
static void copy_claim(json_t *from, struct slice pointer, json_t *to)
{
    struct buffer name = { 0 };
    while (from && pointer.len > 0) {
        buffer_truncate(&name, 0);
        json_pointer_unescape(json_pointer_take(&pointer), &name);
        const char *key = buffer_string(&name);
        from = json_object_get(from, key);
        if (from && pointer.len == 0)
            json_object_set_new(to, key, json_deep_copy(from));
        else if (from && !json_object_get(to, key))
            json_object_set_new(to, key, json_object());
        to = json_object_get(to, key);
    }
    buffer_free(&name);
}

/* Writes a JWT's first two parts, with only the claims that the rule shows. Nothing if the token is no JWT.
 */
static void write_claims(struct strings pointers, struct slice token, struct buffer *out)
{
    struct slice header, payload;
    if (pointers.count == 0 || !slice_take_until(&token, '.', &header) ||
        !slice_take_until(&token, '.', &payload))
        return;
    struct buffer text = { .sensitive = true };
    json_t *claims = base64url_decode(payload, &text) ? view_parse(buffer_slice(&text), 0, NULL) : NULL;
    if (json_is_object(claims)) {
        json_t *shown = json_object();
        for (size_t i = 0; i < pointers.count; i++)
            copy_claim(claims, slice_of(pointers.items[i]), shown);
        buffer_truncate(&text, 0);
        view_dump(shown, JSON_COMPACT, &text);
        json_decref(shown);
        base64url_encode(SLICE("{\"alg\":\"HS256\",\"typ\":\"JWT\"}"), out);
        buffer_add_byte(out, '.');
        base64url_encode(buffer_slice(&text), out);
        buffer_add_byte(out, '.');
    }
    out->failed |= text.failed;
    json_decref(claims);
    buffer_free(&text);
}

struct slice capture_without_claims(struct slice placeholder)
{
    struct slice rest = placeholder, part;
    if (!slice_take_until(&rest, '.', &part))
        return placeholder;
    return slice_take_until(&rest, '.', &part) ? rest : placeholder;
}

/* Adds the token to `found`, unless another field had it too, and its placeholder to `out`. */
static struct refusal take_token(const struct credential *credential, const struct identity *identity,
                                 unsigned field, struct slice token, struct list *found, struct buffer *out)
{
    struct error ignored;
    struct captured *captured =
        key_check(&token, "", &ignored) ? captured_new(identity, credential->name, field, token) : NULL;
    if (!captured)
        return WITHHELD("a field to capture could be no key");
    write_claims(credential->shown_claims, token, out);
    buffer_printf(out, "%s%s", credential->prefix, captured->placeholder.text);
    if (captured_by_id(found, captured->id))
        captured_free(captured);
    else
        list_append(found, &captured->link);
    return NO_REFUSAL;
}

static struct refusal replace(const struct credential *credential, const struct identity *identity,
                              unsigned field, bool is_form, struct list *found, struct buffer *body)
{
    struct slice text = buffer_slice(body), pointer = slice_of(credential->captured_fields.items[field]),
                 value;
    if (slice_starts_with(pointer, CAPTURED_HEADER))
        return NO_REFUSAL;
    if (!find_field(text, is_form, pointer, &value))
        return WITHHELD("it is malformed, or a field to capture is repeated or is not a string");
    if (value.len == 0)
        return NO_REFUSAL;

    struct buffer decoded = { .sensitive = true }, rewritten = { .sensitive = true };
    escaping_decode(is_form ? ESCAPING_FORM : ESCAPING_JSON, value, &decoded);
    size_t at = (size_t)(value.ptr - text.ptr);
    buffer_add(&rewritten, slice_head(text, at));
    struct refusal refusal =
        decoded.failed ? OUT_OF_MEMORY
                       : take_token(credential, identity, field, buffer_slice(&decoded), found, &rewritten);
    buffer_free(&decoded);
    buffer_add(&rewritten, slice_from(text, at + value.len));
    buffer_free(body);
    *body = rewritten;
    return body->failed ? OUT_OF_MEMORY : refusal;
}

static struct refusal replace_header(const struct credential *credential, const struct identity *identity,
                                     unsigned field, struct slice *value, struct list *found,
                                     struct arena *texts)
{
    struct buffer placeholder = { 0 };
    struct refusal refusal = take_token(credential, identity, field, *value, found, &placeholder);
    *value = slice_of(arena_string(texts, buffer_slice(&placeholder)));
    if (placeholder.failed || texts->failed)
        refusal = OUT_OF_MEMORY;
    buffer_free(&placeholder);
    return refusal;
}

struct refusal capture_rewrite_headers(const struct credential *credential, const struct identity *identity,
                                       struct fields fields, struct list *found, struct arena *texts)
{
    struct refusal refusal = NO_REFUSAL;
    for (unsigned i = 0; i < credential->captured_fields.count; i++) {
        struct slice name = slice_of(credential->captured_fields.items[i]);
        if (!slice_skip(&name, CAPTURED_HEADER))
            continue;
        for (size_t j = 0; !refusal.code && j < fields.count; j++) {
            if (slice_equal_nocase(fields.items[j].name, name) && fields.items[j].value.len > 0)
                refusal = replace_header(credential, identity, i, &fields.items[j].value, found, texts);
        }
    }
    return refusal;
}

static bool reports_error(struct slice body, bool is_form)
{
    struct slice text;
    struct json_found code;
    return find_field(body, is_form, SLICE("/error"), &text)
               ? text.len > 0
               : !is_form && json_find(body, SLICE("/error"), &code) && json_opens_with(code.value, '{') &&
                     slice_has(code.value, ':');
}

struct refusal capture_rewrite(const struct credential *credential, const struct identity *identity,
                               const struct response *response, struct slice body, struct list *found,
                               struct buffer *out)
{
    bool is_form = media_of(response->fields) == MEDIA_FORM && !json_opens_with(json_skip_space(body), '{');
    struct refusal refusal = NO_REFUSAL;
    out->sensitive = true;
    buffer_add(out, body);
    for (unsigned i = 0; body.len > 0 && !refusal.code && i < credential->captured_fields.count; i++)
        refusal = replace(credential, identity, i, is_form, found, out);
    if (refusal.code || body.len == 0 || found->count > 0 || response->status >= 300)
        return out->failed ? OUT_OF_MEMORY : refusal;

    /* A request can often ask for another shape of answer, with the token somewhere else. */
    return reports_error(body, is_form) ? NO_REFUSAL
                                        : WITHHELD("it has neither a field to capture nor an error");
}
