/* The reference pages under docs/. They are committed, and a test fails if one differs from what this prints.
 */
#include "cli/help.h"
#include "generate.h"

#include "keygate/http/refusal.h"
#include "keygate/policy/preset.h"
#include "keygate/policy/reference.h"

#include <stdio.h>

static void print_title(const char *file, const char *title, const char *introduction)
{
    printf("<!-- Do not edit. Made by: keygate generate %s > docs/%s -->\n\n", file, file);
    printf("# %s\n\n%s\n", title, introduction);
}

/* Outside backticks, escapes what Markdown would take for emphasis or a tag. A bar would end a table's cell
 * even inside them. */
static void print_escaped(struct slice text)
{
    bool is_code = false;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '`')
            is_code = !is_code;
        if (ascii_is_one_of(c, is_code ? "|" : "|*<"))
            putchar('\\');
        putchar(c);
    }
}

/* Adds a cell to a row that has begun. `text` may be NULL. */
static void print_cell(const char *text)
{
    putchar(' ');
    print_escaped(slice_of(text));
    fputs(" |", stdout);
}

/* Prints each line without its first `margin` bytes. Lines that are then indented become a block of code. */
static void print_text(struct slice text, size_t margin)
{
    bool was_indented = false;
    putchar('\n');
    while (text.len > 0) {
        struct slice line = slice_next(&text, '\n');
        line = slice_from(line, line.len < margin ? line.len : margin);
        bool is_indented = slice_starts_with(line, SLICE(" "));
        if (is_indented != was_indented)
            puts(is_indented ? "```text" : "```");
        if (is_indented)
            printf("%.*s", SLICE_ARG(line));
        else
            print_escaped(line);
        putchar('\n');
        was_indented = is_indented;
    }
    if (was_indented)
        puts("```");
}

static void print_options(const struct option *option)
{
    if (option)
        puts("\n| Option | Meaning |\n|---|---|");
    for (; option && option->name; option++) {
        printf("| `--%s", option->name);
        if (option->value)
            putchar(' ');
        print_escaped(slice_of(option->value));
        fputs("` |", stdout);
        print_cell(option->help);
        putchar('\n');
    }
}

static void print_command(const struct command *command)
{
    printf("\n## `keygate %s", command->name);
    if (command->arguments)
        printf(" %s", command->arguments);
    printf("`\n\n%s.%s\n", command->summary, command->is_remote ? " It takes `--server`." : "");
    print_text(slice_of(command->details), 0);
    print_options(command->options);
    printf("\nExample: `%s`\n", command->example);
}

void generate_commands_page(void)
{
    print_title(
        "commands.md", "Commands",
        "This is what `--help` and keygate(1) say of each command. A command exits 0 if it is done, 1 if "
        "it was refused or failed,\nand 2 for wrong usage or an invalid policy. Every command takes "
        "these options:");
    print_options(common_options);
    puts("\nA command that says so below can act on another machine, with these:");
    print_options(remote_options);
    for (size_t i = 0; commands[i]; i++)
        print_command(commands[i]);
}

static void print_section(const char *heading, const char *description, bool has_keys)
{
    const char *quote = heading[0] == '[' ? "`" : "";
    printf("\n## %s%s%s\n", quote, heading, quote);
    print_text(slice_of(description), 0);
    if (has_keys)
        puts("\n| Key | Default | Meaning |\n|---|---|---|");
}

static void print_key(const struct key *key, const char *form)
{
    printf("| `%s`", key->name);
    if (form)
        printf(" (%s)", form);
    fputs(" |", stdout);
    print_cell(key->fallback);
    print_cell(key->description);
    putchar('\n');
}

void generate_policy_page(void)
{
    print_title(
        "policy.md", "Policy",
        "This page has every section and key of `keygate.ini`, and of the files that describe agents and "
        "presets. It is also\nkeygate.ini(5). For examples, see [Writing rules](guide/03-rules.md).");
    reference_write(&(struct reference_writer){ print_section, print_key });
}

static void print_values(struct strings values)
{
    for (size_t i = 0; i < values.count; i++)
        printf("%s `%s`", i > 0 ? "," : "", values.items[i]);
}

