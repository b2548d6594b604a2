/* type = aws. The signing itself is in keys/sigv4/. */
#include "keygate/base/encoding.h"
#include "keygate/keys/type_definition.h"

static void finish(struct loader *loader, struct credential *credential)
{
    static const char *const presigned[] = { "query:X-Amz-Credential", "query:AWSAccessKeyId",
                                             "query:X-Amz-Security-Token" };
    if (credential->places.count > 0 || credential->adds || credential->git_hosts.count > 0)
        LOADER_ERROR(loader, "'type = aws' signs a request again, so it takes no 'in', 'add' or 'git_host'");
    if (credential->variables.count == 0)
        read_texts(loader, SLICE("AWS_ACCESS_KEY_ID"), &credential->variables);
    for (size_t i = 0; i < COUNT_OF(presigned); i++)
        read_place(loader, slice_of(presigned[i]), &credential->foreign_places);
}

static struct slice first_of(const json_t *object, const char *one, const char *other)
{
    return slice_at(object, slice_at(object, one).ptr ? one : other);
}

/* The members are those of AWS's credential_process and STS, or of Vault's engine. */
static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    (void)credential;
    struct slice session = material_trim(text), id = slice_next(&session, ':'),
                 secret = slice_next(&session, ':');
    if (object) {
        object = json_object_get(object, "Credentials") ? json_object_get(object, "Credentials") : object;
        id = first_of(object, "AccessKeyId", "access_key");
        secret = first_of(object, "SecretAccessKey", "secret_key");
        session = first_of(object, "SessionToken",
                           slice_at(object, "session_token").ptr ? "session_token" : "security_token");
    }
    struct slice expiry = slice_at(object, "Expiration");
    if (id.len == 0 || secret.len == 0 || !slice_all(id, percent_is_unreserved))
        return FAIL(
            error,
            "the secret is not KEY_ID:SECRET, KEY_ID:SECRET:SESSION_TOKEN, or JSON with AccessKeyId and SecretAccessKey");
    return (!expiry.ptr || time_parse(expiry, &parts->expires) ||
            FAIL(error, "the secret's Expiration is not a time")) &&
           key_parts_set(parts, PART_SENT, id, "key id", error) &&
           key_parts_set(parts, PART_SIGNING, secret, "secret key", error) &&
           key_parts_set_if_given(parts, PART_SESSION, session, "session token", error);
}

static const struct key keys[] = {
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(AWS,
                       .description = "An AWS access key. The sandbox signs with a placeholder, and "
                                      "keygate signs the request again with the real key.",
                       .prompt = "KEY_ID:SECRET", .keys = keys, .size = 0, .finish = finish,
                       .read_secret = read_secret, .write_mint_request = NULL, .read_answer = NULL,
                       .write_revocation = NULL);
