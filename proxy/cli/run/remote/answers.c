/* What is taken from a remote server's answers. Each is built anew from the parts that are known. */
#include "internal.h"

#include "cli/target.h"

enum { ITEMS_MAX = 512, TEXT_MAX = 32 * 1024, WORD_MAX = 1024 };

static bool is_plain_text(const json_t *value)
{
    struct slice text = slice_of_json(value);
    return text.ptr && text.len <= TEXT_MAX && !slice_has(text, '\0');
}

static json_t *take_texts(const json_t *list)
{
    json_t *texts = json_array();
    for (size_t i = 0; i < size_min(json_array_size(list), ITEMS_MAX); i++) {
        if (is_plain_text(json_array_get(list, i)))
            json_array_append(texts, json_array_get(list, i));
    }
    return texts;
}

static bool is_word_character(char c)
{
    return c > ' ' && c < 0x7f;
}

static bool is_word(struct slice text)
{
    return text.len > 0 && text.len <= WORD_MAX && slice_all(text, is_word_character);
}

/* The jail is planned by HOME and TERM, so those are this machine's to say. */
static bool may_be_set(struct slice name)
{
    return is_word(name) && !slice_has(name, '=') && !target_is_variable(name) &&
           !slice_equal(name, SLICE("HOME")) && !slice_equal(name, SLICE("TERM"));
}

static json_t *take_variables(json_t *sent)
{
    json_t *variables = json_object(), *value;
    const char *name;
    json_object_foreach(sent, name, value) {
        if (may_be_set(slice_of(name)) && is_plain_text(value) && json_object_size(variables) < ITEMS_MAX)
            json_object_set(variables, name, value);
    }
    return variables;
}

static json_t *take_git_logins(const json_t *list)
{
    json_t *logins = json_array();
    for (size_t i = 0; i < size_min(json_array_size(list), ITEMS_MAX); i++) {
        json_t *login = json_array_get(list, i);
        if (is_word(slice_at(login, "host")) && is_word(slice_at(login, "user")) &&
            is_word(slice_at(login, "password")))
            json_array_append(logins, login);
    }
    return logins;
}

json_t *answer_take_sandbox(const json_t *answer, struct error *error)
{
    static const char *const lists[] = { "other_ports", "captured", "credentials_lost", "credentials_to_add",
                                         "credentials_without_key" };
    if (!name_is_valid(slice_at(answer, "name"))) {
        error_format(error, "the server gave the sandbox no valid name");
        return NULL;
    }
    json_t *sandbox = json_pack("{ss ss so so}", "name", text_at(answer, "name"), "state",
                                text_is(answer, "state", "paused") ? "paused" : "active", "variables",
                                take_variables(json_object_get(answer, "variables")), "git_logins",
                                take_git_logins(json_object_get(answer, "git_logins")));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_object_set_new(sandbox, lists[i], take_texts(json_object_get(answer, lists[i])));
    return sandbox;
}
