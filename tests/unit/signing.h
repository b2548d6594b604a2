/* Signing a request again with the key of the S3 API Reference's examples. */
#pragma once

#include "mutation.h"

#include "../../proxy/keys/sigv4/internal.h"

#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"
#define CREDENTIAL(service) "Credential=kg_id/20010101/us-east-1/" service "/aws4_request"
#define CLAIM(service, names)                                                                            \
    "Authorization: AWS4-HMAC-SHA256 " CREDENTIAL(service) ", SignedHeaders=" names ", Signature=" ZEROS \
                                                           "\r\n"
#define S3 CLAIM("s3", "host")
#define SQS CLAIM("sqs", "host")
#define PAYLOAD(value) "x-amz-content-sha256: " value "\r\n"
#define CHUNKS PAYLOAD("STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
#define CHUNKS_AND_TRAILER PAYLOAD("STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER")

/* The key and the moment of the S3 API Reference's examples. */
#define EXAMPLE_SECRET "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
#define EXAMPLE_TIME (1369353600 * SECOND)

struct signing {
    struct request *request;
    struct swapped swapped;
    struct chunk_signer *signer;
};

static inline struct aws_keys keys_of(const char *id, const char *secret, const char *token)
{
    return (struct aws_keys){ secret_new(slice_of(id)), secret_new(slice_of(secret)),
                              token ? secret_new(slice_of(token)) : NULL };
}

static inline void keys_free(struct aws_keys *keys)
{
    secret_free((struct secret *)keys->id);
    secret_free((struct secret *)keys->secret);
    secret_free((struct secret *)keys->session);
}

/* Takes the request over. */
static inline void sign(struct signing *signing, struct request *request, const char *token)
{
    struct aws_keys keys = keys_of("MADEUPID", EXAMPLE_SECRET, token);
    *signing = (struct signing){ .request = request };
    CHECK(!request->refusal.code, request->refusal.cause);
    CHECK(!sigv4_check(request).code, sigv4_check(request).cause);
    assert_true(
        sigv4_sign_again(&keys, request, SLICE(""), EXAMPLE_TIME, &signing->swapped, &signing->signer));
    keys_free(&keys);
}

static inline void signing_free(struct signing *signing)
{
    chunk_signer_free(signing->signer);
    buffer_free(&signing->swapped.text);
    free(signing->request);
}

static inline struct slice sent(const struct signing *signing, const char *name)
{
    struct fields fields = signing->swapped.request.fields;
    const struct field *field = fields_find(fields, slice_of(name));
    CHECK(fields_count(fields, slice_of(name)) <= 1, name);
    return field ? field->value : SLICE("(none)");
}

static inline struct slice signature_sent(const struct signing *signing)
{
    struct slice authorization = sent(signing, "authorization");
    return slice_from(authorization, authorization.len - SIGV4_HEX_LEN);
}
