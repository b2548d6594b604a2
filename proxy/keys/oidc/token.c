/* A token's parts, and the claims that every token must have. */
#include "algorithm.h"

#include "keygate/base/encoding.h"

#define LAST_SECOND 253402300799.0 /* of the year 9999 */

static bool is_token_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.");
}

bool oidc_looks_like_token(struct slice text)
{
    size_t dots = 0;
    for (struct slice part; slice_take_until(&text, '.', &part);)
        dots++;
    return dots == 2;
}

/* NULL unless the part is an object with no repeated member. */
static json_t *read_part(struct slice part)
{
    struct buffer text = { 0 };
    json_t *value =
        base64url_decode(part, &text) ? view_parse(buffer_slice(&text), JSON_REJECT_DUPLICATES, NULL) : NULL;
    buffer_free(&text);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

static const char *check_header(struct oidc_token *token)
{
    const json_t *header = token->header, *id = json_object_get(header, "kid");
    struct slice name = slice_at(header, "alg"), type = slice_at(header, "typ");
    if (slice_equal_nocase(name, SLICE("none")) || token->signature.len == 0)
        return "it is not signed";
    token->algorithm = oidc_algorithm_named(name);
    if (!token->algorithm)
        return "its algorithm is not one of RS, PS or ES with 256, 384 or 512, or EdDSA";
    if (json_object_get(header, "crit"))
        return "its header has 'crit', and keygate knows no extension";
    if (json_object_get(header, "jku") || json_object_get(header, "jwk") || json_object_get(header, "x5u"))
        return "its header brings its own key, or an address for one";
    if (id && !json_is_string(id))
        return "its 'kid' is not text";
    /* An issuer also signs notices, such as of a logout, with the same keys and audience. */
    slice_skip_nocase(&type, SLICE("application/"));
    bool is_for_access = type.len == 0 || slice_equal_nocase(type, SLICE("JWT")) ||
                         slice_equal_nocase(type, SLICE("at+jwt")) || slice_equal_nocase(type, SLICE("JOSE"));
    return is_for_access && !json_object_get(token->claims, "events") ? NULL
                                                                      : "it is not an ID or access token";
}

const char *oidc_token_read(struct slice text, struct oidc_token *token)
{
    *token = (struct oidc_token){ .signature.sensitive = true };
    if (text.len > OIDC_TOKEN_MAX)
        return "it is larger than 12 KiB";
    if (!oidc_looks_like_token(text) || !slice_all(text, is_token_character))
        return "it is not a JWT";
    struct slice rest = text, header = slice_next(&rest, '.'), claims = slice_next(&rest, '.');
    token->signed_text = slice_head(text, header.len + 1 + claims.len);
    token->header = read_part(header);
    token->claims = token->header ? read_part(claims) : NULL;
    if (!token->claims || !base64url_decode(rest, &token->signature))
        return "it is not a JWT";
    return check_header(token);
}

void oidc_token_free(struct oidc_token *token)
{
    json_decref(token->header);
    json_decref(token->claims);
    buffer_free(&token->signature);
    *token = (struct oidc_token){ 0 };
}

bool oidc_token_is_for(const struct oidc_token *token, const char *audience)
{
    const json_t *list = json_object_get(token->claims, "aud");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (audience[0] && slice_equal(slice_of_json(json_array_get(list, i)), slice_of(audience)))
            return true;
    }
    return audience[0] && text_is(token->claims, "aud", audience);
}

millis oidc_token_time(const struct oidc_token *token, const char *claim)
{
    double seconds = json_number_value(json_object_get(token->claims, claim));
    return seconds > 0 && seconds <= LAST_SECOND ? (millis)(seconds * (double)SECOND) : 0;
}

const char *oidc_token_check_claims(const struct oidc_token *token, millis now)
{
    struct slice subject = slice_at(token->claims, "sub");
    millis expires = oidc_token_time(token, "exp"), issued = oidc_token_time(token, "iat");
    const json_t *start = json_object_get(token->claims, "nbf");
    if (subject.len == 0 || subject.len > OIDC_SUBJECT_MAX || !slice_is_printable(subject))
        return "its 'sub' is not from 1 to 255 characters of ASCII";
    if (expires == 0 || issued == 0)
        return "it lacks the time 'exp' or 'iat'";
    if (now >= expires + OIDC_LEEWAY)
        return "it has expired";
    if (issued > now + OIDC_LEEWAY)
        return "it was issued in the future";
    if (start &&
        (!json_is_number(start) || json_number_value(start) * (double)SECOND > (double)(now + OIDC_LEEWAY)))
        return "it is not valid yet";
    return NULL;
}
