/* What the fuzz targets share. Memory from these helpers lasts until the input is done. */
#pragma once

#include "../unit/dice.h"

#include "keygate/base/encoding.h"
#include "keygate/http/request.h"
#include "keygate/inspect/operations.h"
#include "keygate/policy/policy.h"

/* Each is a function fuzz_NAME() in NAME.c, and a folder of seeds. */
#define TARGETS(X) \
    X(request)     \
    X(response)    \
    X(chunks)      \
    X(address)     \
    X(oidc)        \
    X(opening)     \
    X(websocket)   \
    X(policy)      \
    X(git)         \
    X(graphql) X(json) X(mask) X(mime) X(scrubber) X(shapes) X(keys) X(exchange) X(admin) X(log) X(usage)

#define X(name) void fuzz_##name(struct slice input);
TARGETS(X)
#undef X

#define KEY "sk-Zq7/Wm+4xT9_madeUp"

enum { INSPECTION_LIMIT = 64 * 1024 };

#define HOLDS(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define SUCCEEDS(call, error) ((call) ? (void)0 : fail(__FILE__, __LINE__, (error).text))
#define SAME(one, other) check_same(one, other, __FILE__, __LINE__)

_Noreturn void fail(const char *file, int line, const char *what);
/* On standard error. */
void show(const char *label, struct slice bytes);
void check_same(struct slice one, struct slice other, const char *file, int line);

/* An empty buffer. */
struct buffer *scratch(void);
/* Takes over memory from malloc(), which may not be NULL. */
void *kept(void *memory);
/* A copy with nothing on either side, so that the sanitizer sees a read past its end. */
struct slice exact(struct slice bytes);
void release_kept(void);

static inline bool contains(struct slice text, struct slice part)
{
    return slice_find(text, part) < text.len;
}

static inline bool lies_within(struct slice part, struct slice whole)
{
    return part.len == 0 || (part.ptr >= whole.ptr && part.ptr + part.len <= whole.ptr + whole.len);
}

/* 0 once the input has run out. */
unsigned take_byte(struct slice *input);
/* Everything up to the separator, or up to the end. */
struct slice take_part(struct slice *input, struct slice separator);

/* Cuts bytes into pieces as one byte of the input says. A zeroed one leaves them whole. */
struct cutter {
    struct dice dice;
    size_t most;
};

struct cutter take_cutter(struct slice *input);
struct slice cut(struct cutter *cutter, struct slice *rest);

/* Writes $K as KEY, and $U and $B as its escaped and base64 forms. $P is `placeholder`, and $A a login with
 * it. */
struct slice expand(struct slice text, const char *placeholder);

/* A request to https://a.test. It is written as "METHOD TARGET", fields, an empty line and a body, with LF
 * alone. */
struct specimen {
    const struct request *request;
    struct slice body;
};

/* False if keygate would refuse it. */
MUST_USE bool specimen_read(struct slice text, struct specimen *specimen);
/* A POST. */
struct specimen specimen_of(const char *type, struct slice body);
/* With all of the body. It needs inspection_free(). */
struct inspection specimen_inspect(struct specimen specimen);
/* False if there is an obstacle. */
MUST_USE bool specimen_operations(struct specimen specimen, enum protocol protocol, struct slice *names);

/* For a text that is known to be valid. */
struct policy *policy_of(const char *text);
