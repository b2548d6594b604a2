/* [service NAME], which becomes the credential and the rules of its preset, as if they had been written out.
 */
#include "template.h"

/* What a service may change about its preset's credential, beside where its key comes from. */
static const char *const credential_keys[] = { "env",  "prefix", "add",      "foreign",
                                               "rate", "budget", "per_owner" };

struct expansion {
    struct service *service;
    const struct ini_section *written;
    struct preset preset;
    struct arguments arguments;
    struct ini_section overrides;
};

static bool is_value_character(char c)
{
    return !ascii_is_one_of(c, " \t\",{}");
}

static void note_variables(struct loader *loader, const struct preset_parameter *parameter, struct slice item)
{
    if (parameter->choices.count > 0)
        LOADER_ERROR(loader,
                     "'%s' chooses the service's rules as the policy is read, so it takes no variable: "
                     "write a [service] and a profile for each choice",
                     parameter->name);
    else if (parameter->segments > 0 || parameter->refused_endings.count > 0)
        loader_demand(loader, &parameter_demand, item, parameter);
    else
        loader_compile_variables(loader, item, TEXT_DELIMITER);
}

static void read_argument(struct loader *loader, const struct preset_parameter *parameter,
                          const struct ini_entry *entry, struct argument *argument)
{
    if (argument->line == 0)
        argument->values = (struct strings){ 0 };
    argument->line = entry->line;
    struct slice list = entry->value;
    for (struct slice item; ini_take_item(&list, loader->arena, &item);) {
        if (item.len == 0 || !slice_all(loader_sample(loader, item), is_value_character))
            LOADER_ERROR(
                loader,
                "'%.*s' cannot be a value of '%s': separate values with commas, and use no spaces or braces, except in a {variable}",
                SLICE_ARG(item), parameter->name);
        else
            read_texts(loader, item, &argument->values);
        if (variable_first_name(item).len > 0)
            note_variables(loader, parameter, item);
    }
    if (entry->value.len == 0)
        LOADER_ERROR(loader, "'%s' has no value", parameter->name);
    if (parameter->choices.count == 0 || argument->values.count == 0 ||
        variable_first_name(entry->value).len > 0)
        return;
    const char **words = arena_alloc(loader->arena, (parameter->choices.count + 1) * sizeof *words);
    if (argument->values.count > 1)
        LOADER_ERROR(loader, "'%s' takes one value", parameter->name);
    else if (words)
        loader_choose(loader, slice_of(argument->values.items[0]),
                      memcpy(words, parameter->choices.items, parameter->choices.count * sizeof *words));
}

static void read_entry(struct loader *loader, struct expansion *expansion, const struct ini_entry *entry)
{
    struct suggestion suggestion = { .typed = entry->key };
    suggestion_offer(&suggestion, "preset");
    for (size_t i = 0; i < expansion->preset.parameters.count; i++) {
        const struct preset_parameter *parameter = expansion->preset.parameters.items[i];
        suggestion_offer(&suggestion, parameter->name);
        if (i < expansion->arguments.count && slice_equal_nocase(entry->key, slice_of(parameter->name))) {
            read_argument(loader, parameter, entry, &expansion->arguments.items[i]);
            return;
        }
    }
    if (key_is_about_source(entry->key)) {
        ARENA_PUSH(loader->arena, &expansion->overrides.entries, *entry);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(credential_keys); i++) {
        suggestion_offer(&suggestion, credential_keys[i]);
        if (slice_equal_nocase(entry->key, slice_of(credential_keys[i]))) {
            ARENA_PUSH(loader->arena, &expansion->overrides.entries, *entry);
            return;
        }
    }
    if (entry != ini_find(expansion->written, SLICE("preset")))
        LOADER_ERROR(loader, "unknown or repeated key '%.*s' in [service %s]; the nearest is '%s'",
                     SLICE_ARG(entry->key), expansion->service->name, suggestion.nearest);
}

static void read_arguments(struct loader *loader, struct expansion *expansion)
{
    const struct ini_section *written = expansion->written;
    for (size_t i = 0; i < expansion->preset.parameters.count; i++) {
        const struct preset_parameter *parameter = expansion->preset.parameters.items[i];
        ARENA_PUSH(loader->arena, &expansion->arguments,
                   ((struct argument){ parameter->name, parameter->fallback, 0 }));
        loader->at = written->location;
        if (parameter->is_required && !ini_find(written, slice_of(parameter->name)))
            LOADER_ERROR(loader, "[service %s] needs '%s': %s", expansion->service->name, parameter->name,
                         parameter->help);
    }
    struct argument own_name = { .name = "name" };
    ARENA_PUSH(loader->arena, &own_name.values, expansion->service->name);
    ARENA_PUSH(loader->arena, &expansion->arguments, own_name);
    for (size_t i = 0; i < written->entries.count && !loader->arena->failed; i++) {
        loader->at = (struct location){ written->location.file, written->entries.items[i].line };
        read_entry(loader, expansion, &written->entries.items[i]);
    }
}

