#include "cli/command.h"
#include "cli/print.h"

#include "keygate/admin/views.h"

#include <stdio.h>

static json_t *view_preset(const struct preset_file *file)
{
    struct diagnostics ignored = { 0 };
    struct preset preset = preset_describe(file, &ignored.arena, &ignored);
    json_t *parameters = json_array();
    for (size_t i = 0; i < preset.parameters.count; i++) {
        const struct preset_parameter *each = preset.parameters.items[i];
        json_array_append_new(parameters,
                              json_pack("{ss ss? sb so so}", "name", each->name, "help", each->help,
                                        "required", each->is_required, "default", view_texts(each->fallback),
                                        "choices", view_texts(each->choices)));
    }
    json_t *view =
        json_pack("{ss ss? so}", "name", file->name, "summary", preset.summary, "parameters", parameters);
    diagnostics_free(&ignored);
    return view;
}

static void print_list(const json_t *presets)
{
    json_t *rows = json_pack("[[sss]]", "NAME", "PARAMETERS", "COVERS");
    for (size_t i = 0; i < json_array_size(presets); i++) {
        const json_t *preset = json_array_get(presets, i),
                     *parameters = json_object_get(preset, "parameters");
        json_t *names = json_array();
        for (size_t j = 0; j < json_array_size(parameters); j++)
            json_array_append(names, json_object_get(json_array_get(parameters, j), "name"));
        json_array_append_new(
            rows, json_pack("[sos]", text_at(preset, "name"), joined(names), text_at(preset, "summary")));
        json_decref(names);
    }
    print_table(rows);
}

static enum status show_one(const struct invocation *invocation)
{
    struct error error;
    struct slice name = slice_of(invocation->arguments[0]);
    const struct preset_file *file = preset_find_shared(name);
    if (!file)
        file = preset_find(name, &error);
    if (!file)
        return usage_error(invocation, "%s", error.text);
    if (!invocation->json)
        return fwrite(file->text.ptr, file->text.len, 1, stdout) == 1 ? STATUS_DONE : STATUS_FAILED;
    json_t *view = view_preset(file);
    json_object_set_new(view, "text", view_text(file->text));
    print_json(view);
    json_decref(view);
    return STATUS_DONE;
}

static enum status run(const struct invocation *invocation)
{
    if (invocation->arguments[0])
        return show_one(invocation);
    json_t *presets = json_array();
    for (const struct preset_file *file = preset_files; file->name; file++)
        json_array_append_new(presets, view_preset(file));
    (invocation->json ? print_json : print_list)(presets);
    json_decref(presets);
    return STATUS_DONE;
}

const struct command presets_command = {
    .name = "presets",
    .arguments = "[NAME]",
    .summary = "List the built-in presets, or print one",
    .details = "To use one, write [service NAME] in the policy, and NAME among a profile's rules.",
    .example = "keygate presets github",
    .run = run,
};
