#include "keygate/inspect/method_field.h"

#include "keygate/base/encoding.h"
#include "keygate/http/coding.h"
#include "keygate/http/query.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"

enum { PART_HEAD_MAX = 16 * 1024, ESCAPE_BYTES = 3, FIRST_WINDOW = 256 };

static struct slice word_slice(const struct method_field_word *word)
{
    return (struct slice){ word->bytes, word->len };
}

static void word_add(struct method_field_word *word, struct slice bytes)
{
    bytes = slice_head(bytes, sizeof word->bytes - word->len);
    memcpy(word->bytes + word->len, bytes.ptr, bytes.len);
    word->len += bytes.len;
}

static size_t count_nocase(struct slice text, struct slice word)
{
    size_t count = 0;
    for (; text.len > 0; text = slice_from(text, 1))
        count += slice_equal_nocase(slice_head(text, word.len), word);
    return count;
}

/* What every server's reading of the boundary starts with. Some take the first that they see of the word. */
static struct slice certain_boundary(struct fields fields, struct slice type)
{
    struct slice boundary, word = SLICE("boundary");
    if (media_of(fields) != MEDIA_MULTIPART || !media_parameter(type, word, &boundary) ||
        count_nocase(type, word) > count_nocase(boundary, word) + 1 ||
        slice_has_nocase(boundary, SLICE("boundary=")))
        return SLICE("");
    return slice_next_of(&boundary, ",; ");
}

/* Express reads JSON in any charset whose name starts with "utf-". */
static bool may_name_other_utf(struct slice type)
{
    return count_nocase(type, SLICE("utf-")) > count_nocase(type, SLICE("utf-8")) || slice_has(type, '\\');
}

static bool is_used(const struct method_field *finder)
{
    return finder->form.state || finder->json.is_used || finder->parts.state;
}

struct method_field method_field_start(const struct request *request)
{
    struct method_field finder = { .parts.delimiter = { "--", 2 } };
    if (request->length == 0 || !slice_equal(request->method, SLICE("POST")))
        return finder;
    bool is_form = media_of(request->fields) == MEDIA_UNSTATED;
    for (size_t i = 0; i < request->fields.count; i++) {
        struct slice type = request->fields.items[i].value;
        if (!slice_equal_nocase(request->fields.items[i].name, SLICE("content-type")))
            continue;
        finder.json.is_used |= slice_has_nocase(type, SLICE("json"));
        finder.is_unreadable |= finder.json.is_used && may_name_other_utf(type);
        is_form |= slice_has_nocase(type, SLICE("x-www-form-urlencoded"));
        if (!slice_has_nocase(type, SLICE("multipart/")))
            continue;
        finder.parts.state = PARTS_CONTENT;
        struct slice boundary = certain_boundary(request->fields, type);
        word_add(&finder.parts.delimiter, boundary);
        is_form |= boundary.len == 0; /* as Rack then reads it */
    }
    finder.form.state = is_form ? FORM_NAME : FORM_UNUSED;
    finder.is_unreadable |= is_used(&finder) && coding_is_stacked(request->fields);
    return finder;
}

bool method_field_may_be_in(const struct request *request)
{
    struct method_field finder = method_field_start(request);
    return is_used(&finder);
}

size_t method_field_memory(const struct method_field *finder)
{
    return finder->parts.unread.size;
}

void method_field_free(struct method_field *finder)
{
    buffer_free(&finder->parts.unread);
}

static bool names_method(struct slice name)
{
    return parameter_overrides_method(&(struct parameter){ .name = name });
}

/* No server runs a value that is not a word, and an application may have a field of its own by that name. */
static struct refusal note_value(struct request *request, struct slice value)
{
    value = slice_trim(value);
    return value.len > 0 && slice_all(value, ascii_is_letter) ? request_note_override(request, value)
                                                              : NO_REFUSAL;
}

static struct refusal note_escaped(struct request *request, const struct method_field_word *word,
                                   void (*unescape)(struct slice text, struct buffer *out))
{
    struct buffer value = { 0 };
    unescape(word_slice(word), &value);
    struct refusal refusal = value.failed ? OUT_OF_MEMORY : note_value(request, buffer_slice(&value));
    buffer_free(&value);
    return refusal;
}

static bool is_within_pair(char c)
{
    return c != '&' && c != ';';
}

