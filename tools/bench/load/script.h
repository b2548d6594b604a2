/* What every connection says and expects, prepared once so that a request costs the load little. */
#pragma once

#include "options.h"

#include <netinet/in.h>
#include <openssl/ssl.h>

struct message {
    char *bytes;
    size_t length;
};

struct script {
    struct sockaddr_in address;
    struct message connect; /* Empty if there is no tunnel to ask for. */
    SSL_CTX *tls;
    char *host;
    struct message request; /* Head and body. */
    size_t response_bytes;
};

/* Exits on failure. */
struct script script_prepare(const struct options *options);
void script_release(struct script *script);
