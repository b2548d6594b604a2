/* Finding the words of conf/openapi.ini in names. */
#pragma once

#include "keygate/base/arena.h"

#define WORD_LISTS(X)           \
    X(READING, "reading")       \
    X(JOINING, "joining")       \
    X(CHANGING, "changing")     \
    X(DESTROYING, "destroying") \
    X(MONEY, "money")           \
    X(ACCESS, "access")         \
    X(SELECTORS, "selectors")   \
    X(KEY_PATHS, "key_paths")   \
    X(KEY_IDS, "key_ids")       \
    X(KEY_FIELDS, "key_fields") \
    X(WRAPPERS, "wrappers")     \
    X(MASKED, "masked")         \
    X(NOT_MASKED, "not_masked")

enum word_list {
#define X(id, key) WORDS_##id,
    WORD_LISTS(X)
#undef X
        WORD_LIST_COUNT
};

struct vocabulary {
    struct strings lists[WORD_LIST_COUNT];
};

/* A name in lower case, with one _ before and after each word: "_delete_user_". A long one is cut. */
struct words {
    char text[4096];
};

enum word_match { WORD_ANYWHERE, WORD_OR_PLURAL, WORD_LAST, WORD_ALONE };

/* All memory comes from `arena`. */
struct vocabulary vocabulary_read(struct arena *arena);

/* Splits at all but letters and digits, and where a capital starts a word. */
void words_split(struct slice name, struct words *words);

/* Where the first word of the list stands in `words`, at the _ before it. NULL if there is none. */
const char *words_find(const struct words *words, const struct vocabulary *vocabulary, enum word_list list,
                       enum word_match match);
