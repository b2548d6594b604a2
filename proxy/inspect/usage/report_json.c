/* Finding counts in a response's JSON. Only the members that lead to one are read; the rest is skimmed. */
#include "report_json.h"

#include "keygate/base/encoding.h"

#define COUNT_MAX ((uint64_t)UINT32_MAX)

enum { WRAPPED_MAX = 256 * 1024 };

struct pass {
    struct usage_json *json;
    const struct usage_formats *formats;
    struct usage_report *report;
};

void usage_report_note(struct usage_report *report, const struct usage_field *field, uint64_t count)
{
    count = size_min(count, COUNT_MAX);
    report->seen |= (uint64_t)1 << field->slot;
    if (count > report->counts[field->slot])
        report->counts[field->slot] = count;
    report->is_final |= field->role == ROLE_OUTPUT && !field->is_early;
}

static bool has_role(const struct usage_json *json, enum usage_role role)
{
    return !json->expects_key && json->field && json->field->role == role;
}

static bool is_in_object(const struct usage_json *json)
{
    return json->depth > 0 && (json->objects >> (json->depth - 1) & 1);
}

static void end_string(struct pass *pass)
{
    struct usage_json *json = pass->json;
    struct slice text = slice_head(buffer_slice(&json->text), json->text.failed ? 0 : json->text.len - 1);
    char model[MODEL_SIZE];
    if (json->expects_key)
        json->field = usage_field_child(json->open[json->depth - 1], text);
    else if (has_role(json, ROLE_MODEL) && text.len > 0 && model_name_copy(text, model))
        memcpy(pass->report->model, model, strlen(model) + 1);
}

static size_t read_string(struct pass *pass, struct slice bytes)
{
    struct usage_json *json = pass->json;
    size_t len = json_skim_string(&json->skim, bytes);
    if (json->expects_key || has_role(json, ROLE_MODEL) || has_role(json, ROLE_WRAPPED))
        buffer_add(&json->text, slice_head(bytes, len));
    size_t written = has_role(json, ROLE_TEXT) ? len - !json->skim.in_string : 0;
    pass->report->text_bytes += written;
    if (written > 0 && !json->has_counts)
        pass->report->is_final = false;
    if (!json->skim.in_string)
        end_string(pass);
    return len;
}

static void open_bracket(struct pass *pass, char bracket)
{
    struct usage_json *json = pass->json;
    if (json->depth == 0) {
        json->field = &pass->formats->body;
        json->has_counts = false;
        json->begun = 0;
    }
    if (!json->field || !json->field->first_child || json->depth == USAGE_DEPTH_MAX) {
        json->skim.depth = 2;
        return;
    }
    json->expects_key = bracket == '{';
    json->objects = (json->objects & ~(1U << json->depth)) | (uint32_t)json->expects_key << json->depth;
    json->open[json->depth++] = json->field;
}

static void read_digit(struct usage_json *json, char digit)
{
    if (!json->field || json->field->role == ROLE_NONE || json->field->role > ROLE_EXTRA_WRITTEN)
        return;
    json->number = size_min((json->in_number ? json->number * 10 : 0) + (uint64_t)(digit - '0'), COUNT_MAX);
    json->in_number = true;
}

static void end_number(struct pass *pass)
{
    struct usage_json *json = pass->json;
    const struct usage_field *field = json->field;
    uint64_t *count = &pass->report->counts[field->slot];
    if (field->is_repeated && !(json->begun >> field->slot & 1))
        *count = 0; /* a later event has the whole list again */
    json->begun |= (uint64_t)1 << field->slot;
    usage_report_note(pass->report, field, json->number + (field->is_repeated ? *count : 0));
    json->has_counts = true;
    json->in_number = false;
    json->field = NULL;
}

static void read_punctuation(struct pass *pass, char c)
{
    struct usage_json *json = pass->json;
    if (json->in_number)
        end_number(pass);
    if (c == '{' || c == '[') {
        open_bracket(pass, c);
    } else if (json->depth == 0) {
        return;
    } else if (c == '}' || c == ']') {
        json->depth--;
        json->expects_key = false;
    } else if (c == ',') {
        json->expects_key = is_in_object(json);
        json->field = json->open[json->depth - 1];
    } else if (c == ':') {
        json->expects_key = false;
    } else if (c == '"') {
        json->skim.in_string = true;
        json->text.cap = WRAPPED_MAX;
        buffer_truncate(&json->text, 0);
    }
}

/* Stops early, and says true, after a wrapped event. */
static bool read_on(struct pass *pass, struct slice *bytes)
{
    struct usage_json *json = pass->json;
    while (bytes->len > 0) {
        size_t taken = 1;
        bool was_in_string = json->skim.depth <= 1 && json->skim.in_string;
        if (json->skim.depth > 1)
            taken = json_skim_nested(&json->skim, *bytes);
        else if (was_in_string)
            taken = read_string(pass, *bytes);
        else if (json->depth > 0 && ascii_is_digit(bytes->ptr[0]))
            read_digit(json, bytes->ptr[0]);
        else
            read_punctuation(pass, bytes->ptr[0]);
        *bytes = slice_from(*bytes, taken);
        if (was_in_string && !json->skim.in_string && has_role(json, ROLE_WRAPPED) && !json->text.failed)
            return true;
    }
    return false;
}

static void read_wrapped(const struct pass *outer)
{
    struct usage_json json = { 0 };
    struct pass pass = { &json, outer->formats, outer->report };
    struct buffer event = { 0 };
    if (base64_decode(slice_head(buffer_slice(&outer->json->text), outer->json->text.len - 1), &event)) {
        for (struct slice rest = buffer_slice(&event); rest.len > 0;)
            read_on(&pass, &rest);
    }
    buffer_free(&event);
    buffer_free(&json.text);
}

void usage_json_pass(struct usage_json *json, const struct usage_formats *formats, struct slice bytes,
                     struct usage_report *report)
{
    struct pass pass = { json, formats, report };
    while (read_on(&pass, &bytes))
        read_wrapped(&pass);
}
