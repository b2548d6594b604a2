#include "keygate/inspect/model_call.h"

#include "keygate/base/encoding.h"
#include "keygate/base/glob.h"
#include "keygate/http/path.h"
#include "keygate/http/query.h"
#include "keygate/inspect/fields.h"
#include "keygate/inspect/media.h"

enum { OUTPUT_MAX = 100 * 1000 * 1000, COPIES_MAX = 10000, MESSAGE_VALUES_MAX = 1024 * 1024 };

#define ODD_MODEL "its model's name is too long, or has odd characters"
#define UNCLEAR "a field that decides its cost is repeated, misspelled or of the wrong type"

static const struct call_kind unknown_kind = { .has_output = true };

static const struct call_kind *kind_of_path(const struct usage_formats *formats, struct slice path)
{
    if (path.len > 1 && slice_ends_with(path, SLICE("/")))
        path.len--;
    for (size_t i = 0; i < formats->kinds.count; i++) {
        const struct call_kind *kind = &formats->kinds.items[i];
        for (size_t j = 0; j < kind->paths.count; j++) {
            if (glob_match_path(slice_of(kind->paths.items[j]), path, kind->counting == COUNTING_IMPOSSIBLE))
                return kind;
        }
    }
    return &unknown_kind;
}

static const struct call_kind *kind_of_reading(const struct usage_formats *formats, struct slice path,
                                               unsigned steps)
{
    struct buffer reading = { 0 };
    path_read(path, steps, &reading);
    const struct call_kind *kind = kind_of_path(formats, buffer_slice(&reading));
    buffer_free(&reading);
    return kind;
}

/* Some servers end a path at a semicolon, or at what another escape stands for. */
static bool escapes_only_slashes_and_colons(struct slice path)
{
    bool is_plain = !slice_has(path, ';');
    for (struct slice before; is_plain && slice_take_until(&path, '%', &before);)
        is_plain = slice_skip_nocase(&path, SLICE("2f")) || slice_skip_nocase(&path, SLICE("3a"));
    return is_plain;
}

/* A call is free only if it is however a server reads its path. */
static const struct call_kind *kind_of(const struct usage_formats *formats, const struct request *request)
{
    if (path_ambiguities(request->path) == 0)
        return kind_of_path(formats, request->path);
    const struct call_kind *kind =
        kind_of_reading(formats, request->path, PATH_READINGS - 1 - PATH_SPLIT_ESCAPED);
    if (kind->counting != COUNTING_FREE)
        return kind;
    bool is_free = escapes_only_slashes_and_colons(request->path);
    for (unsigned steps = 0; steps < PATH_READINGS && is_free; steps++)
        is_free = kind_of_reading(formats, request->path, steps)->counting == COUNTING_FREE;
    return is_free ? kind : &unknown_kind;
}

bool model_call_may_cost(const struct usage_formats *formats, struct inspection *body)
{
    const struct request *request = body->request;
    bool posts =
        slice_equal(request->method, SLICE("POST")) || slice_equal(request->method_override, SLICE("POST"));
    if (!posts && !request->wants_websocket)
        return false;
    if (!body->call_kind)
        body->call_kind = kind_of(formats, request);
    return body->call_kind->counting != COUNTING_FREE;
}

/* The first name stands, since a provider that takes one from the URL ignores the body's. */
static void note_model(struct model_call *call, struct slice name)
{
    if (!call->model[0] && !model_name_copy(name, call->model))
        call->uncountable = ODD_MODEL;
}

static void note_escaped_model(struct model_call *call, struct slice name)
{
    struct buffer decoded = { 0 };
    percent_decode(name, &decoded);
    note_model(call, buffer_slice(&decoded));
    buffer_free(&decoded);
}

static void read_path(const struct usage_formats *formats, struct slice written, struct model_call *call)
{
    struct buffer reading = { 0 };
    path_read(written, PATH_DECODE | PATH_MERGE_SLASHES, &reading);
    struct slice path = buffer_slice(&reading);
    while (path.len > 0 && !strings_contain(formats->model_after, slice_next(&path, '/')))
        continue;
    struct slice name = slice_next(&path, '/');
    /* Google's last segment is MODEL:METHOD. */
    const char *colon = path.len == 0 && name.len > 0 ? memrchr(name.ptr, ':', name.len) : NULL;
    note_escaped_model(call, colon ? slice_head(name, (size_t)(colon - name.ptr)) : name);
    if (reading.failed || (call->model[0] && (path_ambiguities(written) & PATH_DROP_PARAMETERS)))
        call->uncountable = UNCLEAR;
    buffer_free(&reading);
}

