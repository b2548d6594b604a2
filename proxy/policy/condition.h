/*
 * What a file in conditions/ defines, and what it may use. Such a file is pure: it reads its keys through the
 * loader, and learns about a request only from the subject.
 */
#pragma once

#include "match.h"
#include "policy_loader.h"

/* The value that made a body fail an allow or match a deny, as culprit_keep() kept it. */
struct cause {
    size_t line;        /* which of the condition's lines it is about */
    struct slice value; /* empty if it is missing, or was too long to keep */
    bool is_for_log;    /* so the value is shown only if the log has it anyway, as an `operation` */
};

/* In each function, `data` is what the kind's keys were read into. */
struct condition_kind {
    enum mismatch id;
    enum reads reads;
    /* The first is the condition's own name. Offsets are into its data. */
    const struct key *keys;
    /* Of its data, which starts zeroed. Only a rule that has one of the keys gets any. */
    size_t size;
    /* Whether {variables} may stand in its first key. Its reader then calls loader_compile_variables(). */
    bool takes_variables;
    /* Checks it against the rest of the rule, once all the rule's lines are read. NULL if any rule may have
     * it. */
    void (*finish)(struct loader *loader, struct rule *rule, void *data);
    /*
     * Judges one reading of a request: MATCHES, or DIFFERS_IN(NAME). Where an origin could understand the
     * request in more than one way, all must match, or with matches_widely() any one.
     *
     * With READS_HEADERS or READS_ADDRESS, it is called only once those are known. With READS_QUERY, it gives
     * UNSEEN_BY(QUERY) if it needs a value that is in `facts->withheld`. With READS_BODY, it judges only the
     * method, the URL and the headers, and leaves the body to `conclude`.
     */
    struct match (*match)(const void *data, const struct rule *rule, const struct subject *subject);
    /*
     * What follows "The nearest rule, NAME, " when a request fails it. If this is NULL or gives NULL, that is
     * "needs KEY = " and the rule's own lines.
     */
    const char *(*need)(const void *data);

    /* For a kind that does not read the body. */

    /* Whether all that meets `narrow` meets `wide`, for `check`'s warnings. NULL if it cannot tell. */
    bool (*covers)(const void *wide, const void *narrow);

    /* For a kind that reads the body. */

    /*
     * Judges `facts->body`, or gives match_obstructed(). `is_wide` is matches_widely(). The result is kept
     * for when the body is gone, so it must not depend on the reading, the address or the time. NULL if
     * another kind, without which `finish` refuses this one, judges for it.
     */
    struct match (*conclude)(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide);
    /* Appends all that `conclude` depends on. Rules that append the same bytes share one conclusion. */
    void (*describe)(const void *data, struct buffer *out);
    /* Appends what follows "The cause is ". NULL if the kind keeps no culprit. */
    void (*write_cause)(const void *data, const struct cause *cause, struct buffer *out);
};

/*
 * A file ends with one of these, in which NAME and key are those of its row. Give every member that
 * it lists, NULL if unused, written `.member = value`, so that leaving one out or giving one twice does not
 * compile.
 */
#pragma GCC diagnostic error "-Woverride-init"
#define DEFINE_CONDITION(NAME, key, reads, keys, size, takes_variables, finish, match, need, covers) \
    const struct condition_kind key##_condition = { .id = MISMATCH_##NAME,                           \
                                                    .conclude = NULL,                                \
                                                    .describe = NULL,                                \
                                                    .write_cause = NULL,                             \
                                                    reads,                                           \
                                                    keys,                                            \
                                                    size,                                            \
                                                    takes_variables,                                 \
                                                    finish,                                          \
                                                    match,                                           \
                                                    need,                                            \
                                                    covers }
#define DEFINE_BODY_CONDITION(NAME, key, keys, size, takes_variables, finish, match, need, conclude, \
                              describe, write_cause)                                                 \
    const struct condition_kind key##_condition = { .id = MISMATCH_##NAME,                           \
                                                    .reads = READS_BODY,                             \
                                                    .covers = NULL,                                  \
                                                    keys,                                            \
                                                    size,                                            \
                                                    takes_variables,                                 \
                                                    finish,                                          \
                                                    match,                                           \
                                                    need,                                            \
                                                    conclude,                                        \
                                                    describe,                                        \
                                                    write_cause }

/* The kind with that index in the table, from 0 on. NULL past the last. */
const struct condition_kind *condition_kind_at(size_t index);
/* NULL for a condition that is built in. */
const struct condition_kind *condition_kind_of(enum mismatch id);
/* The keys of all kinds, as a [rule] reads them. */
extern const struct kind_keys condition_keys;

/* The data of the rule's condition of that kind, which is added if the rule lacks it. NULL without memory. */
void *rule_add_condition(struct loader *loader, struct rule *rule, const struct condition_kind *kind);
/* For a `finish` that finds that the rule's lines ask nothing. */
void rule_remove_condition(struct rule *rule, const struct condition_kind *kind);
/* Calls each condition's `finish`, and gives the rule its fingerprint. */
void rule_finish_conditions(struct loader *loader, struct rule *rule);
/* Appends the condition's id and what its kind's `describe` gives; or nothing, if the rule has no such
 * condition. */
void rule_describe_condition(const struct rule *rule, const struct condition_kind *kind, struct buffer *out);
/* A hash of a description, which is never 0. Frees the text. */
uint64_t loader_fingerprint(struct loader *loader, struct buffer *text);

/* Reports a rule that asks who has an address, if the policy has no database to tell. */
void loader_require_geo(struct loader *loader, const struct rule *rule);

/* Reads a pattern that may have variables into a struct strings. */
value_reader read_pattern;
/* Whether the text fits any of those. `values` are the sandbox's. */
bool patterns_match(struct strings patterns, struct slice text, bool ignore_case, struct slice values);
/* A `describe` for data that is a struct strings. */
void describe_patterns(const void *patterns, struct buffer *out);

/*
 * The `match` of a body condition that asks nothing of the head. It fails the MCP call that is only supposed,
 * to learn whether a tool should be listed, since that has no real body.
 */
struct match match_real_body(const void *data, const struct rule *rule, const struct subject *subject);

/* A value is kept whole or not at all, since a part of a key could not be masked. */
enum { CULPRIT_MAX = 200 };
/* Keeps, for the diagnosis, the value that decided line number `line` of the condition `key`. */
struct culprit culprit_keep(struct inspection *body, enum mismatch key, size_t line, struct slice value);
