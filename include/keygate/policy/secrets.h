/* What a policy says of a secret in a request, which keygate knows only by its shape. */
#pragma once

#include "keygate/base/name.h"
#include "keygate/policy/decide.h"

/* Name, the word for the log, and the cause of a refusal. */
#define SECRET_PLACES(X)                                   \
    X(URL, "url", "its URL holds a secret")                \
    X(HEADER, "header", "a header holds a secret")         \
    X(TRAILER, "trailer", "a trailer holds a secret")      \
    X(BODY, "body", "its body holds a secret")             \
    X(PUSH, "push", "a commit in the push holds a secret") \
    X(MESSAGE, "message", "a message holds a secret")

enum secret_place {
#define X(name, word, cause) SECRET_IN_##name,
    SECRET_PLACES(X)
#undef X
};

/* All that may be told of a secret that was found. */
struct found_secret {
    char kind[NAME_SIZE]; /* empty if there is none */
    enum secret_place place;
};

struct found_secret found_secret_of(const struct shape *shape, enum secret_place place);
const char *secret_place_name(enum secret_place place);
MUST_USE struct refusal secret_refusal(enum secret_place place);
/* Appends a sentence that names its kind and place. */
void found_secret_write(const struct found_secret *found, struct buffer *out);

/* What happens to a request under this verdict if it holds one. It is never SECRETS_UNSTATED. */
enum secret_action secret_action_for(const struct profile *profile, const struct verdict *verdict);

/* Is told of each find, perhaps more than once. */
struct secret_listener {
    void (*found)(void *context, const struct shape_find *find, enum secret_place place);
    void *context;
};

/* Searches the URL and the headers, and passes over a login to the secret's own provider. False without
 * memory. */
MUST_USE bool secrets_find_in_head(const struct policy *policy, const struct request *request,
                                   const struct verdict *verdict, struct secret_listener listener);
/* Searches fields in which nothing is a login. False without memory. */
MUST_USE bool secrets_find_in_trailers(const struct policy *policy, struct fields trailers,
                                       struct secret_listener listener);

/*
 * Changes a verdict as the gateway would after searching the request, whose whole body this is, and gives the
 * secret that changed it, if any.
 */
struct found_secret secrets_judge(const struct policy *policy, const struct profile *profile,
                                  const struct request *request, struct slice body, struct verdict *verdict);
