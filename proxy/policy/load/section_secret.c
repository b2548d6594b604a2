/* [secret NAME], in a policy and in the copy of conf/secrets.ini that is built in. */
#include "loader.h"

#include "keygate/policy/preset.h"

static const unsigned char built_in[] = {
#include "secrets.inc"
};

/* The others start escapes, or end a string. */
static bool can_be_in_token(char c)
{
    return c > ' ' && c < 0x7f && !ascii_is_one_of(c, "%\\&\"");
}

static bool can_be_in_label(char c)
{
    return c == ' ' || can_be_in_token(c);
}

static void read_prefix(struct loader *loader, struct slice value, void *field)
{
    if (value.len < SHAPE_PREFIX_MIN || value.len > SHAPE_PREFIX_MAX || !slice_all(value, can_be_in_label) ||
        slice_has(slice_head(value, SHAPE_PREFIX_MIN + 1), ' '))
        LOADER_ERROR(
            loader,
            "a prefix has %d to %d characters of ASCII, with no %%, &, \\ or \", and no space in the first four",
            SHAPE_PREFIX_MIN, SHAPE_PREFIX_MAX);
    else
        read_texts(loader, value, field);
}

static void read_alphabet(struct loader *loader, struct slice value, void *field)
{
    struct shape *shape = field;
    bool is_sound = value.len > 0 && slice_all(value, can_be_in_token);
    memset(shape->alphabet, 0, sizeof shape->alphabet);
    for (size_t i = 0; is_sound && i < value.len; i++) {
        char first = value.ptr[i], last = first;
        if (i + 2 < value.len && value.ptr[i + 1] == '-') {
            i += 2;
            last = value.ptr[i];
        }
        is_sound = first <= last;
        for (char c = first; is_sound && c <= last; c++)
            shape->alphabet[(unsigned char)c] = is_sound = can_be_in_token(c);
    }
    if (!is_sound)
        LOADER_ERROR(
            loader,
            "an alphabet is characters and ranges, such as A-Za-z0-9_-, with no space, %%, &, \\ or \"");
}

static void read_length(struct loader *loader, struct slice value, void *field)
{
    enum { BODY_MIN = 8 };
    struct shape *shape = field;
    struct slice rest = value;
    uint64_t least = 0, most = SHAPE_BODY_MAX;
    bool is_sound = slice_to_number(slice_take_while(&rest, ascii_is_digit), SHAPE_BODY_MAX, &least);
    if (rest.len == 0)
        most = least;
    else if (!slice_equal(rest, SLICE("+")))
        is_sound = is_sound && slice_skip(&rest, SLICE("-")) && slice_to_number(rest, SHAPE_BODY_MAX, &most);
    if (!is_sound || least < BODY_MIN || most < least)
        LOADER_ERROR(loader, "'%.*s' is not a length from %d to %d, such as 32, 32-40 or 32+",
                     SLICE_ARG(value), BODY_MIN, SHAPE_BODY_MAX);
    shape->shortest = (size_t)least;
    shape->longest = (size_t)most;
}

static void read_form(struct loader *loader, struct slice value, void *field)
{
    static const char *const words[] = { [SHAPE_TOKEN] = "token", [SHAPE_PEM] = "pem", NULL };
    *(enum shape_form *)field = (enum shape_form)loader_choose(loader, value, words);
}

static void read_checksum(struct loader *loader, struct slice value, void *field)
{
    static const char *const words[] = {
        [CHECKSUM_NONE] = "none", [CHECKSUM_CRC32_BASE62] = "crc32-base62", NULL
    };
    *(enum shape_checksum *)field = (enum shape_checksum)loader_choose(loader, value, words);
}

static void read_preset_name(struct loader *loader, struct slice value, void *field)
{
    struct error error;
    if (preset_find(value, &error))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "there is no preset '%.*s'; `keygate presets` lists them", SLICE_ARG(value));
}

void read_secret_action(struct loader *loader, struct slice value, void *field)
{
    static const char *const words[] = { "allow", "log", "mask", "ask", "deny", NULL };
    *(enum secret_action *)field = (enum secret_action)(SECRETS_ALLOW + loader_choose(loader, value, words));
}

