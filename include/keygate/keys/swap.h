/*
 * Swapping has two halves. The plan is made when a request is decided: it sees no key, and says which
 * placeholders stand where. It is applied at the moment of sending, to a copy that is wiped afterwards.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/name.h"
#include "keygate/base/secret.h"
#include "keygate/keys/credential.h"
#include "keygate/keys/credential_index.h"

enum { SWAP_USES_MAX = 8 };

/* A plan points into its request and body, but not into the policy, so it survives a reload. */
struct swap {
    char credentials[SWAP_USES_MAX][NAME_SIZE];
    uint64_t captured[SWAP_USES_MAX]; /* which of the sandbox's captured tokens each is, or 0 */
    size_t count;
    bool is_fetched;           /* some key may have to be fetched or minted first */
    bool signs;                /* its first credential signs the request, and swap_apply() is not for it */
    bool presents_certificate; /* its last credential is a client certificate, which edits nothing */
    struct swap_edit *edits;
    /* These two are for the log, and outlast swap_free(). */
    char refused[NAME_SIZE]; /* a credential whose placeholder the request holds, and may not use; or "" */
    char stranger[SANDBOX_CODE_LEN +
                  1]; /* the code of another sandbox's placeholder that stands in a key's place, or "" */
};

struct swap_input {
    const struct request *request;
    struct slice body; /* all of it, if credentials_need_body() */
    const struct identity *identity;
    struct credentials known;             /* every credential of the policy */
    struct credentials permitted;         /* those that this request may carry */
    const struct list *captured;          /* the sandbox's, or NULL */
    const struct credential *capturing;   /* whose tokens will be taken out of the response, or NULL */
    const struct credential_index *index; /* of `known`; with NULL, each of them is tried */
};

#define BODY_TOO_LARGE REFUSE(OVER_MAX_INSPECT, "the body may hold a key, and is larger than max_inspect")

/* `swap` must be empty, and needs swap_free() whatever the outcome. */
MUST_USE struct refusal swap_plan(const struct swap_input *input, struct swap *swap);
/*
 * The same for one message of a WebSocket, which is `input->body`. The handshake's plan has already named
 * each credential that a message may use.
 */
MUST_USE struct refusal swap_plan_message(const struct swap_input *input, struct swap *swap);
/* The place of a credential in `credentials`, or `count` if it has none. */
size_t swap_find_use(const struct swap *swap, const char *credential, uint64_t captured);
/* The name of the credential whose client certificate is presented, or NULL. */
const char *swap_certificate(const struct swap *swap);
/* Appends the name of each credential whose key goes into the URL, and a NUL after each. */
void swap_list_keys_in_target(const struct swap *swap, struct buffer *names);
void swap_free(struct swap *swap);

/* The request as the origin gets it. */
struct swapped {
    struct request request;
    struct field fields[FIELDS_MAX + SWAP_USES_MAX];
    struct buffer text;
};

/* Makes it a copy of the request, with no text yet. */
void swapped_start(struct swapped *swapped, const struct request *request);

/*
 * `keys[i]` is the key of `swap->credentials[i]`. If the plan edits the body, `body` is replaced by the
 * edited copy, and the plan cannot be applied again. `swapped->text` needs buffer_free() whatever the
 * outcome.
 */
MUST_USE bool swap_apply(const struct swap *swap, const struct secret *const keys[],
                         const struct request *request, struct buffer *body, struct swapped *swapped);
/* The part of swap_apply() that replaces a body, or a message, by its edited copy. */
MUST_USE bool swap_apply_to_body(const struct swap *swap, const struct secret *const keys[],
                                 struct buffer *body);
