/*
 * Signs each chunk of an aws-chunked body again. A chunk is known only once it is whole, and may be
 * megabytes, so this filter puts its output into the held body, from where it is sent as the origin has room.
 * It must therefore be the last of the request's.
 */
#pragma once

#include "filter.h"

#include "keygate/keys/sigv4.h"

/* Takes over `signer`, and signs the part of the body that is held. */
MUST_USE struct refusal chunk_signing_start(struct exchange *exchange, struct chunk_signer *signer);
