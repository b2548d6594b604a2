#include "keygate/inspect/answer.h"

#include "keygate/inspect/json.h"

enum { MESSAGE_MAX = 200 };

/* Empty if it is absent or in doubt. */
static struct slice at(struct slice value, const char *pointer)
{
    for (struct slice rest = slice_of(pointer); rest.len > 0;) {
        if (!json_step(value, json_pointer_take(&rest), NULL, &value))
            return SLICE("");
    }
    return value;
}

static bool is_failure(struct slice root)
{
    struct slice error = at(root, "/error");
    return slice_equal(at(root, "/ok"), SLICE("false")) ||
           slice_equal(at(root, "/success"), SLICE("false")) ||
           slice_equal(at(root, "/result/isError"), SLICE("true")) || at(root, "/errors/0").len > 0 ||
           at(error, "/message").len > 0 || (json_opens_with(error, '"') && error.len > 2);
}

static void write_message(struct slice root, struct buffer *out)
{
    static const char *const places[] = {
        "/error", "/error/message", "/errors/0", "/errors/0/message", "/result/content/0/text", "/message"
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct slice message = at(root, places[i]);
        if (!json_opens_with(message, '"'))
            continue;
        buffer_add_text(out, ": ");
        json_unescape(slice_head(slice_from(message, 1), size_min(message.len - 2, MESSAGE_MAX)), out);
        return;
    }
}

static bool write_if_failure(struct slice document, struct buffer *out)
{
    struct slice root;
    if (!json_check(document, &root) || !is_failure(root))
        return false;
    buffer_add_text(out, "the answer reports a failure");
    write_message(root, out);
    return true;
}

void answer_write_failure(struct slice body, struct buffer *out)
{
    for (bool is_found = write_if_failure(body, out); !is_found && body.len > 0;) {
        struct slice line = slice_next(&body, '\n');
        is_found = slice_skip(&line, SLICE("data:")) && write_if_failure(line, out);
    }
}
