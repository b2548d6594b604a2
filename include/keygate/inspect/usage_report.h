/* Reads what a model's response says that it used, as the response streams by. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/message.h"
#include "keygate/inspect/json_skim.h"
#include "keygate/inspect/usage.h"

/* What has been seen of one call's answer. It starts zeroed. */
struct usage_report {
    uint64_t counts[USAGE_SLOTS_MAX];
    uint64_t seen; /* a bit for each */
    bool is_final; /* the counts are not early ones, and no text has come in a later event */
    uint64_t text_bytes;
    char model[MODEL_SIZE];
};

/* False if it has no count of input. */
MUST_USE bool usage_report_tokens(const struct usage_report *report, const struct usage_formats *formats,
                                  struct token_usage *tokens);

enum { USAGE_DEPTH_MAX = 12 };

/* Goes through JSON texts, one after another. Whatever lies between them, such as "data: ", is passed over.
 */
struct usage_json {
    const struct usage_field *open[USAGE_DEPTH_MAX]; /* the field of each bracket that is open */
    uint32_t objects;                                /* a bit for each of those that is an object */
    unsigned depth;
    const struct usage_field *field;         /* of the next value, or NULL */
    bool expects_key, in_number, has_counts; /* the last is of the present text */
    struct json_skim skim;
    struct buffer text; /* of a key, a model's name or a wrapped event, so far */
    uint64_t number;
    uint64_t begun; /* a bit for each repeated count that the present text has had */
};

struct usage_reader {
    const struct usage_formats *formats;
    struct usage_report report;

    /* The rest is its own. */
    enum { USAGE_IN_TEXT, USAGE_IN_WEBSOCKET, USAGE_IN_AWS_EVENTS } framing;
    struct usage_json json;
    struct buffer header;            /* of the next frame, as far as it has come */
    uint64_t before, payload, after; /* bytes that the present frame still has */
    bool ends_message, is_lost;
};

/* Prepares a zeroed reader for the response's body, and reads its head. */
void usage_reader_start(struct usage_reader *reader, const struct usage_formats *formats,
                        const struct response *response);
/* Takes decompressed bytes. On a WebSocket it stops after each message, and then says true. */
bool usage_reader_pass(struct usage_reader *reader, struct slice *bytes);
size_t usage_reader_memory(const struct usage_reader *reader);
void usage_reader_free(struct usage_reader *reader);
