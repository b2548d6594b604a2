/* What the tests of briefs share. */
#pragma once

#include "inspecting.h"

#include "keygate/base/encoding.h"
#include "keygate/brief/brief.h"
#include "keygate/inspect/text.h"

#define AS_FORM TYPED("application/x-www-form-urlencoded")
#define AS_MAIL TYPED("message/rfc822")

enum { BRIEF_TEXT_MAX = 12 * 1024 };

static inline const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    CHECK(text, name);
    return text;
}

/* `line` may be NULL for a plain POST. Checks what holds for every brief. */
static inline json_t *brief_under(const struct rule *rule, const char *line, const char *fields,
                                  struct slice body)
{
    struct specimen specimen = specimen_of(line, fields, body);
    json_t *brief = brief_new(rule, rule && rule->effect ? rule->effect : EFFECT_SUBMIT, specimen.request,
                              (struct slice){ specimen.body, body.len }, INSPECTION_LIMIT);
    CHECK(brief, "brief_new");
    assert_true(member_text(brief, "audience")[0] && member_text(brief, "impact")[0]);
    assert_true(strlen(member_text(brief, "audience")) + strlen(member_text(brief, "content")) <
                BRIEF_TEXT_MAX);
    char *written = json_dumps(brief, 0);
    json_t *read_back = json_loads(written, 0, NULL);
    CHECK(read_back, written);
    json_decref(read_back);
    free(written);
    specimen_free(&specimen);
    return brief;
}

/* `keys` are lines of a rule. */
static inline json_t *brief_of(const char *keys, const char *line, const char *fields, const char *body)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "[credential c]\nhost = a.test\n[rule r]\nhost = a.test\ncredential = c\n%s\n",
                  keys);
    struct policy *policy = policy_of(buffer_slice(&text));
    json_t *brief = brief_under(policy_rule(policy, "r"), line, fields, slice_of(body));
    policy_free(policy);
    buffer_free(&text);
    return brief;
}

#define CHECK_MEMBER(object, name, expected) CHECK_TEXT(slice_of(member_text(object, name)), expected)

/* Whether the member, written as JSON, has the text. */
static inline bool mentions(const json_t *object, const char *name, const char *part)
{
    char *written = json_dumps(json_object_get(object, name), JSON_ENCODE_ANY | JSON_COMPACT);
    bool has = contains(slice_of(written), part);
    free(written);
    return has;
}

static inline bool has_no_warning(const json_t *brief)
{
    return json_array_size(json_object_get(brief, "warnings")) == 0;
}

static inline struct buffer editable_of(const char *fields, struct slice body)
{
    struct specimen specimen = specimen_of(NULL, fields, body);
    struct buffer text = { 0 };
    if (!brief_editable(specimen.request, (struct slice){ specimen.body, body.len }, INSPECTION_LIMIT, &text))
        buffer_add_text(&text, "(none)");
    assert_true(text_is_plain(buffer_slice(&text)));
    specimen_free(&specimen);
    return text;
}

/* The new body, or "error: " and why. */
static inline struct buffer edited_to(const char *fields, struct slice body, struct slice edit)
{
    struct specimen specimen = specimen_of(NULL, fields, body);
    struct buffer edited = { 0 };
    struct error error;
    char *copy = exact_copy(edit);
    if (!brief_apply_edit(specimen.request, (struct slice){ specimen.body, body.len }, INSPECTION_LIMIT,
                          (struct slice){ copy, edit.len }, &edited, &error)) {
        buffer_printf(&edited, "error: %s", error.text);
        assert_true(text_is_plain(buffer_slice(&edited)));
    }
    free(copy);
    specimen_free(&specimen);
    return edited;
}
