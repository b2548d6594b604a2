/* A mail as its reader would see it, and as a person edits it. For what a rule may rely on, see mail.h. */
#pragma once

#include "mime.h"

#include "keygate/base/arena.h"
#include "keygate/base/error.h"
#include "keygate/http/message.h"
#include "keygate/inspect/mail.h"

/* Beyond this, an entity's headers are not read. */
enum { LETTER_HEAD_MAX = 256 * 1024 };

/* Where a request keeps its message. It borrows the request's body. */
struct envelope {
    struct slice body;
    struct slice written; /* the part of `body` that is the message, or its base64 without the quotes */
    struct slice message;
    struct slice resource;  /* an upload's JSON part, or empty */
    const char *pointer;    /* of the base64 in the JSON; NULL if the message is not encoded */
    struct slice boundary;  /* of an upload */
    bool is_doubtful;       /* there may be another message, or another way to decode this one */
    bool has_other_members; /* so the mail may be a decoy in a call to some other API */
    size_t members_seen;
    struct buffer decoded;
};

/* `body` is decompressed. False unless it holds a mail. Free the envelope either way. */
MUST_USE bool envelope_open(struct fields fields, struct slice body, struct envelope *envelope);
/* Writes the body with another message, and every other byte as it was. */
MUST_USE bool envelope_write(const struct envelope *envelope, struct slice message, struct buffer *out,
                             struct error *error);
void envelope_free(struct envelope *envelope);

/* Why what is shown may not be all, or not what the recipient sees. */
enum {
    DOUBT_MALFORMED = 1,
    DOUBT_ADDRESS = 2, /* a header is listed as it was written, since its addresses cannot be told */
    DOUBT_RESENT = 4,
    DOUBT_REPEATED = 8,
    DOUBT_ENCODING = 16,
    DOUBT_OUTSIDE_PARTS = 32,
    DOUBT_TOO_COMPLEX = 64, /* some of it was not read */
    DOUBT_TWO_NAMES = 128,
    DOUBT_ALTERNATIVE = 256, /* what is listed as an attachment may be shown in place of the text */
};

struct attachment {
    struct slice name, type;
    size_t size; /* decoded */
    struct mime_entity entity;
};

/* All its text is UTF-8. It borrows the message. */
struct letter {
    struct slice message;
    struct mime_entity entity;
    struct buffer recipients[RECIPIENT_KINDS]; /* addresses without names, each ending in NUL */
    struct buffer from, subject, in_reply_to;
    struct buffer text;      /* with LF line ends; from the HTML if there is no plain version */
    struct buffer html_text; /* of an HTML alternative to `text` */
    size_t text_unread;      /* bytes, as they were encoded */
    bool has_html;
    struct {
        struct attachment *items;
        size_t count;
    } attachments;
    unsigned doubts;
    struct arena arena;
};

/* Reads at most `text_max` bytes of text parts. False only without memory. Free the letter either way. */
MUST_USE bool letter_read(struct slice message, size_t text_max, struct letter *letter);
void letter_free(struct letter *letter);
/* Its headers as they were written, then each version of its text. */
void letter_write_whole(const struct letter *letter, struct buffer *out);

/* "To: ..\nCc: ..\nBcc: ..\nSubject: ..\n\ntext" */
void letter_write_editable(const struct letter *letter, struct buffer *out);
/* Writes the message that an edit of that text asks for. An edit that is a whole message is taken as it is.
 */
MUST_USE bool letter_write_edited(const struct letter *letter, struct slice edit, struct buffer *out,
                                  struct error *error);
