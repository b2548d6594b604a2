/* The names that people give to credentials, rules, profiles and sandboxes, and help with mistyped words. */
#pragma once

#include "keygate/base/slice.h"

enum { NAME_SIZE = 65 };

#define NAME_RULES "up to 64 letters, digits, '-', '_' or '.', starting with a letter or digit"

/* A valid name needs no escaping in a URL, a header, JSON or a shell. */
bool name_is_valid(struct slice name);

/* Finds the known word that is fewest edits from the typed one. Set `typed`, then offer each word. */
struct suggestion {
    struct slice typed;
    const char *nearest; /* NULL until a word is offered */
    size_t distance;
};

/* Keeps `word` if it is nearer to what was typed than any so far. */
void suggestion_offer(struct suggestion *suggestion, const char *word);
/* As suggestion_offer(), for words that come in no fixed order: of two that are as near, it keeps the one
 * that sorts first. */
void suggestion_offer_unordered(struct suggestion *suggestion, const char *word);

/* What a run with no --name is called. */
#define MADE_UP_PREFIX "run-"
enum { MADE_UP_DIGITS = 10 };

/* Whether the name has the form that a run with no --name is given. A developer's has more after a dot. */
static inline bool name_is_made_up(struct slice full_name)
{
    struct slice name = slice_next(&full_name, '.');
    return slice_skip(&name, SLICE(MADE_UP_PREFIX)) && name.len == MADE_UP_DIGITS &&
           slice_all(name, ascii_is_hex);
}