static void *begin_secret(struct loader *loader, const char *name)
{
    struct shapes *shapes = &loader_policy(loader)->shapes;
    for (size_t i = 0; i < shapes->count; i++) {
        if (strcmp(shapes->items[i]->name, name) == 0)
            return shapes->items[i];
    }
    struct shape *shape = arena_alloc(loader->arena, sizeof *shape);
    if (shape) {
        shape->name = name;
        read_alphabet(loader, SLICE("A-Za-z0-9"), shape);
        ARENA_PUSH(loader->arena, shapes, shape);
    }
    return shape;
}

static void end_secret(struct loader *loader, void *object)
{
    struct shape *shape = object;
    if (shape->logins.count == 0)
        read_texts(loader, SLICE("authorization"), &shape->logins);
    if (loader->diagnostics->errors > 0)
        return;
    if (shape->prefixes.count == 0 || (shape->form == SHAPE_TOKEN && shape->shortest == 0)) {
        LOADER_ERROR(loader, "secret '%s' needs a 'prefix' and a 'length'", shape->name);
        return;
    }
    if (shape->checksum && (shape->form != SHAPE_TOKEN || shape->shortest != shape->longest))
        LOADER_ERROR(loader, "a checksum needs a token of one length");
    for (size_t i = 0; shape->form == SHAPE_TOKEN && i < shape->prefixes.count; i++) {
        struct slice prefix = slice_of(shape->prefixes.items[i]);
        if (slice_has(prefix, ' ') || prefix.len + shape->shortest < SHAPE_LEN_MIN)
            LOADER_ERROR(loader, "a token has no space, and at least %d characters with its prefix",
                         SHAPE_LEN_MIN);
    }
}

#define AT(member) offsetof(struct shape, member)

static const struct key keys[] = {
    { "prefix", KEY_LIST, read_prefix, AT(prefixes), NULL,
      "What the secret starts with, in 3 to 40 characters. A new kind must have this." },
    { "length", KEY_SINGLE, read_length, 0, NULL,
      "How many characters follow the prefix: `32`, `32-40` or `32+`. A new kind of token must have this." },
    { "alphabet", KEY_SINGLE, read_alphabet, 0, "`A-Za-z0-9`",
      "Which characters those are. Put a `-` last." },
    { "contains", KEY_SINGLE, read_text, AT(contains), NULL, "Text that must be among them." },
    { "checksum", KEY_SINGLE, read_checksum, AT(checksum), "`none`",
      "`crc32-base62` if the last six are the CRC-32 of the others, in base 62." },
    { "not_before", KEY_SINGLE, read_text, AT(not_before), NULL,
      "Characters that make it no secret if one comes right after it." },
    { "form", KEY_SINGLE, read_form, AT(form), "`token`",
      "`pem` if lines of base64 follow the prefix, as in a private key's file." },
    { "example", KEY_LIST, read_texts, AT(examples), NULL,
      "Parts of secrets that may pass, such as a test's. Take them from after the prefix, or for `pem` from one full line." },
    { "host", KEY_LIST, read_host, AT(hosts), NULL,
      "The provider's own hosts, to which the secret may be sent as the login." },
    { "preset", KEY_LIST, read_preset_name, AT(presets), NULL,
      "Presets whose services count as such hosts, for the requests that their rules allow." },
    { "login", KEY_LIST, read_texts, AT(logins), "`authorization`",
      "The headers and query parameters that are the login there." },
    { 0 },
};

const struct section_kind secret_section = {
    .name = "secret",
    .heading = "[secret NAME]",
    .description =
        "A kind of secret to look for in requests, by its shape. Under the name of a kind that is built in, the section adds to that kind's lists and replaces its other keys.",
    .keys = keys,
    .begin = begin_secret,
    .end = end_secret,
};

void add_built_in_secrets(struct loader *loader)
{
    struct ini_sections sections = { 0 };
    ini_read("secrets.ini", (struct slice){ (const char *)built_in, sizeof built_in }, loader->arena,
             &sections, loader->diagnostics);
    for (size_t i = 0; i < sections.count && !loader->arena->failed; i++) {
        const struct ini_section *section = &sections.items[i];
        loader->at = section->location;
        loader->section = section;
        struct shape *shape = begin_secret(loader, arena_string(loader->arena, section->name));
        if (!shape)
            return;
        loader_read_keys(loader, keys, NULL, section, shape);
        end_secret(loader, shape);
    }
}
