/* GraphQL's tokens (the specification's section 2.1). Whatever two lexers are known to read differently is
 * bad. */
#pragma once

#include "keygate/base/slice.h"

struct token {
    enum { TOKEN_BAD, TOKEN_END, TOKEN_NAME, TOKEN_PUNCTUATOR, TOKEN_STRING, TOKEN_NUMBER } kind;
    struct slice text;
};

struct token graphql_take_token(struct slice *rest);
