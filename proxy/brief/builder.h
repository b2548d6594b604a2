/* A brief while it is being written, and the files that each write a part of it. */
#pragma once

#include "passage.h"

#include "keygate/base/arena.h"
#include "keygate/brief/brief.h"

enum {
    AUDIENCE_MAX = 1024,
    CONTENT_MAX = 4096,
    IMPACT_MAX = 1024,
    NAME_SHOWN_MAX = 320, /* an address, a ref, a file's name */
};

/*
 * One value that the request holds: a scalar of its JSON, a field of its form, a parameter of its query.
 * Nothing is merged, so a repeated key gives two.
 */
struct datum {
    struct slice pointer; /* a form's a[b] is /a/b */
    struct slice alias;   /* another pointer that leads to it, or empty */
    struct slice label;   /* for people: a.b[0], or the name as a form has it */
    struct slice value;   /* decoded */
    bool is_in_query;
    bool is_doubtful; /* only some servers find it under this pointer */
    bool is_shown;
};

struct builder {
    const struct rule *rule; /* may be NULL */
    enum effect effect;
    const struct request *request;
    struct inspection inspection;
    struct arena arena;

    struct slice body; /* decompressed; empty if it cannot be */
    bool has_fields;   /* `data` stands for the body */
    bool has_more_data;
    bool is_too_dense; /* one more pass over its JSON would hold up the worker */
    struct {
        struct datum *items;
        size_t count;
    } data;

    struct passage audience, content, impact;
    json_t *cut, *warnings, *mail;
    bool failed; /* for want of memory */
};

/* builder.c */

/* Starts an inspection that has the whole body. */
void brief_inspect(struct inspection *inspection, const struct request *request, struct slice body,
                   size_t limit);
/* A warning is given once, and there is a cap on their number. */
PRINTF_LIKE(2, 3) void builder_warn(struct builder *builder, const char *format, ...);
void builder_note_cut(struct builder *builder, const char *member);
/* A copy that lasts as long as the builder. Empties the buffer. */
struct slice builder_keep(struct builder *builder, struct buffer *text);
/* The agent's words, made short enough for a warning. */
const char *builder_quote(struct builder *builder, struct slice text);
/* The origin, with its port if that is unusual. */
const char *builder_host(struct builder *builder);

/* data.c */
void builder_read_data(struct builder *builder);
/* Adds the values of a checked document that lies inside the body. */
void builder_read_json(struct builder *builder, struct slice root);

/* select.c */

/* Writes a pointer in a form that is the same for all the spellings that some server takes alike. */
void pointer_fold(struct slice pointer, struct buffer *out);
/* The next datum at or under `pointer`, from `*next`, which starts at 0. NULL at the end. */
struct datum *builder_select(struct builder *builder, struct slice pointer, size_t *next);
/* Adds it to the content with its label. */
void builder_show(struct builder *builder, struct datum *datum);
/* The same for all that have not been shown. */
void builder_show_rest(struct builder *builder);

/* phrase.c. Each adds what the rule's key gives, and is false if that is nothing. */
bool builder_write_audience(struct builder *builder, const struct strings *sources);
bool builder_write_content(struct builder *builder, const struct strings *sources);
bool builder_write_impact(struct builder *builder, const char *sentence);

/* money.c. `amount` is in the currency's smallest unit, and `currency` may be empty. */
MUST_USE bool money_write(struct slice amount, struct slice currency, struct buffer *out);

/*
 * protocols.c and mail.c. Each is false unless the request is of its kind. Otherwise it adds what
 * a person must see whatever the rule says, and writes a sentence on what the request does.
 */
bool builder_describe_push(struct builder *builder, struct buffer *impact);
bool builder_describe_mcp(struct builder *builder, struct buffer *impact);
bool builder_describe_graphql(struct builder *builder, struct buffer *impact);
bool builder_describe_mail(struct builder *builder, struct buffer *impact);
