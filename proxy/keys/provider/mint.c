#include "keygate/keys/mint.h"

#include "call.h"
#include "jwt.h"

#include "keygate/base/shortage.h"

enum { COMPLAINT_MAX = 200, LIFETIME_SECONDS_MAX = 366 * 24 * 3600 };

/* RFC 6749, sections 4.4 and 6. A refresh names no scope, and so gets what was granted. */
static bool write_oauth_request(const struct minting *minting, const struct key_parts *parts,
                                struct buffer *packed_request)
{
    struct buffer form = { 0 };
    const struct secret *refresh_token = parts->items[PART_REFRESH_TOKEN];
    form_add(&form, "grant_type", refresh_token ? SLICE("refresh_token") : SLICE("client_credentials"));
    form_add_secret(&form, "refresh_token", refresh_token);
    if (!refresh_token)
        form_add_scopes(&form, minting);
    form_add_parameters(&form, minting);
    return oauth_write_call(minting, minting->token_url, &form, parts->items[PART_CLIENT_SECRET],
                            packed_request);
}

static void write_narrowing(const struct minting *minting, struct buffer *out)
{
    json_t *repositories = minting->repositories.count ? json_array() : NULL,
           *permissions = minting->permissions.count ? json_object() : NULL;
    for (size_t i = 0; i < minting->repositories.count; i++)
        out->failed |= json_array_append_new(repositories, json_string(minting->repositories.items[i])) != 0;
    for (size_t i = 0; i < minting->permissions.count; i++) {
        struct slice level = slice_of(minting->permissions.items[i]), name = slice_next(&level, ':');
        out->failed |= json_object_setn_new(permissions, name.ptr, name.len, view_text(level)) != 0;
    }
    json_t *body = json_pack("{so* so*}", "repositories", repositories, "permissions", permissions);
    view_dump(body, JSON_COMPACT, out);
    json_decref(body);
}

/* GitHub takes a JWT of at most ten minutes, and advises backdating it by one. */
static bool write_github_request(const struct minting *minting, struct slice pem, json_int_t now,
                                 struct buffer *packed_request)
{
    struct buffer authorization = { .sensitive = true }, body = { 0 };
    buffer_add_text(&authorization, "Bearer ");
    authorization.failed |= !jwt_write(
        pem, SLICE(""), json_pack("{sI sI ss}", "iat", now - 60, "exp", now + 480, "iss", minting->app_id),
        &authorization);
    write_narrowing(minting, &body);
    return call_write("POST", minting->token_url, "application/json", &authorization, &body, packed_request);
}

/* RFC 7523. The file's own token_uri is ignored: the policy says where a key may go. */
static bool write_google_request(const struct minting *minting, struct slice file, json_int_t now,
                                 struct buffer *packed_request)
{
    slice_skip(&file, SLICE("\xef\xbb\xbf"));
    json_t *account = view_parse(file, 0, NULL);
    struct buffer scopes = { 0 }, assertion = { 0 }, form = { 0 };
    minting_write_scopes(minting, &scopes);
    json_t *claims = json_pack("{sO ss* ss ss sI sI}", "iss", json_object_get(account, "client_email"), "sub",
                               minting->subject, "scope", buffer_string(&scopes), "aud", minting->token_url,
                               "iat", now, "exp", now + 600);
    form.failed = !jwt_write(slice_at(account, "private_key"), slice_at(account, "private_key_id"), claims,
                             &assertion) ||
                  scopes.failed;
    form_add(&form, "grant_type", SLICE("urn:ietf:params:oauth:grant-type:jwt-bearer"));
    form_add(&form, "assertion", buffer_slice(&assertion));
    json_decref(account);
    buffer_free(&scopes);
    buffer_free(&assertion);
    return oauth_write_call(minting, minting->token_url, &form, NULL, packed_request);
}

bool mint_write_request(const struct credential *credential, const struct secret *material,
                        const struct key_parts *parts, millis now, struct buffer *packed_request)
{
    if (credential->type == TYPE_OAUTH2)
        return write_oauth_request(&credential->minting, parts, packed_request);
    struct buffer plain = { 0 };
    secret_append_to(material, &plain);
    bool ok = (credential->type == TYPE_GOOGLE ? write_google_request : write_github_request)(
        &credential->minting, buffer_slice(&plain), now / SECOND, packed_request);
    buffer_free(&plain);
    return ok;
}