static bool is_named_in(const struct parameter *parameter, struct strings names)
{
    for (size_t i = 0; i < names.count; i++) {
        if (parameter_is_named(parameter, slice_of(names.items[i])) != NAME_DIFFERS)
            return true;
    }
    return false;
}

static void read_query(const struct usage_formats *formats, const struct request *request,
                       struct model_call *call)
{
    struct query_cursor cursor = { .rest = request->query };
    size_t models = 0;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (is_named_in(&parameter, formats->uncounted_parameters))
            call->uncountable = "it asks for an answer with fields left out";
        if (!is_named_in(&parameter, formats->model_parameters))
            continue;
        /* Elsewhere the body's name counts, and one here could only pose as a cheaper model. */
        if (request->wants_websocket && ++models == 1)
            note_escaped_model(call, parameter.value);
        else
            call->uncountable = UNCLEAR;
    }
}

/* Only the operation's name counts, since the client may choose a model's, or what follows a semicolon. */
static bool names_stream(struct slice path)
{
    size_t start = path.len;
    while (start > 0 && !ascii_is_one_of(path.ptr[start - 1], "/:"))
        start--;
    struct slice operation = slice_from(path, start);
    return !slice_has(path, ';') && !slice_has(operation, '%') &&
           slice_has_nocase(operation, SLICE("stream"));
}

void model_call_read_head(const struct usage_formats *formats, const struct request *request,
                          struct model_call *call)
{
    const struct call_kind *kind = kind_of(formats, request);
    *call = (struct model_call){ .copies = 1,
                                 .has_output = kind->has_output,
                                 .is_streamed = request->wants_websocket || names_stream(request->path) };
    read_path(formats, request->path, call);
    read_query(formats, request, call);
    for (size_t i = 0; i < formats->uncounted_headers.count; i++) {
        if (fields_find(request->fields, slice_of(formats->uncounted_headers.items[i])))
            call->uncountable = "it asks for an answer with fields left out";
    }
    if (kind->counting == COUNTING_IMPOSSIBLE)
        call->uncountable = "it starts work, such as a batch, whose usage its answer does not give";
}

struct reading {
    const struct json_index *index;
    struct model_call *call;
    uint64_t effort;
};

/* The text of the value, with any quotes; empty if it is absent or null. */
static struct slice value_at(struct reading *reading, struct slice pointer)
{
    const struct json_node *node = reading->index->nodes;
    while (node && pointer.len > 0) {
        struct json_name name = json_name_of(json_pointer_take(&pointer));
        if (node->opener != '{' || json_index_lacks_key(reading->index, &name))
            return SLICE("");
        if (!json_node_member(reading->index, node, &name, &node, &reading->effort)) {
            reading->call->uncountable = UNCLEAR;
            return SLICE("");
        }
    }
    return node && node->opener != 'n' ? json_node_text(reading->index, node) : SLICE("");
}

static struct buffer meaning_of(struct slice value)
{
    struct buffer meaning = { 0 };
    if (value.len > 0 && value.len <= (size_t)6 * MODEL_SIZE && !json_opens_with(value, '{') &&
        !json_opens_with(value, '['))
        json_write_meaning(value, &meaning);
    return meaning;
}

/* Lenient servers take 1 or "yes" for true, so only false is not. */
static bool passes_any(struct reading *reading, struct strings tests)
{
    bool passes = false;
    for (size_t i = 0; i < tests.count; i++) {
        struct slice test = slice_of(tests.items[i]),
                     pointer = slice_head(test, slice_find(test, SLICE("=")));
        struct slice wanted = slice_of(tests.items[i] + size_min(pointer.len + 1, test.len));
        struct slice value = value_at(reading, pointer);
        struct buffer meaning = meaning_of(value);
        if (wanted.len == 0 || slice_equal(wanted, SLICE("true")))
            passes |= value.len > 0 && !slice_equal(value, SLICE("false"));
        else
            passes |= slice_equal_nocase(buffer_slice(&meaning), wanted);
        buffer_free(&meaning);
    }
    return passes;
}

/* For what makes a call cheaper: only the very value will do. */
static bool surely_passes_any(struct reading *reading, struct strings tests)
{
    bool passes = false;
    for (size_t i = 0; i < tests.count; i++) {
        struct slice wanted = slice_of(tests.items[i]), pointer;
        passes |= slice_take_until(&wanted, '=', &pointer) && slice_equal(value_at(reading, pointer), wanted);
    }
    return passes;
}

/* 0 if there is none. False if one of them is not a whole number up to `most`. */
static bool find_highest(struct reading *reading, struct strings pointers, uint64_t most, uint64_t *highest)
{
    bool are_numbers = true;
    *highest = 0;
    for (size_t i = 0; i < pointers.count; i++) {
        struct slice value = value_at(reading, slice_of(pointers.items[i]));
        struct buffer meaning = meaning_of(value);
        uint64_t number = 0;
        are_numbers &= value.len == 0 || slice_to_number(buffer_slice(&meaning), most, &number);
        *highest = number > *highest ? number : *highest;
        buffer_free(&meaning);
    }
    return are_numbers;
}

