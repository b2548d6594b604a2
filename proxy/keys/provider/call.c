#include "call.h"

#include "keygate/base/encoding.h"
#include "keygate/http/packed_request.h"

void form_add(struct buffer *form, const char *name, struct slice value)
{
    form->sensitive = true;
    if (value.len == 0)
        return;
    buffer_printf(form, "%s%s=", form->len > 0 ? "&" : "", name);
    percent_encode(value, "", form);
}

void form_add_secret(struct buffer *form, const char *name, const struct secret *secret)
{
    struct buffer plain = { 0 };
    if (secret)
        secret_append_to(secret, &plain);
    form_add(form, name, buffer_slice(&plain));
    form->failed |= plain.failed;
    buffer_free(&plain);
}

void minting_write_scopes(const struct minting *minting, struct buffer *out)
{
    for (size_t i = 0; i < minting->scopes.count; i++)
        buffer_printf(out, "%s%s", i > 0 ? " " : "", minting->scopes.items[i]);
}

void form_add_scopes(struct buffer *form, const struct minting *minting)
{
    struct buffer scopes = { 0 };
    minting_write_scopes(minting, &scopes);
    form_add(form, "scope", buffer_slice(&scopes));
    form->failed |= scopes.failed;
    buffer_free(&scopes);
}

void form_add_parameters(struct buffer *form, const struct minting *minting)
{
    for (size_t i = 0; i < minting->token_parameters.count; i++) {
        struct slice value = slice_of(minting->token_parameters.items[i]), name = slice_next(&value, '=');
        buffer_printf(form, "%s%.*s=", form->len > 0 ? "&" : "", SLICE_ARG(name));
        percent_encode(value, "", form);
    }
}

bool call_write(const char *method, const char *url, const char *type, struct buffer *authorization,
                struct buffer *body, struct buffer *packed_request)
{
    struct field fields[3] = { { SLICE("Accept"), SLICE("application/json") } };
    size_t count = 1;
    if (type)
        fields[count++] = (struct field){ SLICE("Content-Type"), slice_of(type) };
    if (authorization->len > 0)
        fields[count++] = (struct field){ SLICE("Authorization"), buffer_slice(authorization) };
    bool ok = !authorization->failed && !body->failed &&
              packed_request_write_own(method, slice_of(url), (struct fields){ fields, count },
                                       buffer_slice(body), packed_request);
    buffer_free(authorization);
    buffer_free(body);
    return ok;
}

static void write_basic(const char *client_id, const struct secret *client_secret, struct buffer *out)
{
    struct buffer plain = { 0 }, login = { .sensitive = true };
    secret_append_to(client_secret, &plain);
    percent_encode(slice_of(client_id), "", &login);
    buffer_add_byte(&login, ':');
    percent_encode(buffer_slice(&plain), "", &login);
    buffer_add_text(out, "Basic ");
    base64_encode(buffer_slice(&login), out);
    out->failed |= plain.failed || login.failed;
    buffer_free(&plain);
    buffer_free(&login);
}

bool oauth_write_call(const struct minting *minting, const char *url, struct buffer *form,
                      const struct secret *client_secret, struct buffer *packed_request)
{
    struct buffer authorization = { .sensitive = true };
    if (client_secret && !minting->sends_secret_in_body) {
        write_basic(minting->client_id, client_secret, &authorization);
    } else {
        form_add(form, "client_id", slice_of(minting->client_id));
        form_add_secret(form, "client_secret", client_secret);
    }
    return call_write("POST", url, "application/x-www-form-urlencoded", &authorization, form, packed_request);
}

bool oauth_write_revocation(const struct credential *credential, const struct key_parts *parts,
                            struct buffer *packed_request)
{
    const struct minting *minting = &credential->minting;
    const struct secret *refresh_token = parts->items[PART_REFRESH_TOKEN];
    struct buffer form = { .sensitive = true };
    form_add_secret(&form, "token", refresh_token ? refresh_token : parts->items[PART_SENT]);
    form_add(&form, "token_type_hint", refresh_token ? SLICE("refresh_token") : SLICE("access_token"));
    return oauth_write_call(minting, minting->revoke_url, &form, parts->items[PART_CLIENT_SECRET],
                            packed_request);
}
