/*
 * A sandbox's proxy token and placeholders. All grow from one random seed, so a sandbox has a placeholder for
 * any credential, even one added later, and nothing is stored for each.
 *
 * Each ends in 40 characters: the sandbox's code (10), a fixed tag (4), and a MAC (26, or 130 bits). The tag
 * lets the log mask these strings and the code finds their sandbox, without a search in either case.
 */
#pragma once

#include "keygate/base/hmac.h"

enum { SANDBOX_CODE_LEN = 10, MINTED_LEN = 40 };

struct identity {
    struct digest seed;
    char code[SANDBOX_CODE_LEN + 1];
};

struct minted {
    char text[MINTED_LEN + 1];
};

enum minted_kind { MINTED_NONE, MINTED_TOKEN, MINTED_PLACEHOLDER, MINTED_ADMIN_TOKEN };

struct identity identity_from_seed(const struct digest *seed);
struct minted identity_token(const struct identity *identity);
/* The placeholder without the credential's prefix. */
struct minted identity_placeholder(const struct identity *identity, const char *credential);
/* An admin token belongs to no sandbox. It has the same shape, so that whatever masks those masks it too. */
struct minted minted_admin_token(const struct digest *seed);

/* In constant time. */
bool minted_equal(const struct minted *minted, struct slice text);
/* The first run of `text` that has the shape of a token or placeholder. */
enum minted_kind minted_find(struct slice text, struct slice *found);
/* Whether it has one exactly as minted. One long key in a thousand has the looser shape by chance. */
bool minted_is_in(struct slice text);
/* Overwrites each such run with asterisks, and says whether there was one. */
bool minted_mask_in(char *text, size_t len);
