#include "document.h"

#include "keygate/base/charset.h"
#include "keygate/base/encoding.h"
#include "keygate/os/file.h"

enum { DOCUMENT_MAX = 256 * 1024 * 1024, REFERENCE_MAX = 4096, REFERENCES_IN_A_ROW_MAX = 64 };

static bool is_space(char c)
{
    return ascii_is_one_of(c, " \t\n");
}

static json_t *parse(struct slice text, struct error *error)
{
    struct slice start = text;
    slice_take_while(&start, is_space);
    if (!slice_starts_with(start, SLICE("{")))
        return document_parse_yaml(text, error);
    json_error_t fault;
    json_t *root =
        view_parse(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    if (!root)
        error_format(error, "line %d is not valid JSON: %s", fault.line, fault.text);
    return root;
}

json_t *document_read(const char *path, struct error *error)
{
    struct buffer bytes = { .cap = DOCUMENT_MAX }, text = { .cap = DOCUMENT_MAX };
    json_t *root = NULL;
    if (file_read(path, &bytes, error)) {
        if (text_file_decode(buffer_slice(&bytes), &text, error))
            root = parse(buffer_slice(&text), error);
        if (!root)
            error_format(error, "%s: %s", path, error->text);
    }
    buffer_free(&bytes);
    buffer_free(&text);
    return root;
}

/* RFC 6901, section 4. */
static json_t *take_step(json_t *node, struct slice step)
{
    uint64_t index;
    if (json_is_array(node))
        return slice_to_number(step, SIZE_MAX, &index) ? json_array_get(node, index) : NULL;
    struct buffer name = { 0 };
    while (step.len > 0) {
        struct slice plain;
        if (slice_skip(&step, SLICE("~1")))
            buffer_add_byte(&name, '/');
        else if (slice_skip(&step, SLICE("~0")))
            buffer_add_byte(&name, '~');
        else if (slice_take(&step, 1, &plain))
            buffer_add(&name, plain);
    }
    json_t *member =
        slice_has(buffer_slice(&name), '\0') ? NULL : json_object_get(node, buffer_string(&name));
    buffer_free(&name);
    return member;
}

bool document_follow(json_t *root, const json_t *node, json_t **target, struct error *error)
{
    struct slice written = slice_at(node, "$ref"), fragment = written;
    *target = NULL;
    if (!written.ptr)
        return true;
    written = slice_head(written, 200);
    if (fragment.len > REFERENCE_MAX)
        return FAIL(error, "the $ref '%.60s...' has more than %d bytes", written.ptr, REFERENCE_MAX);
    if (!slice_skip(&fragment, SLICE("#/")))
        return FAIL(error,
                    "the $ref '%.*s' does not start with #/, and keygate reads no other file or URL; "
                    "bundle the description into one file",
                    SLICE_ARG(written));
    struct buffer pointer = { 0 };
    percent_decode(fragment, &pointer);
    *target = root;
    for (struct slice rest = buffer_slice(&pointer); *target && rest.len > 0;)
        *target = take_step(*target, slice_next(&rest, '/'));
    buffer_free(&pointer);
    return *target || FAIL(error, "the $ref '%.*s' names nothing in the file", SLICE_ARG(written));
}

bool document_resolve(json_t *root, json_t **node, struct error *error)
{
    for (size_t i = 0; i < REFERENCES_IN_A_ROW_MAX; i++) {
        json_t *target;
        if (!document_follow(root, *node, &target, error))
            return false;
        if (!target)
            return true;
        *node = target;
    }
    return FAIL(error, "the $ref '%.200s' is part of a loop", text_at(*node, "$ref"));
}
