/* What every connection says and expects, prepared once so that a request costs the load little. */
#pragma once

#include "options.h"

#include <netinet/in.h>
#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>

enum { SCRIPT_FIELDS = 7 };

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
    size_t streams;                   /* 0 means HTTP/1.1. */
    nghttp2_nv fields[SCRIPT_FIELDS]; /* The request, for HTTP/2. */
    char *authorization;
};

/* Exits on failure. */
struct script script_prepare(const struct options *options);
void script_release(struct script *script);
