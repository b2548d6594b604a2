#include "keygate/keys/identity.h"

#include <openssl/crypto.h>

#define TOKEN_TAG "kgtk"
#define PLACEHOLDER_TAG "kgph"
#define ADMIN_TAG "kgad"
#define ALPHABET "abcdefghijklmnopqrstuvwxyz234567"

enum { TAG_LEN = 4, MAC_AT = SANDBOX_CODE_LEN + TAG_LEN };

/* Five bits of each byte, in letters and digits that every client accepts in a key. */
static void spell(const struct digest *digest, char *out, size_t len)
{
    for (size_t i = 0; i < len; i++)
        out[i] = ALPHABET[digest->bytes[i] & 31];
    out[len] = '\0';
}

struct identity identity_from_seed(const struct digest *seed)
{
    struct identity identity = { .seed = *seed };
    struct digest code = hmac(seed, "mark", SLICE(""));
    spell(&code, identity.code, SANDBOX_CODE_LEN);
    return identity;
}

static struct minted mint(const struct identity *identity, const char *tag, struct slice subject)
{
    struct minted minted;
    struct digest mac = hmac(&identity->seed, tag, subject);
    memcpy(minted.text, identity->code, SANDBOX_CODE_LEN);
    memcpy(minted.text + SANDBOX_CODE_LEN, tag, TAG_LEN);
    spell(&mac, minted.text + MAC_AT, MINTED_LEN - MAC_AT);
    return minted;
}

struct minted identity_token(const struct identity *identity)
{
    return mint(identity, TOKEN_TAG, SLICE(""));
}

struct minted identity_placeholder(const struct identity *identity, const char *credential)
{
    return mint(identity, PLACEHOLDER_TAG, slice_of(credential));
}

struct minted minted_admin_token(const struct digest *seed)
{
    struct identity identity = identity_from_seed(seed);
    struct minted minted = mint(&identity, ADMIN_TAG, SLICE(""));
    explicit_bzero(&identity, sizeof identity);
    return minted;
}

bool minted_equal(const struct minted *minted, struct slice text)
{
    return text.len == MINTED_LEN && CRYPTO_memcmp(minted->text, text.ptr, MINTED_LEN) == 0;
}

enum minted_kind minted_find(struct slice text, struct slice *found)
{
    for (; text.len >= MINTED_LEN; text = slice_from(text, 1)) {
        struct slice tag = { text.ptr + SANDBOX_CODE_LEN, TAG_LEN };
        enum minted_kind kind = slice_equal_nocase(tag, SLICE(TOKEN_TAG))         ? MINTED_TOKEN
                                : slice_equal_nocase(tag, SLICE(PLACEHOLDER_TAG)) ? MINTED_PLACEHOLDER
                                : slice_equal_nocase(tag, SLICE(ADMIN_TAG))       ? MINTED_ADMIN_TOKEN
                                                                                  : MINTED_NONE;
        *found = slice_head(text, MINTED_LEN);
        if (kind != MINTED_NONE && slice_all(*found, ascii_is_alnum))
            return kind;
    }
    return MINTED_NONE;
}

static bool is_in_alphabet(char c)
{
    return ascii_is_one_of(c, ALPHABET);
}

bool minted_is_in(struct slice text)
{
    for (struct slice found; minted_find(text, &found) != MINTED_NONE;) {
        if (slice_all(found, is_in_alphabet))
            return true;
        text = slice_from(text, (size_t)(found.ptr - text.ptr) + 1);
    }
    return false;
}

bool minted_mask_in(char *text, size_t len)
{
    bool masked = false;
    for (struct slice rest = { text, len }, found; minted_find(rest, &found) != MINTED_NONE; masked = true) {
        size_t at = (size_t)(found.ptr - text);
        memset(text + at, '*', MINTED_LEN);
        rest = (struct slice){ text + at, len - at };
    }
    return masked;
}
