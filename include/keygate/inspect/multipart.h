/* The fields of a multipart/form-data body (RFC 7578). */
#pragma once

#include "keygate/http/message.h"

struct multipart {
    struct slice rest;
    struct slice boundary;
    bool failed; /* the body is malformed, or servers could split it in different ways */
};

struct multipart multipart_start(struct fields request_fields, struct slice body);
/* False at the end, and on failure. */
MUST_USE bool multipart_next(struct multipart *form, struct slice *name, struct slice *content);
