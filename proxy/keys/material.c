#include "keygate/keys/material.h"

#include "keygate/base/encoding.h"
#include "keygate/base/shortage.h"
#include "keygate/base/view.h"
#include "keygate/inspect/json.h"
#include "keygate/keys/client_certificate.h"
#include "keygate/keys/type_definition.h"

const char *key_source_name(enum key_source from)
{
    static const char *const names[] = { "store", "file", "env", "command", "capture" };
    return names[from];
}

bool key_check(struct slice *key, const char *name, struct error *error)
{
    key->len -= slice_ends_with(*key, SLICE("\n"));
    key->len -= slice_ends_with(*key, SLICE("\r"));
    slice_skip(key, SLICE("\xef\xbb\xbf"));
    const char *fault = slice_trim(*key).len == 0                        ? "is missing: the input was empty"
                        : key->len > SECRET_MAX                          ? "is over 16 KiB"
                        : slice_has(*key, '\n') || slice_has(*key, '\r') ? "has a line end inside it"
                        : !is_field_value(*key) || !utf8_is_valid(*key)
                            ? "has a control character, or is not UTF-8"
                        : slice_trim(*key).len != key->len ? "starts or ends with white space"
                        : minted_is_in(*key) ? "is a keygate placeholder or token, not a real key"
                                             : NULL;
    return !fault || FAIL(error, "the %s %s", name, fault);
}

bool key_check_static(struct slice *key, struct error *error)
{
    struct slice text = material_trim(*key);
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    if (json_opens_with(text, '{') && slice_ends_with(text, SLICE("}")))
        return FAIL(
            error,
            "the key is a JSON object, which would be sent whole; the credential may need a 'type' or a 'field', or the policy a reload");
    return key_check(key, "key", error);
}

bool key_parts_set(struct key_parts *parts, enum key_part part, struct slice text, const char *name,
                   struct error *error)
{
    return key_check(&text, name, error) &&
           ((parts->items[part] = secret_new(text)) || FAIL(error, "out of memory"));
}

bool key_parts_set_if_given(struct key_parts *parts, enum key_part part, struct slice text, const char *name,
                            struct error *error)
{
    return text.len == 0 || key_parts_set(parts, part, text, name, error);
}

struct slice material_trim(struct slice material)
{
    while (material.len > 0 && ascii_is_one_of(material.ptr[material.len - 1], " \t\r\n"))
        material.len--;
    return material;
}

bool material_read(const struct credential *credential, struct slice material, struct key_parts *parts,
                   struct error *error)
{
    const struct type_definition *type = type_definition(credential->type);
    *parts = (struct key_parts){ .expires = NEVER };
    if (credential->type == TYPE_STATIC) /* it is sent as it is, so it is never parsed */
        return type->read_secret(credential, material, NULL, parts, error);
    if (material.len > SECRET_MAX)
        return FAIL(error, "the secret is over 16 KiB");
    slice_skip(&material, SLICE("\xef\xbb\xbf"));
    json_t *object = NULL;
    if (json_opens_with(json_skip_space(material), '{')) {
        if (!HAD_MEMORY_FOR(object = view_parse(material, JSON_REJECT_DUPLICATES, NULL)))
            return FAIL(error, "out of memory");
        if (!object)
            return FAIL(error, "the secret starts like JSON, and is not valid JSON");
    }
    bool ok = type->read_secret(credential, material, object, parts, error);
    json_decref(object);
    return ok;
}

void key_parts_free(struct key_parts *parts)
{
    for (size_t i = 0; i < KEY_PARTS; i++) {
        secret_free(parts->items[i]);
        parts->items[i] = NULL;
    }
    client_certificate_free(parts->certificate);
    parts->certificate = NULL;
}

bool material_shows_private_key(const struct secret *material, struct slice text)
{
    enum { PEM_LINE_LEN = 64 };
    struct buffer plain = { 0 };
    if (material)
        secret_append_to(material, &plain);
    struct slice whole = buffer_slice(&plain);
    struct slice before = slice_head(whole, slice_find(whole, SLICE("PRIVATE KEY-----")));
    struct slice pem = slice_from(whole, before.len);
    struct slice after = slice_from(pem, slice_find(pem, SLICE("-----END ")));
    pem.len -= after.len - size_min(after.len, 1); /* a dash stays, to end the last line */
    bool shows = false;
    for (size_t i = 0, run = 0; !shows && i < pem.len; i++) {
        bool is_digit = ascii_is_alnum(pem.ptr[i]) || ascii_is_one_of(pem.ptr[i], "+/");
        if (!is_digit && run >= PEM_LINE_LEN) {
            struct slice line = slice_from(slice_head(pem, i), i - PEM_LINE_LEN);
            /* A line with only the key's public half can be in its certificate too. */
            bool is_public = slice_find(before, line) < before.len || slice_find(after, line) < after.len;
            shows = !is_public && slice_find(text, line) < text.len;
        }
        run = is_digit ? run + 1 : 0;
    }
    buffer_free(&plain);
    return shows;
}

/* A time, Unix seconds, or seconds from now. Vault says 0 for no expiry. */
static bool read_expiry(struct slice value, millis now, millis *expires)
{
    enum { SECONDS_OF_DURATION_MAX = 1000000000 };
    struct buffer meaning = { 0 };
    uint64_t seconds;
    json_write_meaning(value, &meaning);
    struct slice text = buffer_slice(&meaning), whole = text;
    bool is_number = json_spells_number(text) &&
                     slice_to_number(slice_next(&whole, '.'), INT64_MAX / 2 / SECOND, &seconds);
    if (is_number)
        *expires =
            seconds == 0 ? NEVER : (millis)seconds * SECOND + (seconds < SECONDS_OF_DURATION_MAX ? now : 0);
    bool ok = is_number || time_parse(text, expires);
    buffer_free(&meaning);
    return ok;
}

static bool find_field(struct slice output, const char *pointer, struct slice *value, struct error *error)
{
    struct json_found found;
    if (!json_find(output, slice_of(pointer), &found))
        return FAIL(error, "what the source gave is not JSON, so it has no %s", pointer);
    *value = found.value;
    return (value->len > 0 && !slice_equal(*value, SLICE("null"))) ||
           FAIL(error, "what the source gave has no %s", pointer);
}

bool material_extract(const struct sourcing *sourcing, struct slice output, millis now,
                      struct buffer *material, millis *expires, struct error *error)
{
    struct slice value;
    *expires = NEVER;
    material->sensitive = true;
    if (sourcing->expiry_field &&
        !(find_field(output, sourcing->expiry_field, &value, error) &&
          (read_expiry(value, now, expires) ||
           FAIL(error, "%s is not a time or a number of seconds", sourcing->expiry_field))))
        return false;
    if (sourcing->field && !find_field(output, sourcing->field, &output, error))
        return false;
    if (sourcing->field && json_opens_with(output, '"'))
        json_write_meaning(output, material);
    else
        buffer_add(material, output);
    return !material->failed || FAIL(error, "out of memory");
}