static void print_parameters(const struct preset *preset)
{
    if (preset->parameters.count > 0)
        puts("\n| Parameter | Default | Choices | Meaning |\n|---|---|---|---|");
    for (size_t i = 0; i < preset->parameters.count; i++) {
        const struct preset_parameter *parameter = preset->parameters.items[i];
        printf("| `%s`%s |", parameter->name, parameter->is_required ? " (required)" : "");
        print_values(parameter->fallback);
        fputs(" |", stdout);
        print_values(parameter->choices);
        fputs(" |", stdout);
        print_cell(parameter->help);
        putchar('\n');
    }
}

/* Each host that a `host` line of the preset's file names, once. */
static void print_hosts(struct slice file)
{
    struct buffer hosts = { 0 }, item = { 0 };
    while (file.len > 0) {
        struct slice line = slice_next(&file, '\n');
        for (bool is_host = slice_skip(&line, SLICE("host = ")); is_host && line.len > 0;) {
            struct slice host = slice_trim(slice_next(&line, ','));
            buffer_truncate(&item, 0);
            buffer_printf(&item, "`%.*s`", SLICE_ARG(host));
            if (slice_find(buffer_slice(&hosts), buffer_slice(&item)) == hosts.len)
                buffer_printf(&hosts, "%s%s", hosts.len > 0 ? ", " : "", buffer_string(&item));
        }
    }
    printf("\nIts rules name these hosts: %s.\n", buffer_string(&hosts));
    buffer_free(&hosts);
    buffer_free(&item);
}

/* The lines of comment with which a preset's file opens. */
static struct slice opening_comment(struct slice file)
{
    struct slice rest = file;
    while (slice_starts_with(rest, SLICE(";")))
        slice_next(&rest, '\n');
    return (struct slice){ file.ptr, file.len - rest.len };
}

void generate_presets_page(void)
{
    print_title(
        "presets.md", "Presets",
        "[Writing rules](guide/03-rules.md#using-a-preset) shows how to use a preset, and `keygate "
        "presets NAME` prints all of its\nrules. A preset may refuse a call that you need or misjudge "
        "one, and it masks only the fields that it lists. A signed link\nto a file, invoice or checkout "
        "page is passed on, and works outside the sandbox until it expires. [Coverage](coverage.md) compares\nthe presets with the services' own SDKs.");
    struct diagnostics ignored = { 0 };
    puts("\n| Preset | Covers |\n|---|---|");
    for (const struct preset_file *file = preset_files; file->name; file++) {
        printf("| [`%s`](#%s) |", file->name, file->name);
        print_cell(preset_describe(file, &ignored.arena, &ignored).summary);
        putchar('\n');
    }
    for (const struct preset_file *file = preset_files; file->name; file++) {
        struct preset preset = preset_describe(file, &ignored.arena, &ignored);
        printf("\n## `%s`\n", file->name);
        print_text(opening_comment(file->text), strlen("; "));
        print_hosts(file->text);
        print_parameters(&preset);
    }
    diagnostics_free(&ignored);
}

static void print_refusal(enum refusal_code code)
{
    const struct refusal_kind *kind = refusal_kind(code);
    printf("| `%s` | %d | %s |", kind->code, kind->status, refusal_has(code, MAY_RETRY) ? "yes" : "no");
    print_cell(kind->help);
    print_cell(kind->advice);
    putchar('\n');
}

void generate_refusals_page(void)
{
    print_title(
        "refusals.md", "Refusals",
        "When keygate [answers a request itself](guide/03-rules.md#what-the-agent-is-told), the header "
        "`Keygate-Code` has one of\nthese codes. `X-Should-Retry` is `true` for those marked below, "
        "unless the request is not a read and may have reached the\norigin. Give the `request_id` to "
        "`keygate explain` to learn more.");
    puts("\n| Code | Status | Retry | Cause and remedy | The agent is told |\n|---|---|---|---|---|");
#define X(name, ...) print_refusal(REFUSAL_##name);
    REFUSALS(X)
#undef X
}
