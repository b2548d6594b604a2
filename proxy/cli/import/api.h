/* An API as its OpenAPI file describes it, and the steps that make a preset of that. */
#pragma once

#include "document.h"
#include "words.h"

#include "keygate/policy/rule.h"

/* Where operations are sent. */
struct server {
    const char *authority; /* canonical; NULL if the server cannot be used */
    const char *base;      /* the start of each path, as it was written, with no final slash */
};

struct operation {
    const char *method, *authority;
    struct slice written; /* the path as in the file; fit only for a comment */
    json_t *node, *shared_parameters;

    /* Has a * for each parameter. If `is_odd`, it also has one for whatever a rule cannot say. */
    const char *pattern;
    const char *with_format; /* the same with an ending such as .json; NULL if `pattern` covers that */
    size_t depth;            /* how many segments it has */
    bool is_odd;
    bool is_unusual; /* its method is text from the file, and fit only for a comment */

    enum effect effect;
    bool handles_keys;
    const char *left_out; /* why it is in no group; NULL if it is in one */
    bool is_guarded;      /* it is denied, since a lower group would match it */
};

struct api {
    json_t *root;
    struct arena arena;
    struct vocabulary vocabulary;
    struct server server;
    bool is_server_given; /* by --url, so that the key goes nowhere else */
    struct {
        struct operation *items;
        size_t count;
    } operations;
    json_t *masked; /* an object, whose keys are the fields to mask */
    size_t steps;
};

/* Bounds the work, which references and aliases can multiply. */
MUST_USE static inline bool api_count_step(struct api *api, struct error *error)
{
    enum { STEPS_MAX = 5000000 };
    return ++api->steps <= STEPS_MAX || FAIL(error, "its references repeat too much; import a part of it");
}

/* Sets the API's own server. `url` is what the user gave, or NULL. */
MUST_USE bool api_choose_server(struct api *api, const char *url, struct error *error);
/* The server of a path or an operation, which is `inherited` unless it names its own. */
struct server api_server_of(struct api *api, const json_t *node, struct server inherited);

/* Lists the operations, with their patterns. */
MUST_USE bool api_read_operations(struct api *api, struct error *error);
/* Gives the operation its effect, and leaves it out if it handles keys. */
MUST_USE bool api_judge(struct api *api, struct operation *operation, struct error *error);

/* Whether what the operation answers with has a field that is plainly a key. */
MUST_USE bool api_answers_with_key(struct api *api, const struct operation *operation, bool *has_key,
                                   struct error *error);
/* Fills `masked` from the responses of the operations that are in a group. */
MUST_USE bool api_find_masked_fields(struct api *api, struct error *error);

/* Raises, guards and leaves out operations, until no group matches a request of a higher effect. */
void api_settle_overlaps(struct api *api);
/* Sets `out` to a path that is this operation's and no narrower one's. False if none was found. */
MUST_USE bool api_sample_path(const struct api *api, const struct operation *operation, struct buffer *out);

/* The hosts of the operations that are in a group, which get the key. */
struct strings api_hosts(struct api *api);
/* Appends the preset. */
void api_write_preset(struct api *api, struct buffer *out);
