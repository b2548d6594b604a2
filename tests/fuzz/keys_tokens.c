/* What providers and sources say about tokens, and capturing those from a response. */
#include "keys.h"

#include "keygate/inspect/json.h"
#include "keygate/keys/capture.h"
#include "keygate/keys/consent.h"
#include "keygate/keys/mint.h"

#define NOW ((millis)1900000000 * SECOND)

static struct slice revealed(const struct secret *secret)
{
    struct buffer *out = scratch();
    HOLDS(secret);
    secret_append_to(secret, out);
    return buffer_slice(out);
}

static void check_minted(enum credential_type type, int status, const json_t *answer)
{
    struct key_parts minted = { 0 };
    struct error error;
    if (mint_read_answer(type, HOUR, status, answer, NOW, &minted, &error)) {
        struct slice token = revealed(minted.items[PART_SENT]);
        HOLDS(status / 100 == 2 && token.len > 0 && is_field_value(token));
    }
    key_parts_free(&minted);
}

static void check_material(enum credential_type type, struct slice text)
{
    struct credential credential = { .name = "a", .type = type };
    struct key_parts parts = { 0 };
    struct error error;
    if (material_read(&credential, text, &parts, &error) && parts.items[PART_SENT])
        HOLDS(is_field_value(revealed(parts.items[PART_SENT])));
    key_parts_free(&parts);
}

/* A digit that chooses the status, then JSON. */
void check_token_answer(struct slice input)
{
    int status = take_byte(&input) % 2 ? 400 : 200;
    json_t *answer = json_loadb(input.ptr, input.len, JSON_ALLOW_NUL, NULL);
    struct consent consent = { 0 };
    struct error error;
    check_minted(TYPE_OAUTH2, status, answer);
    check_minted(TYPE_GITHUB_APP, status, answer);
    if (consent_read_device(&consent, status, answer, &error))
        HOLDS(consent.proof && consent.url && consent.interval > 0);
    consent_is_pending(&consent, answer);
    consent_free(&consent);
    json_decref(answer);

    check_material(TYPE_STATIC, input);
    check_material(TYPE_OAUTH2, input);
    check_material(TYPE_AWS, input);
    check_material(TYPE_CLIENT_CERTIFICATE, input);
    struct sourcing sourcing = { .from = FROM_COMMAND, .field = "/data", .expiry_field = "/expires" };
    struct buffer *material = scratch();
    millis expires = NEVER;
    if (material_extract(&sourcing, input, NOW, material, &expires, &error))
        check_material(TYPE_AWS, buffer_slice(material));
}

static void check_placeholders(struct slice body, const char *const pointers[], const struct list *found)
{
    json_t *read = json_loadb(body.ptr, body.len, 0, NULL);
    for (size_t i = 0; i < 2; i++) {
        struct slice value = slice_at(read, pointers[i] + 1);
        HOLDS(value.len == 0 || (slice_skip(&value, SLICE("kg_")) && captured_by_placeholder(found, value)));
    }
    json_decref(read);
}

/* A digit that chooses the type, then a body. */
void check_capture(struct slice input)
{
    static const char *pointers[] = { "/access_token", "/refresh_token" };
    bool is_form = take_byte(&input) % 2;
    struct field type = { SLICE("content-type"),
                          slice_of(is_form ? "application/x-www-form-urlencoded" : "application/json") };
    struct response response = { .status = 200, .fields = { &type, 1 } };
    struct credential credential = { .name = "a",
                                     .prefix = "kg_",
                                     .captured_fields = { pointers, COUNT_OF(pointers) } };
    struct identity identity = made_up_identity();
    struct list found = { 0 };
    struct buffer *out = scratch();
    struct slice root;
    if (!capture_rewrite(&credential, &identity, &response, input, &found, out).code) {
        struct slice body = buffer_slice(out);
        HOLDS(found.count > 0 || slice_equal(body, input));
        HOLDS(is_form || input.len == 0 || json_check(body, &root));
        LIST_EACH(link, &found) {
            const struct captured *captured = CONTAINER_OF(link, struct captured, link);
            HOLDS(is_field_value(revealed(captured->token)) &&
                  contains(body, slice_of(captured->placeholder.text)));
        }
        if (!is_form)
            check_placeholders(body, pointers, &found);
    }
    captured_free_all(&found);
}
