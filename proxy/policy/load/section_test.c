/* [test NAME] */
#include "loader.h"

#include "keygate/os/file.h"

static void read_request(struct loader *loader, struct slice value, void *field)
{
    struct policy_test *test = field;
    struct slice url = value, method = slice_next(&url, ' ');
    test->method = arena_string(loader->arena, method);
    test->url = arena_string(loader->arena, slice_trim(url));
    if (!is_token(method) || url.len == 0)
        LOADER_ERROR(loader,
                     "'%.*s' is not a method and a URL, such as GET https://api.example.com/v1/models",
                     SLICE_ARG(value));
}

/* The file is read when the test runs, so that a server does not need it. */
static void read_body(struct loader *loader, struct slice value, void *field)
{
    struct policy_test *test = field;
    if (slice_skip_nocase(&value, SLICE("file:"))) {
        struct file_path folder = file_path_folder(loader->at.file);
        read_text(loader,
                  slice_of(file_path_join(folder.text, arena_string(loader->arena, slice_trim(value))).text),
                  &test->body_path);
        read_texts(loader, slice_of(test->body_path), &loader_policy(loader)->named_files);
    } else {
        read_text(loader, value, &test->body);
    }
}

static void read_profile(struct loader *loader, struct slice value, void *field)
{
    ((struct policy_test *)field)->profile =
        loader_find(loader, &loader_policy(loader)->named_profiles, "profile", value);
}

static void read_expect(struct loader *loader, struct slice value, void *field)
{
    const char *words[DECISIONS + 1] = { 0 };
    for (enum decision each = 0; each < DECISIONS; each++)
        words[each] = decision_name(each);
    *(const char **)field = words[loader_choose(loader, value, words)];
}

static void *begin_test(struct loader *loader, const char *name)
{
    struct policy_test *test = arena_alloc(loader->arena, sizeof *test);
    if (test) {
        *test = (struct policy_test){ .name = name, .location = loader->at };
        ARENA_PUSH(loader->arena, &loader_policy(loader)->tests, (const struct policy_test *)test);
    }
    return test;
}

static void end_test(struct loader *loader, void *object)
{
    struct policy_test *test = object;
    if (!test->profile && loader->diagnostics->errors == 0)
        read_profile(loader, SLICE("default"), test);
    if (test->pushes.count > 0 && (test->body || test->body_path))
        LOADER_ERROR(loader, "'push' makes the body, so it cannot go with 'body'");
}

#define AT(member) offsetof(struct policy_test, member)

static const struct key keys[] = {
    { "profile", KEY_SINGLE, read_profile, 0, "`default`", "The profile to judge by." },
    { "request", KEY_REQUIRED_SINGLE, read_request, 0, NULL, "The request, as `METHOD URL`." },
    { "header", KEY_LINES, read_texts, AT(headers), NULL, "A header of the request, as `Name: value`." },
    { "body", KEY_SINGLE, read_body, 0, NULL, "The request's body: text on one line, or `file:PATH`." },
    { "push", KEY_LIST, read_texts, AT(pushes), NULL,
      "Refs that make the body a git push. `:REF` deletes one." },
    { "set", KEY_LIST, read_texts, AT(assignments), NULL,
      "Values for the profile's variables, as `NAME=VALUE`." },
    { "address", KEY_SINGLE, read_text, AT(address), NULL,
      "The address that the host's name is taken to resolve to." },
    { "ceiling", KEY_SINGLE, read_effect, AT(ceiling), NULL, "The sandbox's ceiling." },
    { "expect", KEY_REQUIRED_SINGLE, read_expect, AT(decision), NULL,
      "The decision that the request must get: `allow`, `deny`, `log`, `tunnel`, `ask`, `queue` or `mock`." },
    { "code", KEY_SINGLE, read_text, AT(code), "any", "The code that the refusal must have." },
    { "rule", KEY_SINGLE, read_text, AT(rule), "any", "The rule that must apply." },
    { "effect", KEY_SINGLE, read_effect, AT(effect), "any", "The effect that the request must have." },
    { 0 },
};

const struct section_kind test_section = {
    .name = "test",
    .heading = "[test NAME]",
    .description =
        "A request and the decision that you expect for it, which `keygate test` checks. A preset's own "
        "tests run against its sample services, not yours.",
    .includable = true,
    .keys = keys,
    .begin = begin_test,
    .end = end_test,
};