/* RFC 7009, by which revoking a refresh token should end its access tokens too. */
bool mint_write_revocation(const struct credential *credential, const struct key_parts *parts,
                           struct buffer *packed_request)
{
    const struct minting *minting = &credential->minting;
    const struct secret *refresh_token = parts->items[PART_REFRESH_TOKEN],
                        *token = refresh_token ? refresh_token : parts->items[PART_SENT];
    struct buffer text = { .sensitive = true };
    if (!minting->revoke_url || !token)
        return false;
    if (credential->type == TYPE_GITHUB_APP) {
        buffer_add_text(&text, "Bearer ");
        secret_append_to(token, &text);
        return call_write("DELETE", minting->revoke_url, NULL, &text, &(struct buffer){ 0 }, packed_request);
    }
    form_add_secret(&text, "token", token);
    form_add(&text, "token_type_hint", refresh_token ? SLICE("refresh_token") : SLICE("access_token"));
    return oauth_write_call(minting, minting->revoke_url, &text, parts->items[PART_CLIENT_SECRET],
                            packed_request);
}

static bool is_of_plain_word(char c)
{
    return (c >= 'a' && c <= 'z') || c == '_';
}

/* It may quote the request, in any spelling, so whatever is long and is no word is left out. */
static void add_complaint(const char *lead, struct slice text, struct buffer *out)
{
    enum { WORD_SHOWN_MAX = 15 };
    for (; text.len > 0 && out->len < COMPLAINT_MAX; lead = " ") {
        struct slice word = slice_next(&text, ' ');
        buffer_add_text(out, lead);
        buffer_add(out,
                   word.len <= WORD_SHOWN_MAX || slice_all(word, is_of_plain_word) ? word : SLICE("***"));
    }
}

bool mint_read_failure(int status, const json_t *answer, struct error *error)
{
    struct buffer complaint = { .sensitive = true };
    add_complaint(", ", slice_at(answer, "error"), &complaint);
    add_complaint(": ", slice_at(answer, slice_at(answer, "message").ptr ? "message" : "error_description"),
                  &complaint);
    error_format(error, "the provider answered %d%s", status, buffer_string(&complaint));
    buffer_free(&complaint);
    return false;
}

/* Some providers write the number as a string. */
static millis read_expiry(const json_t *answer, millis asked, millis lifetime)
{
    double seconds = json_number_value(json_object_get(answer, "expires_in"));
    uint64_t written;
    millis time;
    if (slice_to_number(slice_at(answer, "expires_in"), LIFETIME_SECONDS_MAX, &written))
        seconds = (double)written;
    if (seconds > 0)
        return asked + (millis)((seconds < LIFETIME_SECONDS_MAX ? seconds : LIFETIME_SECONDS_MAX) * SECOND);
    return time_parse(slice_at(answer, "expires_at"), &time) ? time : asked + lifetime;
}

static struct secret *read_token(const json_t *answer, const char *name, struct error *error)
{
    struct slice token = slice_at(answer, name);
    return token.len > 0 && key_check(&token, "provider's token", error) ? secret_new(token) : NULL;
}

bool mint_read_answer(enum credential_type type, millis lifetime, int status, const json_t *answer,
                      millis asked, struct key_parts *minted, struct error *error)
{
    const char *name = type == TYPE_GITHUB_APP ? "token" : "access_token";
    *minted = (struct key_parts){ .expires = read_expiry(answer, asked, lifetime) };
    if (status / 100 != 2 || (!slice_at(answer, name).ptr && slice_at(answer, "error").ptr))
        return mint_read_failure(status, answer, error);
    struct secret **refresh = &minted->items[PART_REFRESH_TOKEN], **sent = &minted->items[PART_SENT];
    if (type == TYPE_OAUTH2 && !HAD_MEMORY_FOR(*refresh = read_token(answer, "refresh_token", error)))
        return FAIL(error, "out of memory");
    error_format(error, "the provider's answer is not JSON with a usable '%s'", name);
    if (!HAD_MEMORY_FOR(*sent = read_token(answer, name, error)))
        return FAIL(error, "out of memory");
    return *sent != NULL;
}
