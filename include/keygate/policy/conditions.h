/*
 * The table of a rule's conditions.
 *
 * To add one, write proxy/policy/conditions/NAME.c and add a KIND row here. proxy/policy/condition.h says
 * what the file must define, and query_only.c is a short example.
 */
#pragma once

#include "keygate/base/slice.h"

/*
 * A KIND has a file, named like its key. A BUILT_IN is a member of struct rule, since the index and expiry
 * read it, and match.c judges it; `body` stands for a body that could not be read.
 *
 * Conditions that read the same part of a request are tried in this order. Of the rules that fail a request,
 * the one whose failed condition comes last here is reported as the nearest.
 */
#define CONDITIONS(BUILT_IN, KIND)           \
    BUILT_IN(UNTIL, until)                   \
    BUILT_IN(HOST, host)                     \
    BUILT_IN(METHOD, method)                 \
    BUILT_IN(PATH, path)                     \
    KIND(QUERY, query)                       \
    KIND(QUERY_ONLY, query_only)             \
    KIND(HEADER, header)                     \
    KIND(COUNTRY, country)                   \
    KIND(ASN, asn)                           \
    KIND(MASK, mask)                         \
    BUILT_IN(BODY, body)                     \
    KIND(GIT_REF, git_ref)                   \
    KIND(GIT_OPTION, git_option)             \
    KIND(GRAPHQL, graphql)                   \
    KIND(MCP_TOOL, mcp_tool)                 \
    KIND(MAIL_TO, mail_to)                   \
    KIND(JSON, json)                         \
    KIND(FORM, form)                         \
    KIND(GRAPHQL_FIELD, graphql_field)       \
    KIND(GRAPHQL_ARGUMENT, graphql_argument) \
    KIND(GRAPHQL_TAKES_ID, graphql_takes_id)

/* For the rows that a use of the table leaves out. */
#define SKIP_CONDITION(NAME, key)

/* The first condition of a rule that a request fails. */
enum mismatch {
    MISMATCH_NONE,
#define X(NAME, key) MISMATCH_##NAME,
    CONDITIONS(X, X)
#undef X
};

/* Declares query_condition and the other kinds. */
#define X(NAME, key) extern const struct condition_kind key##_condition;
CONDITIONS(SKIP_CONDITION, X)
#undef X

/* What a condition looks at. A rule's conditions are tried in this order. */
enum reads {
    READS_FACTS = 1, /* nothing of the request, only such facts as the time; so it holds for a tunnel too */
    READS_HEADERS = 2,
    READS_QUERY = 4,
    READS_ADDRESS = 8, /* the one that the host's name leads to */
    READS_BODY = 16,
    READS_MESSAGE = READS_HEADERS | READS_QUERY | READS_BODY, /* all that a tunnel would hide */
};

/* One condition of one rule: all of the rule's lines with that kind's keys. */
struct condition {
    const struct condition_kind *kind;
    void *data; /* only the kind knows its type */
};

/* The key of that condition, as the policy spells it. NULL for MISMATCH_NONE. */
const char *mismatch_key(enum mismatch mismatch);
/* The reverse. MISMATCH_NONE if no condition has that key. */
enum mismatch mismatch_of_key(const char *key);
