/* What kind of body a request has. */
#pragma once

#include "keygate/http/message.h"

enum media {
    MEDIA_OTHER,
    MEDIA_UNSTATED,
    MEDIA_JSON,
    MEDIA_FORM,
    MEDIA_MULTIPART,
    MEDIA_AMBIGUOUS, /* Content-Type is repeated, or is a list */
};

/* The kind of body that the Content-Type names. */
enum media media_of(struct fields fields);
/* Whether the Content-Type is clearly this one, with any parameters. */
bool media_is(struct fields fields, struct slice type);
/* Whether it names no charset, or one in which ASCII means what it does in UTF-8. */
bool media_extends_ascii(struct fields fields);

/*
 * Finds `name` among the `; name=value` parameters of a header, and strips its quotes. False if it is
 * missing, or if servers could disagree on it: repeated, escaped, or in the name* form.
 */
MUST_USE bool media_parameter(struct slice header, struct slice name, struct slice *value);
