/* The fields of responses that look like keys. Schemas may refer to each other, so each is visited once. */
#include "api.h"

#include <stdio.h>

struct search {
    struct api *api;
    bool is_deep;  /* it looks at every field, and not only at those of what is returned */
    json_t *queue; /* of schemas */
    json_t *seen;  /* an object, whose keys are their addresses */
    bool has_key;
    struct error *error;
};

static MUST_USE bool enqueue(struct search *search, json_t *schema)
{
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)schema);
    if (json_is_object(schema) && !json_object_get(search->seen, address)) {
        json_object_set_new(search->seen, address, json_true());
        json_array_append(search->queue, schema);
    }
    return api_count_step(search->api, search->error);
}

static bool may_be_text(const json_t *schema)
{
    const char *type = json_string_value(json_object_get(schema, "type"));
    return type ? strcmp(type, "string") == 0 : !json_object_get(schema, "properties");
}

static MUST_USE bool visit_field(struct search *search, const char *name, json_t *schema)
{
    const struct vocabulary *vocabulary = &search->api->vocabulary;
    json_t *resolved = schema;
    struct words words;
    if (!api_count_step(search->api, search->error) ||
        !document_resolve(search->api->root, &resolved, search->error))
        return false;
    words_split(slice_of(name), &words);
    bool is_key = may_be_text(resolved) && words_find(&words, vocabulary, WORDS_KEY_FIELDS, WORD_ALONE);
    search->has_key |= is_key;
    if (!search->is_deep)
        return !words_find(&words, vocabulary, WORDS_WRAPPERS, WORD_ALONE) || enqueue(search, schema);
    if (is_key || (may_be_text(resolved) && words_find(&words, vocabulary, WORDS_MASKED, WORD_LAST) &&
                   !words_find(&words, vocabulary, WORDS_NOT_MASKED, WORD_ANYWHERE)))
        json_object_set_new(search->api->masked, name, json_true());
    return enqueue(search, schema);
}

static MUST_USE bool visit(struct search *search, json_t *schema)
{
    static const char *const parts[] = { "allOf",       "anyOf", "oneOf",
                                         "prefixItems", "items", "additionalProperties",
                                         "then",        "else" };
    json_t *target, *last = schema, *field;
    if (!document_resolve(search->api->root, &last, search->error) ||
        !document_follow(search->api->root, schema, &target, search->error) ||
        (target && !enqueue(search, target)))
        return false;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        json_t *part = json_object_get(schema, parts[i]);
        if (json_is_object(part) && !enqueue(search, part))
            return false;
        for (size_t j = 0; j < json_array_size(part); j++) {
            if (!enqueue(search, json_array_get(part, j)))
                return false;
        }
    }
    const char *name;
    json_object_foreach(json_object_get(schema, "properties"), name, field) {
        if (!visit_field(search, name, field))
            return false;
    }
    return true;
}

/* Swagger 2 has one schema, and OpenAPI 3 one for each type of content. */
static MUST_USE bool enqueue_response(struct search *search, json_t *response)
{
    const char *type;
    json_t *content;
    if (!document_resolve(search->api->root, &response, search->error) ||
        !enqueue(search, json_object_get(response, "schema")))
        return false;
    json_object_foreach(json_object_get(response, "content"), type, content) {
        if (!document_resolve(search->api->root, &content, search->error) ||
            !enqueue(search, json_object_get(content, "schema")))
            return false;
    }
    return true;
}

/* `default` describes errors, unless it stands alone. */
static MUST_USE bool search_responses(struct search *search, const struct operation *operation)
{
    json_t *responses = json_object_get(operation->node, "responses"), *response;
    const char *status;
    if (!document_resolve(search->api->root, &responses, search->error))
        return false;
    json_object_foreach(responses, status, response) {
        bool is_success =
            status[0] == '2' || (strcmp(status, "default") == 0 && json_object_size(responses) == 1);
        bool is_wanted = is_success || (search->is_deep && status[0] != 'x');
        if (!api_count_step(search->api, search->error) || (is_wanted && !enqueue_response(search, response)))
            return false;
    }
    for (size_t i = 0; i < json_array_size(search->queue); i++) {
        if (!visit(search, json_array_get(search->queue, i)))
            return false;
    }
    json_array_clear(search->queue);
    return true;
}

bool api_answers_with_key(struct api *api, const struct operation *operation, bool *has_key,
                          struct error *error)
{
    struct search search = { .api = api, .queue = json_array(), .seen = json_object(), .error = error };
    bool ok = search_responses(&search, operation);
    *has_key = search.has_key;
    json_decref(search.queue);
    json_decref(search.seen);
    return ok;
}

bool api_find_masked_fields(struct api *api, struct error *error)
{
    struct search search = {
        .api = api, .is_deep = true, .queue = json_array(), .seen = json_object(), .error = error
    };
    bool ok = true;
    for (size_t i = 0; ok && i < api->operations.count; i++)
        ok = api->operations.items[i].left_out || search_responses(&search, &api->operations.items[i]);
    json_decref(search.queue);
    json_decref(search.seen);
    return ok;
}
