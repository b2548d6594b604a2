#include "keygate/keys/mint.h"

#include "keygate/base/shortage.h"
#include "keygate/keys/type_definition.h"

enum { COMPLAINT_MAX = 200, LIFETIME_SECONDS_MAX = 366 * 24 * 3600 };

bool credential_mints(const struct credential *credential)
{
    return type_definition(credential->type)->write_mint_request != NULL;
}

bool mint_write_request(const struct credential *credential, const struct secret *material,
                        const struct key_parts *parts, millis now, struct buffer *packed_request)
{
    return type_definition(credential->type)
        ->write_mint_request(credential, material, parts, now, packed_request);
}

bool mint_write_revocation(const struct credential *credential, const struct key_parts *parts,
                           struct buffer *packed_request)
{
    if (!credential->minting.revoke_url)
        return false;
    if (!parts->items[PART_REFRESH_TOKEN] && !parts->items[PART_SENT])
        return false;
    return type_definition(credential->type)->write_revocation(credential, parts, packed_request);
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

bool mint_read_tokens(const struct mint_answer *answer, const char *name, const char *refresh_name,
                      struct key_parts *minted, struct error *error)
{
    const json_t *body = answer->body;
    minted->expires = read_expiry(body, answer->asked, answer->lifetime);
    if (answer->status / 100 != 2 || (!slice_at(body, name).ptr && slice_at(body, "error").ptr))
        return mint_read_failure(answer->status, body, error);
    struct secret **refresh = &minted->items[PART_REFRESH_TOKEN], **sent = &minted->items[PART_SENT];
    if (refresh_name && !HAD_MEMORY_FOR(*refresh = read_token(body, refresh_name, error)))
        return FAIL(error, "out of memory");
    error_format(error, "the provider's answer is not JSON with a usable '%s'", name);
    if (!HAD_MEMORY_FOR(*sent = read_token(body, name, error)))
        return FAIL(error, "out of memory");
    return *sent != NULL;
}

bool mint_read_answer(enum credential_type type, millis lifetime, int status, const json_t *answer,
                      millis asked, struct key_parts *minted, struct error *error)
{
    *minted = (struct key_parts){ .expires = NEVER };
    return type_definition(type)->read_answer(&(struct mint_answer){ status, answer, asked, lifetime },
                                              minted, error);
}
