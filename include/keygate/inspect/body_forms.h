/* Reads a request's body, in bounded steps, in each form in which its origin may read it. */
#pragma once

#include "keygate/http/coding.h"
#include "keygate/http/request.h"

enum body_form {
    BODY_SENT,    /* an origin may ignore Content-Encoding */
    BODY_DECODED, /* decompressed */
    BODY_PUSHED,  /* the text of the objects, if it is a git push */
    BODY_FORMS
};

struct body_forms {
    bool has[BODY_FORMS];
    struct decoder *decoder; /* NULL if the body is not compressed, and once it has proved malformed */
    bool is_draining;        /* the decoder may have more to give without more input */
    struct git_pack *pack;
    struct buffer unread_pack;
    bool failed; /* for want of memory */
};

enum { BODY_STEP_BYTES = 64 * 1024, BODY_UNPACKED_STEP_BYTES = 32 * 1024 };

/* The next part of the body in each form. That of BODY_SENT is what the step took of its input. */
struct body_step {
    struct slice texts[BODY_FORMS];
    char decoded[BODY_UNPACKED_STEP_BYTES], pushed[BODY_UNPACKED_STEP_BYTES];
};

/* Whether the body has no form but BODY_SENT, so that its text can be overwritten. */
bool body_forms_is_plain(const struct request *request);
/* Check `failed` afterwards, and after each step. */
struct body_forms body_forms_start(const struct request *request);
/* Takes the start of `input`, or none of it if there is more to give of earlier input. */
void body_forms_step(struct body_forms *forms, struct slice input, struct body_step *step);
/* Whether another step may give more without more input. */
bool body_forms_have_more(const struct body_forms *forms);
/* Wipes what a step has unpacked. */
void body_step_wipe(struct body_step *step);
/* The bytes that it holds. */
size_t body_forms_memory(const struct body_forms *forms);
/* Also for a zeroed one. */
void body_forms_free(struct body_forms *forms);
