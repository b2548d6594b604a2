/* Compiling patterns that have variables, and noting what they want of a sandbox's values. */
#include "condition.h"

static void add_name(struct loader *loader, struct strings *names, struct slice name)
{
    if (!strings_contain(*names, name))
        read_texts(loader, name, names);
}

struct slice loader_compile_variables(struct loader *loader, struct slice pattern, enum delimiter delimiter)
{
    struct buffer text = { 0 };
    struct slice rest = pattern, before;
    size_t growth = 0;
    for (struct rule_variable variable; variable_take(&rest, &before, &variable);) {
        buffer_add(&text, before);
        if (variable.form == FORM_LITERAL) {
            buffer_printf(&text, "{%.*s}", SLICE_ARG(variable.name));
            continue;
        }
        bool is_encoded = variable.form == FORM_ENCODED;
        buffer_printf(&text, "%c%.*s%s%c", (char)delimiter, SLICE_ARG(variable.name),
                      is_encoded ? ":encoded" : "", (char)delimiter);
        growth += is_encoded ? 2 * VALUE_MAX : VALUE_MAX; /* at most every other byte is a slash */
        add_name(loader, &policy_loader(loader)->wanted->names, variable.name);
        add_name(loader, &policy_loader(loader)->variables, variable.name);
    }
    if (rest.len == pattern.len)
        return pattern;
    buffer_add(&text, rest);
    if (growth > 0 && text.len + growth > GLOB_MAX)
        LOADER_ERROR(loader, "a pattern has at most %d bytes, counting %d for each variable", GLOB_MAX,
                     VALUE_MAX);
    return loader_keep(loader, &text);
}

struct slice loader_sample(struct loader *loader, struct slice pattern)
{
    struct buffer text = { 0 };
    struct slice rest = pattern, before;
    for (struct rule_variable variable; variable_take(&rest, &before, &variable);) {
        buffer_add(&text, before);
        buffer_add(&text, variable.form == FORM_LITERAL ? variable.written : SLICE("x"));
    }
    if (rest.len == pattern.len)
        return pattern;
    buffer_add(&text, rest);
    return loader_keep(loader, &text);
}

void loader_report_variable(struct loader *loader, struct slice name, const char *where)
{
    struct buffer keys = { 0 };
    const char *last = "path";
    for (size_t i = 0; condition_kind_at(i); i++) {
        const struct condition_kind *kind = condition_kind_at(i);
        if (!kind->takes_variables)
            continue;
        buffer_printf(&keys, ", %s", last);
        last = mismatch_key(kind->id);
    }
    LOADER_ERROR(loader,
                 "{%.*s} cannot be filled in %s, so write it out: "
                 "a variable goes only in the patterns of a rule's host%s and %s",
                 SLICE_ARG(name), where, buffer_string(&keys), last);
    buffer_free(&keys);
}

bool loader_refuse_variable(struct loader *loader, struct slice text, const char *where)
{
    struct slice name = variable_first_name(text);
    if (name.len > 0)
        loader_report_variable(loader, name, where);
    return name.len > 0;
}

static void add_demand(struct loader *loader, struct wanted_values *wanted, struct demand demand)
{
    for (size_t i = 0; i < wanted->demands.count; i++) {
        const struct demand *each = &wanted->demands.items[i];
        if (each->kind == demand.kind && each->parameter == demand.parameter &&
            strcmp(each->pattern, demand.pattern) == 0)
            return;
    }
    ARENA_PUSH(loader->arena, &wanted->demands, demand);
}

const char *loader_demand(struct loader *loader, const struct demand_kind *kind, struct slice pattern,
                          const struct preset_parameter *parameter)
{
    const char *delimited =
        arena_string(loader->arena, loader_compile_variables(loader, pattern, TEXT_DELIMITER));
    add_demand(loader, policy_loader(loader)->wanted, (struct demand){ kind, delimited, parameter });
    return delimited;
}

void loader_want_also(struct loader *loader, struct wanted_values *wanted, const struct wanted_values *more)
{
    for (size_t i = 0; i < more->names.count; i++)
        add_name(loader, &wanted->names, slice_of(more->names.items[i]));
    for (size_t i = 0; i < more->demands.count; i++)
        add_demand(loader, wanted, more->demands.items[i]);
}

/* To all that any values could make of it: the names below what follows its last variable, or else any. */
static void widen_host(struct host_pattern *host, struct slice template)
{
    struct slice tail = template, skipped;
    struct host parent;
    uint16_t port;
    while (slice_take_until(&tail, TEXT_DELIMITER, &skipped))
        continue;
    tail = slice_head(tail, slice_find(tail, SLICE("/")));
    bool has_parent = slice_take_until(&tail, '.', &skipped) && authority_split(tail, &tail, &port) &&
                      host_parse(tail, &parent) && !parent.is_ip;
    host->kind = has_parent ? HOST_BELOW : HOST_ANY;
    host->label[0] = '\0';
    if (!has_parent || !slice_to_string(slice_of(parent.name), host->name, sizeof host->name))
        host->name[0] = '\0';
}

static bool makes_host(const struct demand *demand, struct slice values)
{
    return fill_host(demand->pattern, values, &(struct host_pattern){ 0 });
}

static const struct demand_kind host_demand = { "host name", makes_host };

void read_rule_host(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    struct host_pattern host;
    struct error error;
    if (variable_first_name(value).len == 0) {
        read_host(loader, value, &rule->hosts);
        return;
    }
    if (!host_pattern_parse(loader_sample(loader, value), &host, &error)) {
        LOADER_ERROR(loader,
                     "'%.*s' is not a host: a variable stands for a name or a part of one, as in "
                     "{team}.a.example:8443, and not for a scheme, a port or an address",
                     SLICE_ARG(value));
        return;
    }
    const char *template = loader_demand(loader, &host_demand, value, NULL);
    widen_host(&host, slice_of(template));
    while (rule->host_templates.count < rule->hosts.count && !loader->arena->failed)
        ARENA_PUSH(loader->arena, &rule->host_templates, (const char *)NULL);
    ARENA_PUSH(loader->arena, &rule->host_templates, template);
    ARENA_PUSH(loader->arena, &rule->hosts, host);
}