/* It looks ever further ahead, so that a stop which never comes does not cost a whole pass for each word. */
static struct slice take_until_one_of(struct slice *rest, const char *stops)
{
    size_t len = 0;
    for (size_t window = FIRST_WINDOW; len < rest->len; window *= 2) {
        struct slice ahead = slice_head(slice_from(*rest, len), window);
        size_t clear = ahead.len;
        for (const char *stop = stops; *stop; stop++) {
            const char *found = memchr(ahead.ptr, *stop, clear);
            clear = found ? (size_t)(found - ahead.ptr) : clear;
        }
        len += clear;
        if (clear < ahead.len)
            break;
    }
    struct slice taken = slice_head(*rest, len);
    *rest = slice_from(*rest, len);
    return taken;
}

/* Servers drop any number of these from the start of a name. */
static bool is_padding(struct slice text)
{
    char c = text.ptr[0];
    return (text.len == 1 || (percent_take(&text, &c) && text.len == 0)) && ascii_is_one_of(c, " +[]");
}

static struct refusal end_pair(struct method_field *finder, struct request *request)
{
    struct refusal refusal = NO_REFUSAL;
    if (finder->form.state == FORM_METHOD)
        refusal = note_escaped(request, &finder->form.word, percent_decode_form);
    finder->form.state = FORM_NAME;
    finder->form.word.len = 0;
    return refusal;
}

static struct refusal pass_form(struct method_field *finder, struct slice rest, bool is_last,
                                struct request *request)
{
    struct method_field_word *word = &finder->form.word;
    struct refusal refusal = NO_REFUSAL;
    for (struct slice byte; !refusal.code;) {
        if (finder->form.state == FORM_OTHER_VALUE)
            take_until_one_of(&rest, "&;");
        else if (word->len > ESCAPE_BYTES)
            word_add(word, take_until_one_of(&rest, "&;="));
        if (!slice_take(&rest, 1, &byte))
            return is_last ? end_pair(finder, request) : NO_REFUSAL;
        if (!is_within_pair(byte.ptr[0])) {
            refusal = end_pair(finder, request);
        } else if (finder->form.state == FORM_NAME && byte.ptr[0] == '=') {
            finder->form.state = names_method(word_slice(word)) ? FORM_METHOD : FORM_OTHER_VALUE;
            word->len = 0;
        } else {
            word_add(word, byte);
            if (finder->form.state == FORM_NAME && word->len <= ESCAPE_BYTES && is_padding(word_slice(word)))
                word->len = 0;
        }
    }
    return refusal;
}

/* Takes a string's bytes as far as they go, and its closing quote if that has come. */
static void take_string(struct method_field *finder, struct slice *rest)
{
    size_t taken = json_skim_string(&finder->json.skim, *rest);
    if (finder->json.skim.depth == 1 || finder->json.in_method)
        word_add(&finder->json.word, slice_head(*rest, taken - !finder->json.skim.in_string));
    *rest = slice_from(*rest, taken);
}

static struct refusal read_json_name(struct method_field *finder)
{
    struct slice written = word_slice(&finder->json.word);
    struct buffer name = { 0 };
    if (slice_has(written, '\\'))
        json_unescape(written, &name);
    finder->json.in_method = names_method(name.len > 0 ? buffer_slice(&name) : written);
    struct refusal refusal = name.failed ? OUT_OF_MEMORY : NO_REFUSAL;
    buffer_free(&name);
    return refusal;
}

/* Only a member of the outermost object counts. Its value may be a list. */
static struct refusal pass_json(struct method_field *finder, struct slice rest, struct request *request)
{
    struct refusal refusal = NO_REFUSAL;
    while (rest.len > 0 && !refusal.code) {
        if (finder->json.skim.depth > 1 && !finder->json.in_method) {
            rest = slice_from(rest, json_skim_nested(&finder->json.skim, rest));
            finder->json.word.len = 0;
            continue;
        }
        if (finder->json.skim.in_string) {
            take_string(finder, &rest);
            if (!finder->json.skim.in_string && finder->json.in_method)
                refusal = note_escaped(request, &finder->json.word, json_unescape);
            continue;
        }
        char c = rest.ptr[0];
        rest = slice_from(rest, 1);
        if (c == '"') {
            finder->json.skim.in_string = true;
            finder->json.word.len = 0;
        } else if (c == '{' || c == '[') {
            finder->json.skim.depth++;
            finder->json.in_method &= c == '[';
        } else if (c == '}' || c == ']') {
            finder->json.skim.depth -= finder->json.skim.depth > 0;
        } else if (c == ':' && finder->json.skim.depth == 1) {
            refusal = read_json_name(finder);
        } else if (c == ',' && finder->json.skim.depth == 1) {
            finder->json.in_method = false;
        }
    }
    return refusal;
}

