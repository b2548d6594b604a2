#include "keygate/policy/reference.h"

#include "loader.h"

#include "keygate/base/invariant.h"
#include "keygate/keys/type_definition.h"

#include <stdio.h>

/* What holds for every section. The reference opens with these. */
static const struct section_kind syntax = {
    .heading = "Syntax",
    .description =
        "A line is `[kind name]` or `key = value`, and sections may come in any order. A comment starts with "
        "`;` or `#`, at the start of a line or after white space. Indentation means nothing, and a value "
        "cannot continue on the next line. The file is UTF-8, or UTF-16 with a byte order mark.\n\n"
        "The items of a list are separated by commas, and repeating a list's key extends it. Double quotes "
        "protect a comma, `;` or `#`. Relative paths start at the folder of the main policy file.\n\n"
        "A name has up to 64 letters, digits, `-`, `_` or `.`, and starts with a letter or digit. Case counts "
        "in names, but not in kinds of section, keys, keywords, methods or hosts.\n\n"
        "Durations are written `500ms`, `90s`, `15m`, `8h`, `30d`, `2w` or `1h30m`. A time needs its zone, as in `2030-01-31T12:00:00Z` or "
        "`2030-01-31 14:00 +0200`. Sizes are bytes, or `512k`, "
        "`10m` or `1g` in powers of 1024. A rate is a count of up to 1,000,000 and a period, such as `10/s`, "
        "`60/m`, `100/h`, `500/d` or `5/10m`.\n\n"
        "An unknown key or section is an error. So are a repeated section, a repeated key that takes one "
        "value, and an empty value for any key but `rules`. With any error, none of the file takes effect.",
};

static const struct section_kind variables = {
    .heading = "Variables",
    .description =
        "`{NAME}` is filled for each sandbox by `--set NAME=VALUE`. It may stand in the patterns of a rule's "
        "`host`, `path`, `query`, `header`, `json`, `form`, `mail_to`, `git_ref`, `git_option`, `graphql`, "
        "`graphql_argument` and `mcp_tool`, and in a service's parameter that goes only there. It cannot "
        "stand for a scheme, port, address or field name, or in the host of a rule that captures tokens. It "
        "is not filled in a refusal's `reason` or in a brief.\n\n"
        "`{NAME:encoded}` writes each `/` of the value as `%2F`, and `{NAME:literal}` is the text `{NAME}` "
        "itself. A profile can have 16 variables, with names of up to 32 letters, digits, `-` or `_`.\n\n"
        "A value has 1 to 256 letters, digits and `-_.~@:+/=`, with no empty, `.` or `..` segment between "
        "slashes. It must fit each place where it goes, such as a host name or a mail address.",
};

static const char *form_in_words(const struct key *key)
{
    switch (key->form) {
    case KEY_SINGLE:
        return NULL;
    case KEY_REQUIRED_SINGLE:
        return "required";
    case KEY_LINES:
        return "one on each line";
    case KEY_LIST:
    case KEY_OPTIONAL_LIST:
        return "list";
    case KEY_REQUIRED_LIST:
        return "required list";
    }
    return NULL;
}

static void write_keys(const struct reference_writer *writer, const struct key *keys)
{
    for (const struct key *key = keys; key && key->name; key++) {
        INVARIANT(key->description != NULL);
        writer->key(key, form_in_words(key));
    }
}

/* Each type gets a section of its own, because types give different meanings to keys of the same name. */
static void write_credential_types(const struct reference_writer *writer)
{
    for (size_t i = 0; credential_type_names[i]; i++) {
        const struct type_definition *type = type_definition((enum credential_type)i);
        char heading[64];
        snprintf(heading, sizeof heading, "Credentials of type %s", credential_type_names[i]);
        writer->section(heading, type->description, type->keys->name != NULL);
        write_keys(writer, type->keys);
    }
}

static void write_section(const struct reference_writer *writer, const struct section_kind *kind)
{
    INVARIANT(kind->heading != NULL && kind->description != NULL);
    writer->section(kind->heading, kind->description, kind->keys != NULL);
    write_keys(writer, kind->keys);
    if (kind->kind_keys == &credential_type_keys) {
        write_credential_types(writer);
        return;
    }
    for (size_t i = 0; kind->kind_keys && kind->kind_keys->table(i); i++)
        write_keys(writer, kind->kind_keys->table(i));
}

void reference_write(const struct reference_writer *writer)
{
    write_section(writer, &syntax);
    write_section(writer, &variables);
    for (size_t i = 0; policy_sections[i]; i++)
        write_section(writer, policy_sections[i]);
    write_section(writer, &agent_section);
    write_section(writer, &agent_file_section);
    write_section(writer, &preset_section);
    write_section(writer, &parameter_section);
}
