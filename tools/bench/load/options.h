/* The command line of keygate-load. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_STREAMS = 100 }; /* The least that RFC 9113, section 6.5.2, advises a server to allow. */

enum mode {
    MODE_REUSE,  /* Requests follow each other on kept-alive connections. */
    MODE_FRESH,  /* Every request gets a new connection and a full handshake. */
    MODE_IDLE,   /* The connections are held open and silent. */
    MODE_EVENTS, /* One response brings server-sent events, which this program feeds to the origin. */
    MODE_CALLS,  /* Model calls follow each other, and each is answered with such events. */
};

struct options {
    uint16_t port;         /* On 127.0.0.1. No other address can be named. */
    const char *login;     /* USER:PASSWORD for CONNECT, or NULL to start with TLS. */
    const char *ca_file;   /* The only root that is trusted. */
    const char *group;     /* The only key exchange that is offered. */
    const char *authority; /* HOST:PORT, for CONNECT, SNI and Host. It is never resolved. */
    size_t hosts; /* The connections are spread over h0.HOST, h1.HOST and so on; 0 for HOST itself. */
    const char *path;
    const char *key;
    const char *key_field; /* What stands before the key in its line of an HTTP/1.1 head. */
    const char *coding;    /* The Accept-Encoding, or NULL. */
    const char
        *body_file; /* Holds the request's body, which is JSON. With NULL the body is one letter, repeated. */
    const char *event;     /* The server-sent event to feed, with its blank line. */
    size_t events;         /* How many answer a model call. */
    uint16_t feed_port;    /* Where the origin is told to fetch events, or 0. No option sets it. */
    size_t request_bytes;  /* The body to POST; 0 means GET. */
    size_t response_bytes; /* The body that every response must have. */
    size_t connections;
    size_t streams; /* Requests at once on each HTTP/2 connection; 0 means HTTP/1.1. */
    size_t milliseconds;
    enum mode mode;
};

/* Exits with status 2 on wrong usage. The strings point into argv. */
struct options options_parse(int argc, char **argv);
