/*
 * What one request's body means. Each view of it is worked out when a rule first asks, so a body that no rule
 * asks about is never held. Operations, and what the policy has concluded, outlast the bytes.
 */
#pragma once

#include "keygate/http/request.h"
#include "keygate/inspect/json_index.h"
#include "keygate/inspect/model_call.h"

/* Why a question about a body has no answer. A zeroed one means that it has. */
struct obstacle {
    enum {
        OBSTACLE_NONE,
        OBSTACLE_UNSEEN,     /* that part of the body has not come yet, or has gone */
        OBSTACLE_OTHER_TYPE, /* the body says that it is something else */
        OBSTACLE_TOO_LARGE,  /* it could be read with a higher max_inspect */
        OBSTACLE_UNREADABLE,
    } kind;
    const char *cause; /* as in a refusal */
};

#define OBSTACLE(kind, why) ((struct obstacle){ OBSTACLE_##kind, (why) })
#define NO_OBSTACLE OBSTACLE(NONE, NULL)

enum protocol { PROTOCOL_NONE, PROTOCOL_GIT, PROTOCOL_GRAPHQL, PROTOCOL_MCP, PROTOCOL_MAIL, PROTOCOLS };

/* What a request does in one protocol's terms: refs, root fields, tools or recipients. */
struct operations {
    bool is_read; /* if they were unseen, only until more is received */
    struct obstacle obstacle;
    struct buffer names; /* each ends in NUL */
    size_t count;
};

struct inspection {
    const struct request *request;
    size_t limit; /* on the body, and on what it decompresses to */

    struct slice received;
    bool is_whole;
    struct buffer decoded;
    bool is_decoded;
    struct slice json_root;        /* once it has been checked */
    bool is_json_untyped;          /* the body was read as JSON, though it does not say that it is */
    struct json_index json;        /* once a rule has asked for a field */
    struct obstacle json_obstacle; /* why it cannot be indexed, once that has been tried */
    struct buffer clear_pointers;  /* those that have met no ambiguous key in it, each ending in NUL */
    struct json_memo memo;         /* for every cursor over it; its effort counts all work on this request */
    uint64_t effort_max;
    enum { PACE_THOROUGH, PACE_HURRIED, PACE_FELL_SHORT } pace; /* see inspection_hurry() */

    struct operations operations[PROTOCOLS];
    bool is_recalled; /* the operations came from a log, and nothing else is known */
    bool is_supposed; /* an MCP call that could be made, with any arguments */
    struct {
        bool wants_report, wants_sideband;
        struct buffer options; /* each ends in NUL */
    } push;
    struct {
        bool is_batch, lists_tools;
        unsigned calls;
        struct buffer ids; /* of the messages that expect an answer, as written, each ending in NUL */
    } mcp;
    struct {
        struct buffer id_paths; /* where the response has ids within the scope, as json_picker takes them */
        uint64_t scope;         /* its fingerprint */
    } graphql;
    const struct call_kind *call_kind; /* once it has been asked whether the request may cost */
    struct model_call model_call;

    struct buffer conclusions, culprits; /* the policy's own */
};

/* An inspection that has seen none of the body yet. The request must outlive it. */
struct inspection inspection_start(const struct request *request, size_t limit);
/* Gives the inspection all of the body that has come. The bytes are borrowed until the next call. */
void inspection_receive(struct inspection *inspection, struct slice received, bool is_whole);
/* Frees what can be worked out again. */
void inspection_rest(struct inspection *inspection);
/* The memory that outlasts the body. */
size_t inspection_kept_bytes(const struct inspection *inspection);
/* Frees all that the inspection holds. */
void inspection_free(struct inspection *inspection);

/*
 * Counts work, in units of about one byte looked at, and refuses it past a limit for
 * the whole request.
 */
MUST_USE struct obstacle inspection_spend(struct inspection *inspection, uint64_t effort);
enum { EFFORT_EACH_VALUE = 32 };

static inline uint64_t inspection_effort_left(const struct inspection *inspection)
{
    return inspection->effort_max - size_min(inspection->effort_max, inspection->memo.effort);
}

/* The whole body, decompressed. */
MUST_USE struct obstacle inspection_content(struct inspection *inspection, struct slice *content);
/* As much of the body as has come, decompressed. */
MUST_USE struct obstacle inspection_content_so_far(struct inspection *inspection, struct slice *content);
/*
 * The whole body, decompressed, which is empty if there is none. Otherwise it must have a charset that
 * extends ASCII, and `type_fits` must be true, or the obstacle's cause is `otherwise`.
 */
MUST_USE struct obstacle inspection_text(struct inspection *inspection, bool type_fits, const char *otherwise,
                                         struct slice *content);
/* The root value of a JSON body. `*root` is empty if there is no body. */
MUST_USE struct obstacle inspection_json(struct inspection *inspection, struct slice *root);
/* The same, and makes the index that json_field_visit() needs. */
MUST_USE struct obstacle inspection_index_json(struct inspection *inspection, struct slice *root);
/* As inspection_index_json(), and also takes a body with no Content-Type, or application/octet-stream. */
MUST_USE struct obstacle inspection_index_untyped_json(struct inspection *inspection, struct slice *root);

/*
 * From now until inspection_stop_hurrying(), only questions about JSON fields are answered, and only for
 * about a millisecond of work in all. Any other answer is OBSTACLE_UNSEEN.
 */
void inspection_hurry(struct inspection *inspection);
/* False if some question went unanswered for that reason. */
MUST_USE bool inspection_stop_hurrying(struct inspection *inspection);
/* Refuses a field that the query string sets too, since servers differ on which one counts. */
MUST_USE struct obstacle inspection_check_query(const struct inspection *inspection, struct slice field);

#define AMBIGUOUS_KEY \
    OBSTACLE(UNREADABLE, "a key that a rule reads is repeated, or is written in another case")
#define ALSO_IN_QUERY OBSTACLE(UNREADABLE, "the query string sets a field that a rule reads in the body")
#define NO_MEMORY_TO_INSPECT OBSTACLE(UNREADABLE, "there is no memory to read the body")
