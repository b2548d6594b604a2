#include "api.h"
#include "cli/command.h"
#include "cli/print.h"

#include "keygate/admin/views.h"
#include "keygate/policy/policy.h"

#include <stdio.h>

enum { PRESET_MAX = 64 * 1024 * 1024 };

static MUST_USE bool check_version(const json_t *root, struct error *error)
{
    const json_t *openapi = json_object_get(root, "openapi"),
                 *version = openapi ? openapi : json_object_get(root, "swagger");
    struct slice text = slice_of_json(version);
    uint64_t major = 0;
    if (!version)
        return FAIL(error,
                    "it is no OpenAPI description, since it has neither 'openapi' nor 'swagger' at the top");
    if (!slice_to_number(slice_next(&text, '.'), UINT8_MAX, &major) && json_number_value(version) > 0 &&
        json_number_value(version) < UINT8_MAX)
        major = (uint64_t)json_number_value(version);
    return major == (openapi ? 3 : 2) || FAIL(error, "only OpenAPI 3 and Swagger 2 can be imported");
}

static MUST_USE bool read_api(struct api *api, const char *url, struct error *error)
{
    if (!check_version(api->root, error) || !api_choose_server(api, url, error) ||
        !api_read_operations(api, error))
        return false;
    for (size_t i = 0; i < api->operations.count; i++) {
        if (!api_judge(api, &api->operations.items[i], error))
            return false;
    }
    api_settle_overlaps(api);
    if (api_hosts(api).count == 0)
        return FAIL(error, "every operation would be left out, the first since %s",
                    api->operations.items[0].left_out);
    return api_find_masked_fields(api, error);
}

/* A preset that does not load is never printed. */
static MUST_USE bool check_preset(const struct buffer *text, struct error *error)
{
    if (text->failed)
        return FAIL(error, "its preset would be too large; import a part of it");
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = policy_compile("the preset", buffer_slice(text), &diagnostics);
    bool is_valid = policy != NULL;
    if (!is_valid)
        print_diagnostics(&diagnostics);
    policy_free(policy);
    diagnostics_free(&diagnostics);
    return is_valid || FAIL(error, "no valid preset can be made of it");
}

static enum status print_preset(const struct invocation *invocation, struct api *api, struct slice text)
{
    int counts[EFFECTS] = { 0 };
    for (size_t i = 0; i < api->operations.count; i++)
        counts[api->operations.items[i].left_out ? EFFECT_UNSTATED : api->operations.items[i].effect]++;
    json_t *view =
        json_pack("{so si si si si so}", "hosts", view_texts(api_hosts(api)), "read", counts[EFFECT_READ],
                  "submit", counts[EFFECT_SUBMIT], "irreversible", counts[EFFECT_IRREVERSIBLE], "left_out",
                  counts[EFFECT_UNSTATED], "text", view_text(text));
    bool is_written = true;
    if (invocation->json) {
        print_json(view);
    } else {
        json_t *hosts = joined_whole(json_object_get(view, "hosts"));
        is_written = fwrite(text.ptr, text.len, 1, stdout) == 1;
        complain("%d read, %d submit, %d irreversible, %d left out. The key goes to %s.", counts[EFFECT_READ],
                 counts[EFFECT_SUBMIT], counts[EFFECT_IRREVERSIBLE], counts[EFFECT_UNSTATED],
                 json_string_value(hosts));
        complain("Read the preset, then name its file under a [service] with 'preset = file:PATH'.");
        json_decref(hosts);
    }
    json_decref(view);
    return is_written ? STATUS_DONE : STATUS_FAILED;
}

static enum status run(const struct invocation *invocation)
{
    struct error error;
    struct api api = { .root = document_read(invocation->arguments[0], &error) };
    if (!api.root)
        return failure(&error);
    api.vocabulary = vocabulary_read(&api.arena);
    api.masked = json_object();
    struct buffer text = { .cap = PRESET_MAX };
    bool ok = read_api(&api, option_value(invocation, "url"), &error);
    if (ok)
        api_write_preset(&api, &text);
    ok = ok && check_preset(&text, &error);
    if (!ok)
        error_format(&error, "%s: %s", invocation->arguments[0], error.text);
    enum status status = ok ? print_preset(invocation, &api, buffer_slice(&text)) : failure(&error);
    buffer_free(&text);
    json_decref(api.masked);
    json_decref(api.root);
    arena_free(&api.arena);
    return status;
}

const struct command import_openapi_command = {
    .name = "import openapi",
    .arguments = "FILE",
    .summary = "Print a preset for the API that an OpenAPI file describes",
    .details =
        "FILE is OpenAPI 3 or Swagger 2, in JSON or YAML. Nothing else is read or fetched. Effects are judged by\n"
        "methods and words, so read the preset before you name it with `preset = file:PATH` in a [service].",
    .example = "keygate import openapi crm.yaml > crm.ini",
    .options =
        (const struct option[]){
            { "url", "URL", "The API's address, in place of the file's servers", false },
            { 0 },
        },
    .run = run,
};