static bool has_key(struct reading *reading, struct slice text)
{
    const struct json_index *index = reading->index;
    struct json_name name = json_name_of(text);
    if (json_index_lacks_key(index, &name))
        return false;
    for (const struct json_node *node = index->nodes, *member; node < index->nodes + index->count; node++) {
        if (node->opener != '{')
            continue;
        if (!json_node_member(index, node, &name, &member, &reading->effort) ||
            (member && member->opener != 'n'))
            return true;
    }
    return false;
}

/* Gives the work that it took. */
static uint64_t read_json(const struct usage_formats *formats, const struct request *request,
                          const struct json_index *index, struct model_call *call)
{
    struct reading reading = { index, call, 0 };
    call->bytes = index->nodes->end;
    for (size_t i = 0; i < formats->model_pointers.count; i++) {
        struct buffer name = meaning_of(value_at(&reading, slice_of(formats->model_pointers.items[i])));
        call->starts_call |= name.len > 0;
        note_model(call, buffer_slice(&name));
        buffer_free(&name);
    }
    if (!find_highest(&reading, kind_of(formats, request)->max_output, OUTPUT_MAX, &call->max_output))
        call->max_output = 0;
    if (!find_highest(&reading, formats->copies, COPIES_MAX, &call->copies))
        call->uncountable = UNCLEAR;
    call->copies += call->copies == 0;
    bool is_asked = passes_any(&reading, formats->starts);
    call->starts_session = call->starts_call && !is_asked;
    call->starts_call |= is_asked;
    call->is_streamed |= surely_passes_any(&reading, formats->streams);
    call->is_surcharged = passes_any(&reading, formats->surcharged);
    if (passes_any(&reading, formats->uncounted))
        call->uncountable = "it runs in the background, so its answer does not give its usage";
    for (size_t i = 0; i < formats->hidden_input.count && !call->has_hidden_input; i++)
        call->has_hidden_input = has_key(&reading, slice_of(formats->hidden_input.items[i]));
    return reading.effort;
}

struct form_reading {
    struct field_visitor visitor;
    struct model_call *call;
    size_t models;
};

static void visit_model(struct field_visitor *visitor, const struct field_value *value)
{
    struct form_reading *reading = CONTAINER_OF(visitor, struct form_reading, visitor);
    if (value->kind == FIELD_MISSING)
        return;
    note_model(reading->call, value->text);
    if (++reading->models > 1)
        reading->call->uncountable = UNCLEAR;
}

static struct obstacle read_form(const struct usage_formats *formats, struct inspection *body)
{
    struct form_reading reading = { { .visit = visit_model }, &body->model_call, 0 };
    struct obstacle obstacle = NO_OBSTACLE;
    for (size_t i = 0; i < formats->model_parameters.count && !obstacle.kind; i++)
        obstacle = form_field_visit(body, slice_of(formats->model_parameters.items[i]), &reading.visitor);
    body->model_call.has_hidden_input = true; /* its bytes are sound or pictures */
    return obstacle;
}

static struct obstacle read_body(const struct usage_formats *formats, struct inspection *body)
{
    struct slice root;
    if (media_of(body->request->fields) == MEDIA_MULTIPART)
        return read_form(formats, body);
    struct obstacle obstacle = inspection_index_json(body, &root);
    if (obstacle.kind || root.len == 0)
        return obstacle;
    return inspection_spend(body, read_json(formats, body->request, &body->json, &body->model_call));
}

bool model_call_read(const struct usage_formats *formats, struct inspection *body)
{
    struct model_call *call = &body->model_call;
    if (call->is_read)
        return true;
    model_call_read_head(formats, body->request, call);
    struct obstacle obstacle = call->uncountable ? NO_OBSTACLE : read_body(formats, body);
    if (obstacle.kind)
        call->uncountable = obstacle.cause;
    call->is_read = obstacle.kind != OBSTACLE_UNSEEN;
    return call->is_read;
}

void model_call_read_message(const struct usage_formats *formats, const struct request *request,
                             struct slice message, struct model_call *call)
{
    struct json_index index = { 0 };
    model_call_read_head(formats, request, call);
    if (!json_opens_with(json_skip_space(message), '{'))
        return;
    if (json_index_build(&index, message, MESSAGE_VALUES_MAX) == JSON_INDEXED)
        read_json(formats, request, &index, call);
    else
        call->uncountable = "a message is not valid JSON, or has too many parts";
    json_index_free(&index);
}
