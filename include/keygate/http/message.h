/* Header fields and responses, in the one form that every protocol is read into and written from. */
#pragma once

#include "keygate/base/slice.h"

enum { HEAD_MAX = 64 * 1024, TARGET_MAX = 16 * 1024, FIELDS_MAX = 200 };

/* The length of a body that is not declared in advance. */
#define LENGTH_UNKNOWN (-1)

struct field {
    struct slice name, value;
};

struct fields {
    struct field *items;
    size_t count;
};

/* Whether the text is a token, as a method or a field's name must be (RFC 9110, section 5.6.2). */
bool is_token(struct slice text);
/* Whether the text has no control character but tab (RFC 9110, section 5.5). */
bool is_field_value(struct slice text);

/* Ignores case, and takes `_` for `-`, as servers that follow CGI do. */
static inline int field_name_fold(char c)
{
    return c == '_' ? '-' : ascii_lower(c);
}

/* Whether two names are equal under field_name_fold(). */
static inline bool field_name_resembles(struct slice name, struct slice wanted)
{
    if (name.len != wanted.len)
        return false;
    for (size_t i = 0; i < name.len; i++) {
        if (name.ptr[i] != wanted.ptr[i] && field_name_fold(name.ptr[i]) != field_name_fold(wanted.ptr[i]))
            return false;
    }
    return true;
}

/* As field_name_resembles(), but a `wanted` that ends in `*` stands for all names that start so. */
bool field_name_fits(struct slice name, struct slice wanted);
/* Whether a field of this name belongs to one connection, and is never forwarded. */
bool field_is_hop_by_hop(struct slice name);
/* Whether a field gives a body's coding or its digest, and so is wrong once the body has been rewritten. */
bool field_describes_content(struct slice name);
/* The first field of that name, or NULL. */
const struct field *fields_find(struct fields fields, struct slice name);
/* How many fields have that name. */
size_t fields_count(struct fields fields, struct slice name);
/* Whether the comma-separated lists under `name` hold `item`. */
bool fields_list_has(struct fields fields, struct slice name, struct slice item);
/* Removes, in place, the fields that `unwanted` picks. */
void fields_remove(struct fields *fields, bool (*unwanted)(struct slice name));
/*
 * Removes, in place, what belongs to one connection and not to the message (RFC 9110, section 7.6.1), and the
 * framing, which whoever sends the message on writes afresh.
 */
void fields_remove_hop_by_hop(struct fields *fields);

/* Whether the body is in gRPC's frames, as that of gRPC-Web is too. */
bool fields_say_grpc(struct fields fields);

/* Borrows all its text. */
struct response {
    int status;
    struct slice reason;
    struct fields fields; /* end-to-end only */
    int64_t length;       /* as declared, which a response to HEAD does with no body */
    bool has_body;        /* a 101 has: all that follows it */
    bool is_websocket;
    bool length_is_implied; /* HTTP/2 ended it with its head */
};

/* The usual phrase for a status that keygate gives itself. */
const char *status_reason(int status);
