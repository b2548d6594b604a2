/*
 * The table of credential types.
 *
 * To add one, write proxy/keys/types/NAME.c and add a row here. type_definition.h says what the file must
 * define, and google.c is a short example.
 */
#pragma once

/* The second column is the value of `type` in a policy. The first row is the default. */
#define CREDENTIAL_TYPES(X)     \
    X(STATIC, "static")         \
    X(OAUTH2, "oauth2")         \
    X(GITHUB_APP, "github-app") \
    X(GOOGLE, "google")         \
    X(AWS, "aws")               \
    X(CLIENT_CERTIFICATE, "client-certificate")

enum credential_type {
#define X(NAME, word) TYPE_##NAME,
    CREDENTIAL_TYPES(X)
#undef X
};

/* By type. Ends with NULL. */
extern const char *const credential_type_names[];
