/* The parts of a multipart body (RFC 2046, section 5.1), and the fields of a multipart form (RFC 7578). */
#pragma once

#include "keygate/http/message.h"

struct multipart {
    struct slice rest;
    struct slice boundary, line_end;
    bool failed;           /* the body is malformed, or servers could split it in different ways */
    bool gave_file;        /* the last field has a file name */
    bool has_encoded_part; /* some servers would decode a part that has been given, or read it in another
                              charset */
};

struct part {
    struct fields fields;
    struct slice content;
    struct field storage[16];
};

/* Begins reading a body, with the boundary that the request's Content-Type gives. */
struct multipart multipart_start(struct fields request_fields, struct slice body);
/* As multipart_start(), but all lines may end in LF alone, as in the uploads of Google's Python client. */
struct multipart multipart_start_any_line_end(struct fields request_fields, struct slice body);

/* Takes the next part with its header fields. False at the end, and on failure, which sets `failed`. */
MUST_USE bool multipart_next_part(struct multipart *form, struct part *part);
/* Takes the next field of a form. False at the end, and on failure, which sets `failed`. */
MUST_USE bool multipart_next(struct multipart *form, struct slice *name, struct slice *content);
