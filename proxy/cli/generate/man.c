/* keygate(1) and keygate.ini(5), in man(7) markup. */
#include "cli/help.h"
#include "generate.h"

#include "keygate/policy/reference.h"

#include <stdio.h>

static const unsigned char ending[] = {
#include "manual_ending.inc"
};

/* Left to itself, roff turns these into typographic marks, which a shell does not take. */
static void print_escaped(struct slice text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c < COUNT_OF(escapes) && escapes[c])
            fputs(escapes[c], stdout);
        else
            putchar(c);
    }
}

static void print_in_font(char font, const char *before, const char *text)
{
    printf("\\f%c", font);
    print_escaped(slice_of(before));
    print_escaped(slice_of(text));
    fputs("\\fR", stdout);
}

/* As in the help, an empty line parts paragraphs, and an indented one is shown as it is. */
static void print_text(const char *text)
{
    for (struct slice rest = slice_of(text); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        bool is_literal = slice_starts_with(line, SLICE(" "));
        fputs(line.len == 0 ? ".PP" : is_literal ? ".nf\n" : "\\&", stdout);
        print_escaped(line);
        puts(is_literal ? "\n.fi" : "");
    }
}

static void print_options(const struct option *options)
{
    for (; options && options->name; options++) {
        puts(".TP");
        print_in_font('B', "--", options->name);
        if (options->value)
            print_in_font('I', " ", options->value);
        putchar('\n');
        print_text(options->help);
    }
}

static void print_command(const struct command *command)
{
    fputs(".SS ", stdout);
    print_in_font('B', "keygate ", command->name);
    if (command->arguments)
        print_in_font('I', " ", command->arguments);
    fputs("\n\\&", stdout);
    print_escaped(slice_of(command->summary));
    puts(".");
    print_text(command->details);
    print_options(command->options);
    if (command->is_remote)
        puts(".PP\nIt takes \\fB\\-\\-server\\fR.");
    puts(".PP\n.nf");
    print_in_font('R', "  $ ", command->example);
    puts("\n.fi");
}

void generate_man(void)
{
    puts(".TH KEYGATE 1 \"\" \"keygate " KEYGATE_VERSION "\"\n"
         ".nh\n.ad l\n"
         ".SH NAME\n"
         "keygate \\- forward proxy that keeps API keys away from AI agents\n"
         ".SH SYNOPSIS\n"
         "\\fBkeygate\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
         ".SH DESCRIPTION");
    print_text(help_purpose);
    puts("It puts the real key into the requests that the policy allows, refuses the rest, and logs both.\n"
         ".PP");
    print_text(help_first_run);
    puts(".SH OPTIONS\nEvery command takes these.");
    print_options(common_options);
    puts(".PP\nA command that says so below can act on another machine, with these.");
    print_options(remote_options);
    puts(".SH COMMANDS");
    for (size_t i = 0; commands[i]; i++)
        print_command(commands[i]);
    fwrite(ending, sizeof ending, 1, stdout);
}

/* Prints text of the policy's reference, with what stands between backticks in bold. */
static void print_marked_up(const char *text)
{
    for (struct slice rest = slice_of(text); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        fputs(line.len == 0 ? ".PP" : "\\&", stdout);
        while (line.len > 0) {
            print_escaped(slice_next(&line, '`'));
            fputs("\\fB", stdout);
            print_escaped(slice_next(&line, '`'));
            fputs("\\fR", stdout);
        }
        putchar('\n');
    }
}

static void print_section(const char *heading, const char *description, bool has_keys)
{
    (void)has_keys;
    fputs(".SS ", stdout);
    print_escaped(slice_of(heading));
    putchar('\n');
    print_marked_up(description);
}

static void print_key(const struct key *key, const char *form)
{
    puts(".TP");
    print_in_font('B', "", key->name);
    if (form)
        printf(" (%s)", form);
    putchar('\n');
    print_marked_up(key->description);
    if (key->fallback) {
        puts(".br\nDefault:");
        print_marked_up(key->fallback);
    }
}

void generate_policy_man(void)
{
    static const char example[] = "[credential crm]\nhost = crm.example.com\nenv = CRM_TOKEN\n\n"
                                  "[rule crm-read]\nhost = crm.example.com\nmethod = GET, HEAD\n"
                                  "path = /v2/deals/**\ncredential = crm\n\n"
                                  "[profile default]\nrules = crm-read\n";

    puts(".TH KEYGATE.INI 5 \"\" \"keygate " KEYGATE_VERSION "\"\n"
         ".nh\n.ad l\n"
         ".SH NAME\n"
         "keygate.ini \\- the policy of keygate\n"
         ".SH DESCRIPTION");
    print_marked_up(
        "The policy says where each key may go, and which requests each sandbox may make. It holds "
        "no secret. After an edit, run `keygate check` and `keygate reload`.");
    reference_write(&(struct reference_writer){ print_section, print_key });
    puts(".SH EXAMPLES\n.EX");
    print_escaped(slice_of(example));
    puts(".EE\n.SH SEE ALSO\n.BR keygate (1).\n"
         "The manual is in\n.I share/doc/keygate/docs\nunder the installation's prefix.");
}
