/*
 * Finds secrets that keygate does not store, by their shape: as they are; under one or two layers of percent
 * escapes, backslash escapes or HTML entities; and in hex or base64, which may be escaped or wrapped.
 *
 * Shapes are public, so unlike the search for stored keys this one may take longer over a near miss.
 */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/buffer.h"
#include "keygate/base/byte_set.h"
#include "keygate/http/host_pattern.h"

enum {
    SHAPE_PREFIX_MIN = 3,
    SHAPE_PREFIX_MAX = 40,
    SHAPE_LEN_MIN = 12,    /* with its prefix */
    SHAPE_BODY_MAX = 1024, /* the body of a token is what follows its prefix */
};

/* A [secret] section. Its keys say what these are. */
struct shape {
    const char *name;
    struct strings prefixes;
    enum shape_form { SHAPE_TOKEN, SHAPE_PEM } form;
    bool alphabet[256];
    size_t shortest, longest; /* of the body */
    enum shape_checksum { CHECKSUM_NONE, CHECKSUM_CRC32_BASE62 } checksum;
    const char *contains, *not_before; /* or NULL */
    struct strings examples;
    struct host_patterns hosts;
    struct strings presets; /* whose services count as its hosts */
    struct strings logins;
};

/* Any thread may search with these, once they are sealed. */
struct shapes {
    struct shape **items;
    size_t count;

    struct byte_set in_run; /* the bytes that a token, however it is spelled, can be made of */
    size_t shortest;
    struct anchor_table *anchors;
};

/* Makes them ready for searching. Without memory it only sets the arena's `failed`. */
void shapes_seal(struct shapes *shapes, struct arena *arena);

enum shape_coding { SHAPE_PLAIN, SHAPE_HEX, SHAPE_BASE64 };

struct shape_find {
    const struct shape *shape;
    uint64_t start, end;  /* of its body, as that is spelled in the text */
    uint32_t fingerprint; /* the same for one secret in any spelling */
    enum shape_coding coding;
    unsigned base64_phase; /* where in a group of four digits `start` is */
};

/* Is told of each find, perhaps more than once. */
struct shape_listener {
    void (*found)(void *context, const struct shape_find *find);
    void *context;
};

/* Searches a whole text. False if there is no memory. */
MUST_USE bool shapes_find(const struct shapes *shapes, struct slice text, struct shape_listener listener);
/* Overwrites a find, whose `start` is at `body`, with asterisks or their hex or base64. Line ends stay. */
void shape_find_mask(const struct shape_find *find, char *body);
/* Masks every find, or without memory the whole text. Says whether it masked anything. */
bool shapes_mask(const struct shapes *shapes, char *text, size_t len);

/* A text that comes in pieces. It starts zeroed. Finds have offsets in the whole text. */
struct shape_stream {
    struct buffer window; /* the end of the text so far */
    uint64_t offset;      /* of the window */
    /* How many bytes at the end start with a prefix, and may yet prove a secret. Nearly always there are
     * none. */
    size_t undecided;
    size_t unsearched; /* of those */
};

/* Searches the next piece. False if there is no memory. */
MUST_USE bool shape_stream_pass(struct shape_stream *stream, const struct shapes *shapes, struct slice bytes,
                                bool is_last, struct shape_listener listener);
/* Takes the next piece without searching it. Nothing may be undecided. */
void shape_stream_skip(struct shape_stream *stream, struct slice bytes);
/* Wipes the window. The stream can then start on another text. */
void shape_stream_free(struct shape_stream *stream);
