#include "agent.h"
#include "cli/print.h"

#include "keygate/base/encoding.h"
#include "keygate/os/notice.h"

enum { NAME_PART_MAX = 20, NAME_DIGEST_BYTES = 4 };

/* Both folders are hidden from every jail, which a folder beside a --config need not be. */
static struct file_path users_file(const struct home *home, const char *name)
{
    struct buffer file = { 0 };
    buffer_printf(&file, "agents/%s.ini", name);
    struct file_path path = file_path_join(home->settings.text[0] ? home->settings.text : home->folder.text,
                                           buffer_string(&file));
    buffer_free(&file);
    return path;
}

bool run_agent_find(const struct invocation *invocation, struct run_agent *agent)
{
    const char *name = path_name(invocation->arguments[0]);
    if (!name_is_valid(slice_of(name)))
        return true;
    const struct preset_file *built_in = agent_files;
    while (built_in->name && strcmp(built_in->name, name) != 0)
        built_in++;
    struct file_path path = users_file(&invocation->home, name);
    bool is_users = file_exists(path.text);
    if (!is_users && !built_in->name)
        return true;

    struct buffer text = { 0 };
    struct diagnostics diagnostics = { 0 };
    struct error error;
    if (is_users && !file_read(path.text, &text, &error))
        diagnostics_error(&diagnostics, (struct location){ path.text, 0 }, "%s", error.text);
    agent->name = name;
    agent->known = agent_read(is_users ? path.text : name, is_users ? buffer_slice(&text) : built_in->text,
                              &agent->arena, &diagnostics);
    bool ok = diagnostics.errors == 0;
    print_diagnostics(&diagnostics);
    diagnostics_free(&diagnostics);
    buffer_free(&text);
    return ok;
}

static void add_name_part(const char *text, struct buffer *name)
{
    for (size_t i = 0; text[i] && i < NAME_PART_MAX; i++)
        buffer_add_byte(name, (char)(ascii_is_alnum(text[i]) ? text[i] : '_'));
    buffer_add_byte(name, '-');
}

const char *run_agent_home_name(const struct invocation *invocation, struct run_agent *agent)
{
    struct file_path work;
    if (!path_resolve(".", &work))
        return NULL;
    struct digest digest = hmac(&(struct digest){ { 0 } }, agent->name, slice_of(work.text));
    digest = hmac(&digest, "owner", slice_of(option_value(invocation, "owner")));
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, "set") == 0)
            digest = hmac(&digest, "set", slice_of(invocation->options[i].value));
    }
    char hex[2 * NAME_DIGEST_BYTES];
    struct buffer name = { 0 };
    hex_encode(slice_head(digest_slice(&digest), NAME_DIGEST_BYTES), hex);
    add_name_part(agent->name, &name);
    add_name_part(path_name(work.text), &name);
    buffer_add(&name, (struct slice){ hex, sizeof hex });
    const char *kept = arena_string(&agent->arena, buffer_slice(&name));
    buffer_free(&name);
    return kept;
}

json_t *run_agent_background(const struct run_agent *agent)
{
    struct buffer lines = { 0 };
    for (size_t i = 0; i < agent->known.background.count; i++)
        buffer_printf(&lines, "%s\n", agent->known.background.items[i]);
    json_t *text = lines.len > 0 ? view_text(buffer_slice(&lines)) : NULL;
    buffer_free(&lines);
    return text;
}

const char *const *run_agent_command(const struct invocation *invocation, struct run_agent *agent)
{
    struct strings words = { 0 };
    ARENA_PUSH(&agent->arena, &words, invocation->arguments[0]);
    for (size_t i = 0; i < agent->known.arguments.count; i++)
        ARENA_PUSH(&agent->arena, &words, agent->known.arguments.items[i]);
    for (const char *const *each = invocation->arguments + 1; *each; each++)
        ARENA_PUSH(&agent->arena, &words, *each);
    ARENA_PUSH(&agent->arena, &words, (const char *)NULL);
    return words.items;
}

static bool is_variable_character(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

bool run_agent_fill(struct slice text, const struct variables *variables, struct buffer *out)
{
    for (struct slice before; slice_take_until(&text, '$', &before);) {
        struct slice name = slice_take_while(&text, is_variable_character), rest = text;
        struct slice value = name.len > 0 ? slice_of(variables_get(variables, name)) : SLICE("$");
        uint64_t count;
        if (!value.ptr)
            return false;
        if (slice_skip(&rest, SLICE(":")) &&
            slice_to_number(slice_take_while(&rest, ascii_is_digit), UINT16_MAX, &count)) {
            value = slice_from(value, value.len - size_min(value.len, count));
            text = rest;
        }
        buffer_add(out, before);
        buffer_add(out, value);
    }
    buffer_add(out, text);
    return true;
}

void run_agent_set_variables(const struct run_agent *agent, struct variables *variables)
{
    struct buffer value = { 0 };
    for (size_t i = 0; i < agent->known.set.count; i++) {
        struct slice written = slice_of(agent->known.set.items[i]), name = slice_next(&written, '=');
        buffer_truncate(&value, 0);
        if (!variables_get(variables, name) && run_agent_fill(written, variables, &value))
            variables_set(variables, name, buffer_slice(&value));
    }
    for (size_t i = 0; i < agent->known.unset.count; i++)
        variables_unset(variables, slice_of(agent->known.unset.items[i]));
    buffer_free(&value);
}

void run_agent_advise(const struct run_agent *agent, const json_t *sandbox, const struct variables *variables)
{
    bool has_key = json_array_size(json_object_get(sandbox, "captured")) > 0;
    for (size_t i = 0; i < agent->known.keys.count; i++)
        has_key |= variables_get(variables, slice_of(agent->known.keys.items[i])) != NULL;
    if (!has_key && agent->known.login_advice)
        notice("%s has no key. To use a subscription instead, %s", agent->name, agent->known.login_advice);
}
