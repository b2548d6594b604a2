/* JSON Web Tokens signed with RS256 (RFC 7515, RFC 7519). */
#pragma once

#include "keygate/base/view.h"

bool jwt_can_sign_with(struct slice pem);
/* Takes over `claims`. `key_id` may be empty. */
MUST_USE bool jwt_write(struct slice pem, struct slice key_id, json_t *claims, struct buffer *out);
