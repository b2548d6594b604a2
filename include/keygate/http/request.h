/*
 * The one reading of a request. Each protocol hands its raw parts to request_new(); the policy judges the
 * result, and what goes to the origin is written from it.
 */
#pragma once

#include "keygate/http/host.h"
#include "keygate/http/message.h"
#include "keygate/http/refusal.h"

struct request_id {
    char text[17];
};

/* What a protocol's parser found, borrowed from its input. */
struct request_parts {
    struct slice method;
    struct slice target;  /* /path?query, or a whole URL */
    struct fields fields; /* all of them, Host too */
    int64_t length;
    bool host_optional;     /* HTTP/1.0 */
    struct refusal refusal; /* the parser's own, if any */
};

struct request {
    /* Set if the request cannot be forwarded under any policy. The rest then holds what could be read. */
    struct refusal refusal;

    struct slice method;          /* upper case */
    struct slice method_override; /* what some origins would run instead, or empty */
    struct origin origin;         /* port 0 if unknown */
    struct slice authority;       /* as the client wrote it */
    struct slice target;          /* path and query, as the client wrote them */
    struct slice path, query;
    struct fields fields; /* end-to-end only, without Host and Expect */
    int64_t length;       /* 0 without a body */
    bool declares_length;
    bool expects_continue;
    bool accepts_trailers;
    bool wants_websocket;
    bool is_tunnel; /* a CONNECT that is not intercepted: it has a method, a host and a port, and no more */

    /* Only in the copy that goes to the origin. */
    struct slice keyed_text; /* the values that hold keys lie inside this */
    bool body_is_keyed;
};

/*
 * Copies the parts into one allocation, which free() releases. `tunnel` is where the client's CONNECT led, or
 * NULL for a request sent straight to the proxy. Returns NULL only when out of memory.
 */
MUST_USE struct request *request_new(const struct request_parts *parts, const struct origin *tunnel);

/* The request for a tunnel to a host and port. It points to no memory of its own. */
struct request request_for_tunnel(const struct origin *target);

/*
 * Records a method that the origin may run in place of the request's own. The request must come from
 * request_new().
 */
MUST_USE struct refusal request_note_override(struct request *request, struct slice method);
/* Appends the request's URL, with the origin in its canonical form and the query as written. */
void request_write_url(const struct request *request, struct buffer *out);

/* Whether the client can go on sending once it has read an answer. */
static inline bool request_is_duplex(const struct request *request)
{
    return request->wants_websocket || request->is_tunnel;
}

/* Whether a field of this name could steer a request, and so may not arrive late, as a trailer. */
bool request_field_steers(struct slice name);
/* GET, HEAD or OPTIONS. */
bool method_is_safe(struct slice method);
/* TRACE, and Microsoft's TRACK: the response repeats the request. */
bool method_echoes(struct slice method);
