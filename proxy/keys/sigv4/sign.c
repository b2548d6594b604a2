/* Makes the head that the origin gets: the sandbox's, with the real keys and a signature made with them. */
#include "internal.h"

/* The time, the session token, the payload's header and Authorization. */
enum { FIELDS_ADDED_MAX = 4 };
_Static_assert((int)FIELDS_ADDED_MAX <= (int)SWAP_USES_MAX, "struct swapped needs room for the added fields");

static bool is_replaced(struct slice name)
{
    return slice_equal_nocase(name, SLICE("authorization")) ||
           slice_equal_nocase(name, SLICE("x-amz-date")) ||
           slice_equal_nocase(name, SLICE("x-amz-security-token"));
}

static void add_field(struct swapped *swapped, struct slice name, struct slice value)
{
    swapped->fields[swapped->request.fields.count++] = (struct field){ name, value };
}

/* Copies into the text the values of the fields from `first` on, so that they outlast the signing. */
static void keep_values(struct swapped *swapped, size_t first)
{
    struct fields fields = swapped->request.fields;
    for (size_t i = first; i < fields.count; i++) {
        buffer_add(&swapped->text, fields.items[i].value);
        swapped->text.failed |= !is_field_value(fields.items[i].value);
    }
    struct slice rest = swapped->request.keyed_text = buffer_slice(&swapped->text);
    for (size_t i = first; i < fields.count; i++)
        swapped->text.failed |= !slice_take(&rest, fields.items[i].value.len, &fields.items[i].value);
}

static bool sign_head(const struct request *request, const struct sigv4_plan *plan, struct slice body,
                      const struct sigv4_key *key, struct buffer *names, struct sigv4_hex *signature)
{
    const struct field *declared = fields_find(request->fields, SLICE(SIGV4_PAYLOAD_FIELD));
    struct sigv4_hex hash = { "" };
    if (!declared && !sigv4_hash(body, &hash))
        return false;

    struct buffer canonical = { .sensitive = true }; /* it holds the session token */
    sigv4_write_canonical(request, plan, declared ? declared->value : slice_of(hash.text), &canonical, names);
    bool ok =
        !canonical.failed && sigv4_key_sign(key, SIGV4_ALGORITHM, "", buffer_slice(&canonical), signature);
    buffer_free(&canonical);
    return ok;
}

static void write_authorization(const struct secret *id, const struct sigv4_key *key, struct slice names,
                                const struct sigv4_hex *signature, struct buffer *out)
{
    buffer_add_text(out, SIGV4_ALGORITHM " Credential=");
    secret_append_to(id, out);
    buffer_printf(out, "/%s, SignedHeaders=%.*s, Signature=%s", key->scope, SLICE_ARG(names),
                  signature->text);
}

static bool add_signed_fields(const struct aws_keys *keys, const struct sigv4_plan *plan, struct slice body,
                              const struct sigv4_key *key, struct swapped *swapped,
                              struct sigv4_hex *signature)
{
    struct buffer token = { .sensitive = true }, authorization = { .sensitive = true }, names = { 0 };
    if (plan->payload == PAYLOAD_UNDECLARED)
        add_field(swapped, SLICE(SIGV4_PAYLOAD_FIELD),
                  swapped->request.length == 0 ? SLICE(SIGV4_EMPTY_HASH) : SLICE(SIGV4_UNSIGNED_PAYLOAD));
    size_t first_borrowed = swapped->request.fields.count;
    add_field(swapped, SLICE("X-Amz-Date"), slice_of(key->time));
    if (keys->session) {
        secret_append_to(keys->session, &token);
        add_field(swapped, SLICE("X-Amz-Security-Token"), buffer_slice(&token));
    }

    bool ok = !token.failed && sign_head(&swapped->request, plan, body, key, &names, signature);
    write_authorization(keys->id, key, buffer_slice(&names), signature, &authorization);
    add_field(swapped, SLICE("Authorization"), buffer_slice(&authorization));
    keep_values(swapped, first_borrowed);
    ok = ok && !authorization.failed && !swapped->text.failed;

    buffer_free(&token);
    buffer_free(&authorization);
    buffer_free(&names);
    return ok;
}

bool sigv4_sign(const struct aws_keys *keys, const struct request *request, const struct sigv4_plan *plan,
                struct slice body, millis now, struct swapped *swapped, struct chunk_signer **signer)
{
    struct sigv4_key key;
    struct sigv4_hex signature = { "" };
    swapped_start(swapped, request);
    fields_remove(&swapped->request.fields, is_replaced);
    bool ok = sigv4_key_derive(keys->secret, &plan->claim, now, &key) &&
              add_signed_fields(keys, plan, body, &key, swapped, &signature);
    if (ok && (plan->payload == PAYLOAD_CHUNKS || plan->payload == PAYLOAD_CHUNKS_AND_TRAILER)) {
        *signer = chunk_signer_new(&key, &signature, plan->payload == PAYLOAD_CHUNKS_AND_TRAILER);
        ok = *signer != NULL;
    }
    explicit_bzero(&key, sizeof key);
    return ok;
}

bool sigv4_sign_again(const struct aws_keys *keys, const struct request *request, struct slice body,
                      millis now, struct swapped *swapped, struct chunk_signer **signer)
{
    struct sigv4_plan plan;
    swapped_start(swapped, request);
    return !sigv4_plan(request, &plan).code && sigv4_sign(keys, request, &plan, body, now, swapped, signer);
}

struct secret *sigv4_signature_of(const struct request *signed_request)
{
    const struct field *field = fields_find(signed_request->fields, SLICE("authorization"));
    return field ? secret_new(slice_from(field->value, field->value.len - (sizeof(struct sigv4_hex) - 1)))
                 : NULL;
}
