/* The cryptography of SigV4: a key for one day, region and service, and signatures made with it. */
#include "internal.h"

#include "keygate/base/encoding.h"

#include <openssl/hmac.h>
#include <stdio.h>
#include <time.h>

bool sigv4_is_hex(struct slice text)
{
    return text.len == SIGV4_HEX_LEN && slice_all(text, ascii_is_hex);
}

static struct sigv4_hex hex_of(const struct digest *digest)
{
    struct sigv4_hex hex = { "" };
    hex_encode(digest_slice(digest), hex.text);
    return hex;
}

bool sigv4_hash(struct slice bytes, struct sigv4_hex *hash)
{
    struct digest digest = { 0 };
    bool ok = EVP_Digest(bytes.ptr, bytes.len, (unsigned char *)digest.bytes, NULL, EVP_sha256(), NULL);
    *hash = hex_of(&digest);
    return ok;
}

/* `key` may lie in `result`. */
static bool authenticate(struct slice key, struct slice message, struct digest *result)
{
    struct digest made = { 0 };
    bool ok = HMAC(EVP_sha256(), key.ptr, (int)key.len, (const unsigned char *)message.ptr, message.len,
                   (unsigned char *)made.bytes, NULL) != NULL;
    *result = made;
    explicit_bzero(&made, sizeof made);
    return ok;
}

static bool write_time_and_scope(const struct sigv4_claim *claim, millis now, struct sigv4_key *key)
{
    time_t seconds = now / SECOND;
    struct tm date;
    if (!gmtime_r(&seconds, &date) || !strftime(key->time, sizeof key->time, "%Y%m%dT%H%M%SZ", &date))
        return false;
    snprintf(key->scope, sizeof key->scope, "%.8s/%.*s/%.*s/aws4_request", key->time,
             SLICE_ARG(claim->region), SLICE_ARG(claim->service));
    return true;
}

bool sigv4_key_derive(const struct secret *secret, const struct sigv4_claim *claim, millis now,
                      struct sigv4_key *key)
{
    struct buffer root = { .sensitive = true };
    buffer_add_text(&root, "AWS4");
    secret_append_to(secret, &root);
    bool ok = !root.failed && write_time_and_scope(claim, now, key);

    /* Each part of the scope narrows the key in turn. */
    struct slice wider = buffer_slice(&root), scope = slice_of(ok ? key->scope : "");
    while (ok && scope.len > 0) {
        ok = authenticate(wider, slice_next(&scope, '/'), &key->derived);
        wider = digest_slice(&key->derived);
    }
    buffer_free(&root);
    return ok;
}

bool sigv4_key_sign(const struct sigv4_key *key, const char *algorithm, const char *lines,
                    struct slice message, struct sigv4_hex *signature)
{
    struct sigv4_hex hash;
    struct digest result = { 0 };
    struct buffer text = { 0 };
    bool ok = sigv4_hash(message, &hash);
    buffer_printf(&text, "%s\n%s\n%s\n%s%s", algorithm, key->time, key->scope, lines, hash.text);
    ok = ok && !text.failed && authenticate(digest_slice(&key->derived), buffer_slice(&text), &result);
    *signature = hex_of(&result);
    buffer_free(&text);
    return ok;
}
