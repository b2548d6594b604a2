#include "script.h"

#include <err.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LOGIN_BYTES = 384 };

static struct message write_connect(const char *authority, const char *login)
{
    unsigned char encoded[MAX_LOGIN_BYTES / 3 * 4 + 1];
    if (strlen(login) > MAX_LOGIN_BYTES)
        errx(EXIT_FAILURE, "the login is longer than %d bytes", MAX_LOGIN_BYTES);
    EVP_EncodeBlock(encoded, (const unsigned char *)login, (int)strlen(login));

    char *head = NULL;
    int length = asprintf(&head,
                          "CONNECT %s HTTP/1.1\r\n"
                          "Host: %s\r\n"
                          "Proxy-Authorization: Basic %s\r\n\r\n",
                          authority, authority, (const char *)encoded);
    if (length < 0)
        err(EXIT_FAILURE, "cannot write the CONNECT");
    return (struct message){ head, (size_t)length };
}

static void read_body(const char *path, char *body, size_t length)
{
    FILE *file = fopen(path, "re");
    if (!file || fread(body, 1, length, file) != length)
        errx(EXIT_FAILURE, "cannot read %zu bytes from %s", length, path);
    fclose(file);
}

static struct message write_request(const struct options *options)
{
    size_t body_length = options->request_bytes;
    char framing[64] = "";
    if (body_length > 0)
        snprintf(framing, sizeof framing, "Content-Length: %zu\r\n", body_length);

    char coding[64] = "";
    if (options->coding)
        snprintf(coding, sizeof coding, "Accept-Encoding: %s\r\n", options->coding);
    char feed[64] = "";
    if (options->feed_port)
        snprintf(feed, sizeof feed, "Feed-Port: %d\r\n", options->feed_port);
    const char *type = options->body_file ? "Content-Type: application/json\r\n" : "";

    char *head = NULL;
    int head_length = asprintf(&head,
                               "%s %s HTTP/1.1\r\n"
                               "Host: %s\r\n"
                               "%s%s\r\n"
                               "User-Agent: keygate-load\r\n"
                               "Accept: */*\r\n"
                               "%s%s%s%s\r\n",
                               body_length > 0 ? "POST" : "GET", options->path, options->authority,
                               options->key_field, options->key, coding, feed, type, framing);
    if (head_length < 0)
        err(EXIT_FAILURE, "cannot write the request");

    size_t length = (size_t)head_length + body_length;
    char *bytes = realloc(head, length);
    if (!bytes)
        err(EXIT_FAILURE, "cannot hold the request's body");
    if (options->body_file)
        read_body(options->body_file, bytes + head_length, body_length);
    else
        memset(bytes + head_length, 'x', body_length);
    return (struct message){ bytes, length };
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                         NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE };
}

static void write_fields(struct script *script, const struct options *options)
{
    if (asprintf(&script->authorization, "Bearer %s", options->key) < 0)
        err(EXIT_FAILURE, "cannot write the request");
    const nghttp2_nv fields[SCRIPT_FIELDS] = {
        field(":method", "GET"),
        field(":scheme", "https"),
        field(":authority", options->authority),
        field(":path", options->path),
        field("authorization", script->authorization),
        field("user-agent", "keygate-load"),
        field("accept", "*/*"),
    };
    memcpy(script->fields, fields, sizeof fields);
}

/* One version, one cipher and one group, so that no proxy gains from its own preferences. */
static SSL_CTX *configure_tls(const struct options *options)
{
    const char *protocols = options->streams ? "\x02h2" : "\x08http/1.1";
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") ||
        SSL_CTX_set_alpn_protos(tls, (const unsigned char *)protocols, (unsigned)strlen(protocols)) != 0)
        errx(EXIT_FAILURE, "cannot set up TLS");
    if (!SSL_CTX_set1_groups_list(tls, options->group))
        errx(EXIT_FAILURE, "OpenSSL has no key exchange '%s'", options->group);
    if (!SSL_CTX_load_verify_file(tls, options->ca_file))
        errx(EXIT_FAILURE, "cannot load %s", options->ca_file);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(tls, 1);
    return tls;
}

struct script script_prepare(const struct options *options)
{
    struct script script = {
        .address.sin_family = AF_INET,
        .address.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
        .address.sin_port = htons(options->port),
        .tls = configure_tls(options),
        .host = strndup(options->authority, strcspn(options->authority, ":")),
        .request = write_request(options),
        .response_bytes = options->response_bytes,
        .streams = options->streams,
    };
    if (!script.host)
        err(EXIT_FAILURE, "cannot hold the host's name");
    if (options->login)
        script.connect = write_connect(options->authority, options->login);
    if (options->streams)
        write_fields(&script, options);
    return script;
}

void script_release(struct script *script)
{
    free(script->connect.bytes);
    SSL_CTX_free(script->tls);
    free(script->host);
    free(script->request.bytes);
    free(script->authorization);
}
