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

struct draft {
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

/* brief_draft.c */

/* Starts an inspection that has the whole body. */
void brief_inspect(struct inspection *inspection, const struct request *request, struct slice body,
                   size_t limit);
/* A warning is given once, and there is a cap on their number. */
PRINTF_LIKE(2, 3) void draft_warn(struct draft *draft, const char *format, ...);
void draft_note_cut(struct draft *draft, const char *member);
/* A copy that lasts as long as the draft. Empties the buffer. */
struct slice draft_keep(struct draft *draft, struct buffer *text);
/* The agent's words, made short enough for a warning. */
const char *draft_quote(struct draft *draft, struct slice text);
/* The origin, with its port if that is unusual. */
const char *draft_host(struct draft *draft);

/* brief_data.c */
void draft_read_data(struct draft *draft);
/* Adds the values of a checked document that lies inside the body. */
void draft_read_json(struct draft *draft, struct slice root);

/* brief_select.c */

/* Writes a pointer in a form that is the same for all the spellings that some server takes alike. */
void pointer_fold(struct slice pointer, struct buffer *out);
/* The next datum at or under `pointer`, from `*next`, which starts at 0. NULL at the end. */
struct datum *draft_select(struct draft *draft, struct slice pointer, size_t *next);
/* Adds it to the content with its label. */
void draft_show(struct draft *draft, struct datum *datum);
/* The same for all that have not been shown. */
void draft_show_rest(struct draft *draft);

/* brief_phrase.c. Each adds what the rule's key gives, and is false if that is nothing. */
bool draft_write_audience(struct draft *draft, const struct strings *sources);
bool draft_write_content(struct draft *draft, const struct strings *sources);
bool draft_write_impact(struct draft *draft, const char *sentence);

/* brief_money.c. `amount` is in the currency's smallest unit, and `currency` may be empty. */
MUST_USE bool money_write(struct slice amount, struct slice currency, struct buffer *out);

/*
 * brief_protocols.c and brief_mail.c. Each is false unless the request is of its kind. Otherwise it adds what
 * a person must see whatever the rule says, and writes a sentence on what the request does.
 */
bool draft_describe_push(struct draft *draft, struct buffer *impact);
bool draft_describe_mcp(struct draft *draft, struct buffer *impact);
bool draft_describe_graphql(struct draft *draft, struct buffer *impact);
bool draft_describe_mail(struct draft *draft, struct buffer *impact);
