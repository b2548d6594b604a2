/* type = static */
#include "keygate/keys/type_definition.h"

static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    (void)credential;
    (void)object;
    return key_check_static(&text, error) && key_parts_set(parts, PART_SENT, text, "key", error);
}

static const struct key keys[] = {
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(STATIC, .description = "A key that is sent as it was stored.", .prompt = "Key",
                       .keys = keys, .size = 0, .finish = NULL, .read_secret = read_secret,
                       .write_mint_request = NULL, .read_answer = NULL, .write_revocation = NULL);
