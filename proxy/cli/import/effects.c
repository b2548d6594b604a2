/* What an operation does, by its method and its words. Words can only raise the method's effect. */
#include "api.h"

#include "keygate/base/encoding.h"

struct names {
    struct words path, id, verb; /* the verb is the summary's first word */
};

static bool has(const struct api *api, const struct words *words, enum word_list list, enum word_match match)
{
    return words_find(words, &api->vocabulary, list, match) != NULL;
}

/* The names of a path's parameters say nothing of what it does. */
static void split_names(const struct operation *operation, struct names *names)
{
    struct buffer literal = { 0 };
    struct slice rest = operation->written, before, name;
    while (slice_take_until(&rest, '{', &before)) {
        percent_decode(before, &literal);
        buffer_add_byte(&literal, '/');
        IGNORE_RESULT(slice_take_until(&rest, '}', &name)); /* without one, the rest is literal */
    }
    percent_decode(rest, &literal);
    words_split(buffer_slice(&literal), &names->path);
    buffer_free(&literal);
    words_split(slice_at(operation->node, "operationId"), &names->id);
    struct slice summary = slice_trim(slice_at(operation->node, "summary"));
    words_split(slice_take_while(&summary, ascii_is_letter), &names->verb);
}

static enum effect higher(enum effect one, enum effect other)
{
    return one > other ? one : other;
}

static enum effect effect_of_words(const struct api *api, const struct words *words, enum word_match match)
{
    if (has(api, words, WORDS_DESTROYING, match))
        return EFFECT_IRREVERSIBLE;
    return has(api, words, WORDS_CHANGING, match) ? EFFECT_SUBMIT : EFFECT_READ;
}

/* As in GET /api?action=delete. With no list of choices, it could do anything. */
static MUST_USE bool judge_selector(struct api *api, const json_t *choices, enum effect *effect,
                                    struct error *error)
{
    if (json_array_size(choices) == 0)
        *effect = EFFECT_IRREVERSIBLE;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        if (!api_count_step(api, error))
            return false;
        struct words words;
        words_split(slice_of_json(json_array_get(choices, i)), &words);
        *effect = higher(*effect, effect_of_words(api, &words, WORD_ANYWHERE));
    }
    return true;
}

static MUST_USE bool judge_parameters(struct api *api, const json_t *parameters, enum effect *effect,
                                      struct error *error)
{
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *parameter = json_array_get(parameters, i);
        if (!api_count_step(api, error) || !document_resolve(api->root, &parameter, error))
            return false;
        struct words name;
        words_split(slice_at(parameter, "name"), &name);
        if (!has(api, &name, WORDS_SELECTORS, WORD_ALONE) ||
            !(text_is(parameter, "in", "query") || text_is(parameter, "in", "path")))
            continue;
        json_t *schema = json_object_get(parameter, "schema");
        if (!document_resolve(api->root, &schema, error) ||
            !judge_selector(api, json_object_get(schema ? schema : parameter, "enum"), effect, error))
            return false;
    }
    return true;
}

static enum effect effect_of_safe_method(const struct api *api, const struct names *names)
{
    struct words id = names->id;
    const char *reading = words_find(&id, &api->vocabulary, WORDS_READING, WORD_ANYWHERE);
    if (reading && !has(api, &id, WORDS_JOINING, WORD_ANYWHERE))
        id.text[reading - id.text + 1] = '\0';
    return higher(
        effect_of_words(api, &names->path, WORD_ANYWHERE),
        higher(effect_of_words(api, &id, WORD_ANYWHERE), effect_of_words(api, &names->verb, WORD_OR_PLURAL)));
}

static bool cannot_be_undone(const struct api *api, const struct words *words)
{
    return has(api, words, WORDS_DESTROYING, WORD_OR_PLURAL) ||
           has(api, words, WORDS_MONEY, WORD_OR_PLURAL) || has(api, words, WORDS_ACCESS, WORD_OR_PLURAL);
}

static bool has_method(const struct operation *operation, const char *method)
{
    return strcmp(operation->method, method) == 0;
}

static enum effect effect_of(const struct api *api, const struct operation *operation,
                             const struct names *names)
{
    if (has_method(operation, "GET") || has_method(operation, "HEAD") || has_method(operation, "QUERY"))
        return effect_of_safe_method(api, names);
    if (has_method(operation, "OPTIONS"))
        return effect_of_words(api, &names->path, WORD_ANYWHERE);
    if (has_method(operation, "DELETE") || cannot_be_undone(api, &names->path) ||
        cannot_be_undone(api, &names->id) || cannot_be_undone(api, &names->verb))
        return EFFECT_IRREVERSIBLE;
    return EFFECT_SUBMIT;
}

bool api_judge(struct api *api, struct operation *operation, struct error *error)
{
    struct names names;
    split_names(operation, &names);
    operation->effect = effect_of(api, operation, &names);
    if (!judge_parameters(api, operation->shared_parameters, &operation->effect, error) ||
        !judge_parameters(api, json_object_get(operation->node, "parameters"), &operation->effect, error) ||
        !api_answers_with_key(api, operation, &operation->handles_keys, error))
        return false;
    if (operation->handles_keys)
        operation->left_out = "its response seems to hold a key";
    if (has(api, &names.path, WORDS_KEY_PATHS, WORD_OR_PLURAL) ||
        has(api, &names.id, WORDS_KEY_IDS, WORD_OR_PLURAL)) {
        operation->handles_keys = true;
        operation->left_out = "its name suggests that it makes or shows keys";
    }
    return true;
}
