/* A command's way to the admin port of a server elsewhere. It uses no proxy, and follows no redirect. */
#pragma once

#include "keygate/admin/api.h"
#include "keygate/keys/oidc.h"

/* Where a server says how people log in. */
#define LOGIN_PAGE "/login.json"
/* Headers that may go with an issuer's token: the role that it asks for, and when its login began. */
#define ROLE_FIELD "Keygate-Role"
#define LOGIN_TIME_FIELD "Keygate-Login-Time"
/* How the refusal of such a token starts. */
#define IDENTITY_REFUSED "the token is refused: "

enum { TOKEN_FILE_MAX = 64 * 1024 };

/* For a command that calls again and again. What is zero has its default. */
struct remote_limits {
    const struct tls *tls; /* made from the roots once, and not for each call */
    millis patience;       /* for connecting, for TLS, and for the answer */
    size_t answer_max;
    size_t first_address; /* which of the server's addresses is tried first, modulo their number */
};

struct remote {
    struct remote_limits limits;
    struct origin origin;
    char url[sizeof "https://[]:65535" + HOST_SIZE]; /* for messages */
    const char *roots;                               /* a file of more roots to trust, or NULL */
    const char *role;                                /* to ask for with an issuer's token, or NULL */

    /* Of the two files, one that is set is used in place of `token`. */
    char token[OIDC_TOKEN_MAX + 1];
    const char *token_file; /* which is read again for each call */
    struct file_path login; /* the file of `keygate login` */
};

/* Sets the server's origin. The error does not quote the URL, which may hold a token. */
MUST_USE bool remote_set_url(struct remote *remote, const char *url, struct error *error);
/* Sets the admin token. The error does not quote it. */
MUST_USE bool remote_set_token(struct remote *remote, struct slice token, struct error *error);

/* Appends the lines of a request's head that say who calls, if any do. It refreshes a login that is due. */
MUST_USE bool remote_write_credentials(const struct remote *remote, struct buffer *head, struct error *error);

/* Sends a call to the server. False if no reply came that has the form of the admin API's. */
MUST_USE bool remote_send(const struct remote *remote, const struct admin_call *call,
                          struct admin_reply *reply, struct error *error);
/* Appends the body of a GET that is not for JSON. Any status but 200 is an error. */
MUST_USE bool remote_get(const struct remote *remote, const char *path, struct buffer *body,
                         struct error *error);

/* Whether the server is on this machine. `localhost` is never looked up (RFC 6761, section 6.3). */
bool remote_is_loopback(const struct remote *remote);

enum { REMOTE_ADDRESSES_MAX = 4 };

struct remote_addresses {
    struct endpoint items[REMOTE_ADDRESSES_MAX];
    size_t count;
};

/* Looks the server up, which may take long. It finds at least one address, or fails. */
MUST_USE bool remote_find_addresses(const struct remote *remote, struct remote_addresses *addresses,
                                    struct error *error);