static void add_credential(struct loader *loader, struct expansion *expansion, struct ini_section filled,
                           struct ini_sections *made)
{
    struct ini_section *section = &expansion->overrides;
    size_t overridden = section->entries.count;
    for (size_t i = 0; i < filled.entries.count; i++) {
        const struct ini_entry *given = ini_find(section, filled.entries.items[i].key);
        if (!given || given >= section->entries.items + overridden)
            ARENA_PUSH(loader->arena, &section->entries, filled.entries.items[i]);
    }
    filled.name = slice_of(expansion->service->name);
    filled.entries = section->entries;
    ARENA_PUSH(loader->arena, made, filled);
}

static void add_rules(struct loader *loader, const struct expansion *expansion, struct ini_sections repeated,
                      const struct location *blame, struct ini_sections *made)
{
    for (size_t i = 0; i < repeated.count; i++) {
        struct ini_section rule = template_fill(loader, &repeated.items[i], &expansion->arguments, blame);
        rule.name = loader_printf(loader, "%s.%.*s", expansion->service->name, SLICE_ARG(rule.name));
        rule.service = expansion->service;
        ARENA_PUSH(loader->arena, made, rule);
    }
}

static void expand(struct loader *loader, struct expansion *expansion, const struct ini_sections *templates,
                   struct ini_sections *made)
{
    struct service *service = expansion->service;
    const struct location *blame = service->preset ? &service->location : NULL;
    /* A fault in a rule is reported where the user can mend it. */
    const struct location *rule_blame = service->has_preset_file ? NULL : blame;
    struct ini_section credential = { 0 }; /* of all such sections that apply */
    for (size_t i = 0; i < templates->count; i++) {
        const struct ini_section *template = &templates->items[i];
        bool is_rule = ini_is_kind(template, "rule");
        if ((!is_rule && !ini_is_kind(template, "credential")) ||
            !template_applies(loader, template, &expansion->arguments))
            continue;
        struct ini_section whole =
            template_with_shared_lines(loader, templates, template, &expansion->arguments);
        if (is_rule) {
            add_rules(loader, expansion, template_repeat(loader, templates, &whole), rule_blame, made);
            continue;
        }
        struct ini_section filled = template_fill(loader, &whole, &expansion->arguments, blame);
        if (credential.entries.count == 0) {
            credential = filled;
        } else {
            for (size_t j = 0; j < filled.entries.count; j++)
                ARENA_PUSH(loader->arena, &credential.entries, filled.entries.items[j]);
        }
    }
    if (credential.entries.count > 0)
        add_credential(loader, expansion, credential, made);
    else if (expansion->overrides.entries.count > 0)
        diagnostics_error(loader->diagnostics, service->location,
                          "service '%s' has no key, so it takes no '%.*s'", service->name,
                          SLICE_ARG(expansion->overrides.entries.items[0].key));
}

static bool find_templates(struct loader *loader, const struct ini_section *written, struct service *service,
                           struct ini_sections *templates)
{
    const struct ini_entry *named = ini_find(written, SLICE("preset"));
    struct error error;
    struct slice name = named ? ini_unquote(named->value) : written->name;
    loader->at.line = named ? named->line : loader->at.line;
    if (slice_skip_nocase(&name, SLICE("file:"))) {
        service->preset = loader_read_preset_file(loader, name, templates);
        service->has_preset_file = service->preset != NULL;
        return service->has_preset_file;
    }
    service->preset = preset_find(name, &error);
    if (service->preset)
        ini_read(service->preset->name, service->preset->text, loader->arena, templates, loader->diagnostics);
    else
        LOADER_ERROR(loader, "%s", error.text);
    return service->preset != NULL;
}

void *expand_service(struct loader *loader, const struct ini_section *written, struct ini_sections *made)
{
    struct service *service = arena_alloc(loader->arena, sizeof *service);
    if (!service)
        return NULL;
    *service =
        (struct service){ .name = arena_string(loader->arena, written->name), .location = written->location };
    ARENA_PUSH(loader->arena, &loader_policy(loader)->services, (const struct service *)service);

    policy_loader(loader)->wanted = &service->wanted;
    size_t errors = loader->diagnostics->errors;
    struct ini_sections templates = policy_loader(loader)->own_preset;
    struct expansion expansion = { .service = service, .written = written };
    if (templates.count > 0 || find_templates(loader, written, service, &templates)) {
        expansion.preset = loader_read_preset(loader, &templates);
        service->counts_usage = expansion.preset.counts_usage;
        templates = template_with_includes(loader, &templates, &expansion.preset);
        read_arguments(loader, &expansion);
    }
    service->is_faulty = loader->diagnostics->errors > errors || loader->arena->failed;
    if (!service->is_faulty)
        expand(loader, &expansion, &templates, made);
    return service;
}