/* Servers take a part's name from several headers and unquote it in several ways, so any word may be it. */
static bool head_names_method(struct slice head)
{
    for (; head.len > 0; head = slice_from(head, 1)) {
        struct method_field_word name = { .len = 0 };
        for (struct slice word = slice_next_of(&head, " \t\r\n;:=,'\""); word.len > 0;
             word = slice_from(word, 1))
            word_add(&name, slice_next_of(&word, "\\"));
        if (names_method(word_slice(&name)))
            return true;
    }
    return false;
}

/* Each of these three takes what it has read from `rest`. It stays in its state if it needs more. */
static void pass_content(struct method_field *finder, struct slice *rest)
{
    struct slice delimiter = word_slice(&finder->parts.delimiter);
    size_t at = slice_find(*rest, delimiter);
    if (at < rest->len)
        finder->parts.state = PARTS_HEAD;
    *rest = slice_from(*rest, at < rest->len ? at + delimiter.len
                                             : rest->len - size_min(rest->len, delimiter.len - 1));
}

static struct refusal pass_head(struct method_field *finder, struct slice *rest)
{
    struct slice after = slice_head(*rest, PART_HEAD_MAX), whole = after, line, last = { 0 };
    bool is_whole = slice_take_until(&after, '\n', &line),
         uses_cr = is_whole && slice_ends_with(line, SLICE("\r"));
    while (is_whole && (!last.ptr || (line.len > 0 && !slice_equal(line, SLICE("\r"))))) {
        last = line;
        is_whole = slice_take_until(&after, '\n', &line);
    }
    if (!is_whole)
        return rest->len < PART_HEAD_MAX
                   ? NO_REFUSAL
                   : REFUSE(UNINSPECTABLE_BODY, "the head of a part of the body is over 16 KiB");
    if (uses_cr && (line.len == 0 || !slice_ends_with(last, SLICE("\r"))))
        return REFUSE(UNINSPECTABLE_BODY, "servers differ on where the head of a part of the body ends");
    struct slice head = slice_head(whole, whole.len - after.len);
    finder->parts.state = head_names_method(head) ? PARTS_METHOD : PARTS_CONTENT;
    *rest = slice_from(*rest, head.len);
    return NO_REFUSAL;
}

static struct refusal pass_method(struct method_field *finder, struct slice rest, bool is_last,
                                  struct request *request)
{
    struct slice start = slice_head(rest, METHOD_FIELD_WORD_MAX), value = slice_first_line(start);
    if (!is_last && value.len == rest.len)
        return NO_REFUSAL;
    finder->parts.state = PARTS_CONTENT;
    return note_value(request, slice_head(value, slice_find(value, SLICE("--"))));
}

static struct refusal pass_parts(struct method_field *finder, struct slice bytes, bool is_last,
                                 struct request *request)
{
    struct buffer *unread = &finder->parts.unread;
    unread->cap = SIZE_MAX;
    buffer_add(unread, bytes);
    struct slice rest = buffer_slice(unread);
    struct refusal refusal = unread->failed ? OUT_OF_MEMORY : NO_REFUSAL;
    for (unsigned before = PARTS_UNUSED; !refusal.code && finder->parts.state != before;) {
        before = finder->parts.state;
        if (before == PARTS_CONTENT)
            pass_content(finder, &rest);
        else
            refusal =
                before == PARTS_HEAD ? pass_head(finder, &rest) : pass_method(finder, rest, is_last, request);
    }
    buffer_consume(unread, unread->len - rest.len);
    return refusal;
}

struct refusal method_field_pass(struct method_field *finder, struct slice bytes, bool is_last,
                                 struct request *request)
{
    if (finder->is_unreadable && bytes.len > 0)
        return METHOD_FIELD_UNREADABLE;
    struct refusal refusal = NO_REFUSAL;
    if (finder->form.state)
        refusal = pass_form(finder, bytes, is_last, request);
    if (finder->json.is_used && !refusal.code)
        refusal = pass_json(finder, bytes, request);
    if (finder->parts.state && !refusal.code)
        refusal = pass_parts(finder, bytes, is_last, request);
    return refusal;
}

struct refusal method_field_read(struct request *request, struct slice body)
{
    struct method_field finder = method_field_start(request);
    struct refusal refusal = method_field_pass(&finder, body, true, request);
    method_field_free(&finder);
    return refusal;
}
