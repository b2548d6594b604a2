#include "keygate/keys/consent.h"

#include "call.h"

#include "keygate/base/encoding.h"

#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>

#define DEVICE_INTERVAL (5 * SECOND) /* RFC 8628, sections 3.2 and 3.5 */

/* RFC 7636, section 4. */
static bool make_verifier(struct consent *consent, struct buffer *challenge)
{
    struct digest digest;
    struct buffer verifier = { .sensitive = true };
    bool ok = RAND_priv_bytes((unsigned char *)digest.bytes, DIGEST_SIZE) == 1;
    base64url_encode(digest_slice(&digest), &verifier);
    ok = ok && (consent->proof = secret_new(buffer_slice(&verifier))) &&
         SHA256((const unsigned char *)verifier.data, verifier.len, (unsigned char *)digest.bytes);
    if (ok)
        base64url_encode(digest_slice(&digest), challenge);
    buffer_free(&verifier);
    return ok && !challenge->failed;
}

static bool begin_redirect(struct consent *consent, const struct minting *minting, const char *redirect_uri,
                           const char *state)
{
    struct buffer challenge = { 0 }, query = { 0 };
    bool ok = make_verifier(consent, &challenge) && (consent->redirect_uri = strdup(redirect_uri));
    form_add(&query, "response_type", SLICE("code"));
    form_add(&query, "client_id", slice_of(minting->client_id));
    form_add(&query, "redirect_uri", slice_of(redirect_uri));
    form_add_scopes(&query, minting);
    form_add(&query, "state", slice_of(state));
    form_add(&query, "code_challenge", buffer_slice(&challenge));
    form_add(&query, "code_challenge_method", SLICE("S256"));
    consent->url = json_sprintf("%s%c%s", minting->auth_url, strchr(minting->auth_url, '?') ? '&' : '?',
                                buffer_string(&query));
    ok = ok && !query.failed && consent->url;
    buffer_free(&challenge);
    buffer_free(&query);
    return ok;
}

bool consent_begin(struct consent *consent, const struct minting *minting, struct slice client_secret,
                   const char *redirect_uri, const char *state, struct error *error)
{
    bool is_public = client_secret.len == 0 || slice_equal(client_secret, SLICE("\n")) ||
                     slice_equal(client_secret, SLICE("\r\n"));
    if (!is_public && !key_check(&client_secret, "client secret", error))
        return false;
    return ((is_public || (consent->client_secret = secret_new(client_secret))) &&
            (!redirect_uri || begin_redirect(consent, minting, redirect_uri, state))) ||
           FAIL(error, "out of memory");
}

void consent_free(struct consent *consent)
{
    secret_free(consent->client_secret);
    secret_free(consent->proof);
    free(consent->redirect_uri);
    json_decref(consent->url);
    json_decref(consent->user_code);
}

bool consent_write_question(const struct consent *consent, const struct minting *minting, struct slice code,
                            struct buffer *packed_request)
{
    struct buffer form = { 0 };
    if (consent->redirect_uri) {
        form_add(&form, "grant_type", SLICE("authorization_code"));
        form_add(&form, "code", code);
        form_add(&form, "redirect_uri", slice_of(consent->redirect_uri));
        form_add_secret(&form, "code_verifier", consent->proof);
    } else if (consent->proof) {
        form_add(&form, "grant_type", SLICE("urn:ietf:params:oauth:grant-type:device_code"));
        form_add_secret(&form, "device_code", consent->proof);
    } else {
        if (consent->client_secret && !minting->sends_secret_in_body) /* some servers look for it only here */
            form_add(&form, "client_id", slice_of(minting->client_id));
        form_add_scopes(&form, minting);
    }
    form_add_parameters(&form, minting);
    return oauth_write_call(minting, consent->proof ? minting->token_url : minting->device_url, &form,
                            consent->client_secret, packed_request);
}

/* Google says `verification_url`. */
bool consent_read_device(struct consent *consent, int status, const json_t *answer, struct error *error)
{
    if (status / 100 != 2 || slice_at(answer, "error").ptr)
        return mint_read_failure(status, answer, error);
    struct slice url =
        slice_at(answer, slice_at(answer, "verification_uri").ptr ? "verification_uri" : "verification_url");
    json_int_t seconds = json_integer_value(json_object_get(answer, "interval"));
    if (url.len == 0 || slice_at(answer, "user_code").len == 0 ||
        !(consent->proof = secret_new(slice_at(answer, "device_code"))))
        return FAIL(error,
                    "the provider's answer is not JSON with device_code, user_code and verification_uri");
    consent->url = view_text(url);
    consent->user_code = view_text(slice_at(answer, "user_code"));
    consent->interval = seconds > 0 && seconds < HOUR / SECOND ? (millis)seconds * SECOND : DEVICE_INTERVAL;
    return (consent->url && consent->user_code) || FAIL(error, "out of memory");
}

bool consent_is_pending(struct consent *consent, const json_t *answer)
{
    bool slows = slice_equal(slice_at(answer, "error"), SLICE("slow_down"));
    consent->interval += slows ? DEVICE_INTERVAL : 0;
    return !consent->redirect_uri &&
           (slows || slice_equal(slice_at(answer, "error"), SLICE("authorization_pending")));
}

static void write_member(const char *name, const struct secret *secret, struct buffer *out)
{
    struct buffer plain = { 0 };
    secret_append_to(secret, &plain);
    buffer_printf(out, "%c\"%s\":\"", out->len == 0 ? '{' : ',', name);
    escaping_encode(ESCAPING_JSON, buffer_slice(&plain), out);
    buffer_add_byte(out, '"');
    out->failed |= plain.failed;
    buffer_free(&plain);
}

void consent_write_secret(const struct consent *consent, const struct secret *refresh_token,
                          struct buffer *out)
{
    out->sensitive = true;
    write_member("refresh_token", refresh_token, out);
    if (consent->client_secret)
        write_member("client_secret", consent->client_secret, out);
    buffer_add_byte(out, '}');
}

bool consent_write_refresh_token_call(const struct minting *minting, enum refresh_token_call call,
                                      struct slice client_secret, struct slice refresh_token,
                                      struct buffer *packed_request)
{
    struct buffer form = { 0 };
    bool revokes = call == REFRESH_TOKEN_REVOKE;
    form_add(&form, revokes ? "token_type_hint" : "grant_type", SLICE("refresh_token"));
    form_add(&form, revokes ? "token" : "refresh_token", refresh_token);
    form_add(&form, "client_secret", client_secret);
    return oauth_write_call(minting, revokes ? minting->revoke_url : minting->token_url, &form, NULL,
                            packed_request);
}
