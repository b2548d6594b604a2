/* What a file in proxy/keys/types/ defines. Such a file is pure: it writes requests, and never sends one. */
#pragma once

#include "keygate/base/view.h"
#include "keygate/ini/loader.h"
#include "keygate/keys/material.h"

/* What a provider answered when it was asked for a token. */
struct mint_answer {
    int status;
    const json_t *body; /* NULL if it is not JSON */
    millis asked;       /* when the request was written */
    millis lifetime;    /* of a token for which the answer gives none */
};

struct type_definition {
    /* For users, in a sentence or two. */
    const char *description;
    /* What `keygate secret add` asks for, such as "Private key". */
    const char *prompt;
    /* The keys that a [credential] takes only with this type. Offsets are into its settings. */
    const struct key *keys;
    /* Of its settings, which start zeroed and stay in `credential->settings`. */
    size_t size;
    /*
     * Checks the credential and sets its defaults, once all its lines are read; a required key may be
     * missing. A type that mints fills in `credential->minting`. NULL if there is nothing to do.
     */
    void (*finish)(struct loader *loader, struct credential *credential);
    /*
     * Checks a secret, and sets those of its parts that are sent as they are. `object` is the text as JSON,
     * if it starts with a brace; or NULL. No error may quote the secret.
     */
    bool (*read_secret)(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error);

    /* The other three are NULL for a type that mints no tokens. Requests are packed requests. */

    /* Writes the request for a token. `material` is the whole secret. False if there is no memory. */
    bool (*write_mint_request)(const struct credential *credential, const struct secret *material,
                               const struct key_parts *parts, millis now, struct buffer *request);
    /* Fills in `minted`, as mint_read_answer() says. mint_read_tokens() does so for most providers. */
    bool (*read_answer)(const struct mint_answer *answer, struct key_parts *minted, struct error *error);
    /*
     * Writes the request that revokes the token or refresh token in `parts`, at `minting.revoke_url`. NULL if
     * the type never sets that.
     */
    bool (*write_revocation)(const struct credential *credential, const struct key_parts *parts,
                             struct buffer *request);
};

/* Declares each type's definition. */
#define X(NAME, word) extern const struct type_definition type_definition_##NAME;
CREDENTIAL_TYPES(X)
#undef X

/*
 * A type's file ends with this, in which NAME is that of its row. It takes every member, written
 * `.member = value`, so that leaving one out or giving one twice does not compile.
 */
#pragma GCC diagnostic error "-Woverride-init"
#define DEFINE_CREDENTIAL_TYPE(NAME, description, prompt, keys, size, finish, read_secret, \
                               write_mint_request, read_answer, write_revocation)          \
    const struct type_definition type_definition_##NAME = {                                \
        description, prompt,          keys, size, finish, read_secret, write_mint_request, \
        read_answer, write_revocation                                                      \
    };                                                                                     \
    _Static_assert(TYPE_##NAME >= 0, "it has a row in CREDENTIAL_TYPES")

/* The definition of a row in the table. */
const struct type_definition *type_definition(enum credential_type type);

/* The keys of all types, as a [credential] reads them. One of another type than its own is an error. */
extern const struct kind_keys credential_type_keys;
/* Gives the credential the type that `loader->section` names, and room for its settings. False without
 * memory. */
MUST_USE bool credential_begin_type(struct loader *loader, struct credential *credential);
/* Reports the keys that its type needs and it lacks, and calls the type's `finish`. */
void credential_finish_type(struct loader *loader, struct credential *credential);

/*
 * For a type's `read_answer`, where the token is the JSON member `name`, and its expiry `expires_in` or
 * `expires_at`. `refresh_name` is the member with a new refresh token, or NULL.
 */
MUST_USE bool mint_read_tokens(const struct mint_answer *answer, const char *name, const char *refresh_name,
                               struct key_parts *minted, struct error *error);

/* Reads an https:// URL that a secret may be sent to into a const char *. */
value_reader read_provider_url;
/* Reads a place, such as header:Authorization, into a struct places. */
value_reader read_place;
