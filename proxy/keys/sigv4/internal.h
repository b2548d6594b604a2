/* What the parts of SigV4 share. The scheme is in AWS's "Create a signed AWS API request". */
#pragma once

#include "keygate/keys/sigv4.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_PAYLOAD_FIELD "x-amz-content-sha256"
#define SIGV4_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"
#define SIGV4_EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum {
    SIGV4_NAME_MAX = 64, /* of a region or a service */
    SIGV4_HEX_LEN = 2 * DIGEST_SIZE,
};

/* claim.c: how a request is to be signed. */

enum sigv4_payload {
    PAYLOAD_DECLARED,           /* a header stands for the body, which passes untouched */
    PAYLOAD_CHUNKS,             /* each chunk is signed */
    PAYLOAD_CHUNKS_AND_TRAILER, /* and so is a checksum after them */
    PAYLOAD_UNDECLARED,         /* S3 needs the header, so it is added */
    PAYLOAD_HASHED,             /* the body's hash is signed, and sent in no header */
};

struct sigv4_plan {
    struct sigv4_claim claim;
    enum sigv4_payload payload;
    bool path_is_key; /* S3 signs an object's key, where other services sign a normalised path */
};

MUST_USE struct refusal sigv4_plan(const struct request *request, struct sigv4_plan *plan);

/* key.c: hashes and signatures. These return false only if there is no memory. */

/* A hash or a signature. */
struct sigv4_hex {
    char text[SIGV4_HEX_LEN + 1];
};

/* Signs for one moment, region and service. Whoever holds one wipes it. */
struct sigv4_key {
    struct digest derived;
    char time[sizeof "20300102T030405Z"];
    char scope[sizeof "20300102///aws4_request" + SIGV4_NAME_MAX + SIGV4_NAME_MAX];
};

bool sigv4_is_hex(struct slice text);
MUST_USE bool sigv4_hash(struct slice bytes, struct sigv4_hex *hash);
MUST_USE bool sigv4_key_derive(const struct secret *secret, const struct sigv4_claim *claim, millis now,
                               struct sigv4_key *key);
/* The string to sign is the algorithm, the time, the scope, any `lines`, and the hash of `message`. */
MUST_USE bool sigv4_key_sign(const struct sigv4_key *key, const char *algorithm, const char *lines,
                             struct slice message, struct sigv4_hex *signature);

/* canonical.c */

/* Appends the canonical request to `out`, and the value of SignedHeaders to `names`. */
void sigv4_write_canonical(const struct request *request, const struct sigv4_plan *plan,
                           struct slice payload_hash, struct buffer *out, struct buffer *names);

/* sign.c: sigv4_sign_again(), once the plan is made. */
MUST_USE bool sigv4_sign(const struct aws_keys *keys, const struct request *request,
                         const struct sigv4_plan *plan, struct slice body, millis now,
                         struct swapped *swapped, struct chunk_signer **signer);

/* chunks.c: `seed` is the signature of the head. NULL if there is no memory. */
MUST_USE struct chunk_signer *chunk_signer_new(const struct sigv4_key *key, const struct sigv4_hex *seed,
                                               bool has_trailer);
