/*
 * Finds a field such as `_method` in the body of a POST, which Rails, Laravel and others run in place of the
 * method. The body may come in any pieces, and little of it is kept.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/request.h"
#include "keygate/inspect/json_skim.h"

enum { METHOD_FIELD_WORD_MAX = 128 };

#define METHOD_FIELD_UNREADABLE \
    REFUSE(UNINSPECTABLE_BODY, "the body could override the method, and its coding or charset cannot be read")

/* The start of a name or a value, as it is written. */
struct method_field_word {
    char bytes[METHOD_FIELD_WORD_MAX];
    size_t len;
};

/* A request whose Content-Type is in doubt is read in each syntax that it could mean. */
struct method_field {
    struct {
        enum { FORM_UNUSED, FORM_NAME, FORM_METHOD, FORM_OTHER_VALUE } state;
        struct method_field_word word;
    } form;
    struct {
        bool is_used;
        bool in_method; /* in the value of such a field */
        struct json_skim skim;
        struct method_field_word word;
    } json;
    struct {
        enum { PARTS_UNUSED, PARTS_CONTENT, PARTS_HEAD, PARTS_METHOD } state;
        struct method_field_word delimiter; /* as much of its start as every server looks for */
        struct buffer unread;
    } parts;
    bool is_unreadable;
};

/* Whether the request is of a kind whose body could override its method. */
bool method_field_may_be_in(const struct request *request);

/* Begins a search of the request's body. The request must outlive it. */
struct method_field method_field_start(const struct request *request);
/*
 * Searches the next piece of the body, and records a find with request_note_override(). It refuses a body
 * that servers could read in two ways.
 */
MUST_USE struct refusal method_field_pass(struct method_field *finder, struct slice bytes, bool is_last,
                                          struct request *request);
/* The bytes that the search holds. */
size_t method_field_memory(const struct method_field *finder);
/* Frees what the search holds. */
void method_field_free(struct method_field *finder);

/* Searches a whole body in one call, as method_field_pass() does. */
MUST_USE struct refusal method_field_read(struct request *request, struct slice body);
