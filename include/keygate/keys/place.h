/* The places in a request where a key can stand. */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/error.h"
#include "keygate/http/request.h"

struct place {
    enum place_kind {
        PLACE_HEADER,
        PLACE_COOKIE,
        PLACE_QUERY,
        PLACE_PATH,
        PLACE_FORM,
        PLACE_JSON,
        PLACE_MESSAGE
    } kind;
    struct slice name;    /* a name, a JSON pointer, or a path pattern with a `*` where the key stands */
    size_t key_at;        /* PATH: the offset of that `*` */
    struct slice only_at; /* FORM and JSON: a pattern of the paths where it holds; empty for all */
    bool renews;          /* the answer may hold new tokens, so this holds only where that is captured */
};

struct places {
    struct place *items;
    size_t count;
};

/* header:NAME, cookie:NAME, query:NAME, path:PATTERN with one {}, form:NAME, json:POINTER or message:POINTER.
 */
MUST_USE bool place_parse(struct slice text, struct arena *arena, struct place *place, struct error *error);

/* How a value is escaped where it stands. */
enum escaping { ESCAPING_NONE, ESCAPING_FORM, ESCAPING_PATH, ESCAPING_JSON };

void escaping_decode(enum escaping escaping, struct slice text, struct buffer *out);
void escaping_encode(enum escaping escaping, struct slice text, struct buffer *out);

enum { SIGHTINGS_MAX = 4 };

/* What stands in one place of one request. */
struct sightings {
    size_t count; /* may exceed SIGHTINGS_MAX; only the first are kept */
    struct sighting {
        struct slice value; /* inside the request or the body, still escaped */
        bool exact;         /* false if only some servers would see it in this place */
    } items[SIGHTINGS_MAX];
    enum escaping escaping;
    const char *opening; /* FORM and JSON: where in the body a new member could go, or NULL */
};

/* Whether the place could be in a body that starts with `start`. With too little to tell, it could. */
bool place_needs_body(const struct place *place, const struct request *request, struct slice start);

/*
 * `body` is the whole body if place_needs_body() says so, and for a WebSocket one of the client's messages or
 * nothing. False if it cannot be read unambiguously.
 */
MUST_USE bool place_find(const struct place *place, const struct request *request, struct slice body,
                         struct sightings *sightings);
