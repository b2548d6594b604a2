/*
 * Where each value of a JSON text lies. The text is read once, to check it and to index it. After that, any
 * number of rules can move about in it without reading a string again.
 */
#pragma once

#include "keygate/inspect/json.h"

/* One value. The nodes of an array's elements or an object's members follow its own, in the order of the
 * text. */
struct json_node {
    uint32_t start, end; /* offsets in the text */
    uint32_t size;       /* in nodes: this one and all that it contains */
    char opener;         /* its first byte */
    /* Enough of its key, if it has one, to tell most keys apart without looking at the text. */
    char key_initial;   /* in lower case; 0 if the key starts with an escape, or outside ASCII */
    uint16_t key_bytes; /* as written, up to UINT16_MAX */
};

enum { JSON_KEY_BITS = 12 };

/* A zeroed one is empty. */
struct json_index {
    const char *text;
    struct json_node *nodes; /* the first is the root */
    size_t count, room;
    uint64_t *keys_seen; /* a set of 1 << JSON_KEY_BITS bits, for json_index_lacks_key(); or NULL if it cannot
                            tell */
};

enum json_indexing {
    JSON_INDEXED,
    JSON_MALFORMED, /* by the standard of json_check() */
    JSON_TOO_MANY,  /* it has over `most` values, and may be malformed after them */
    JSON_NO_MEMORY,
};

/* The index borrows the text, and stays empty unless the result is JSON_INDEXED. */
MUST_USE enum json_indexing json_index_build(struct json_index *index, struct slice document, size_t most);
void json_index_free(struct json_index *index);

/* The node of a value that is a part of the indexed text. */
const struct json_node *json_index_find(const struct json_index *index, struct slice value);

static inline struct slice json_node_text(const struct json_index *index, const struct json_node *node)
{
    return (struct slice){ index->text + node->start, node->end - node->start };
}

/* Runs over the elements or members of `holder`. A scalar has none. */
#define JSON_NODE_EACH(each, holder)                                                        \
    for (const struct json_node *(each) = (holder) + 1; (each) < (holder) + (holder)->size; \
         (each) += (each)->size)

/* A member's key, still escaped. `previous` is the member before it, or NULL for the first. */
struct slice json_node_key(const struct json_index *index, const struct json_node *object,
                           const struct json_node *previous, const struct json_node *member);

/* A name, made ready to be looked for in many objects. */
struct json_name {
    struct slice text;
    bool is_plain;      /* it is printable ASCII that needs no escape */
    char initial;       /* of any key that resembles it and has a `key_initial`; 0 if that is not known */
    size_t least_bytes; /* of any key that resembles it */
};

struct json_name json_name_of(struct slice text);

/* True only if no key anywhere in the text resembles the name. It may be false even then. */
bool json_index_lacks_key(const struct json_index *index, const struct json_name *name);

/*
 * Finds the member `name` of an object, or sets `*member` to NULL. False if servers could disagree, as for
 * json_member(). The work that it takes is added to `*effort`.
 */
MUST_USE bool json_node_member(const struct json_index *index, const struct json_node *object,
                               const struct json_name *name, const struct json_node **member,
                               uint64_t *effort);
