/* [identity NAME] */
#include "loader.h"

#include "keygate/base/glob.h"
#include "keygate/policy/variables.h"

static bool is_among(struct slice claim, const char *names)
{
    slice_skip(&claim, SLICE("/"));
    for (struct slice rest = slice_of(names); rest.len > 0;) {
        if (slice_equal(slice_next(&rest, ' '), claim))
            return true;
    }
    return false;
}

void read_claim_test(struct loader *loader, struct slice value, void *field)
{
    struct slice claim = slice_trim(slice_next(&value, '='));
    struct claim_test test = { .claim = arena_string(loader->arena, claim) };
    for (struct slice pattern; value.len <= GLOB_MAX && ini_take_item(&value, loader->arena, &pattern);)
        read_texts(loader, pattern, &test.patterns);
    if (claim.len == 0 || test.patterns.count == 0)
        LOADER_ERROR(loader, "write a claim and up to %d bytes of its values, as in groups = eng, ops",
                     GLOB_MAX);
    else
        ARENA_PUSH(loader->arena, (struct claim_tests *)field, test);
}

bool claim_test_narrows(const struct claim_test *test)
{
    for (size_t i = 0; i < test->patterns.count; i++) {
        const char *pattern = test->patterns.items[i];
        if (strspn(pattern, "*@.:/") == strlen(pattern))
            return false;
    }
    return !is_among(slice_of(test->claim), "iss aud azp typ client_id email_verified");
}

static void read_issuer(struct loader *loader, struct slice value, void *field)
{
    *(const struct issuer **)field =
        loader_find(loader, &loader_policy(loader)->named_issuers, "issuer", value);
}

static void read_role(struct loader *loader, struct slice value, void *field)
{
    *(enum role *)field = (enum role)loader_choose(loader, value, role_names);
}

/* Appends the template with an x for each claim, which has the form of what it makes. */
static bool write_sample(struct loader *loader, struct slice template, struct buffer *sample)
{
    bool is_sound = true;
    for (struct slice before, claim; is_sound && slice_take_until(&template, '{', &before);) {
        is_sound = slice_take_until(&template, '}', &claim) && claim.len > 0 && !slice_has(claim, '{');
        buffer_printf(sample, "%.*sx", SLICE_ARG(before));
    }
    buffer_add(sample, template);
    if (!is_sound)
        LOADER_ERROR(loader, "a claim is written {NAME}, or {/POINTER} if it is nested");
    return is_sound;
}

static void check_name_template(struct loader *loader, struct slice template)
{
    struct buffer sample = { 0 };
    if (write_sample(loader, template, &sample) && !name_is_valid(buffer_slice(&sample)))
        LOADER_ERROR(loader, "'%.*s' cannot make a name of " NAME_RULES, SLICE_ARG(template));
    buffer_free(&sample);
}

static void read_owner(struct loader *loader, struct slice value, void *field)
{
    check_name_template(loader, value);
    for (struct slice rest = value, before; slice_take_until(&rest, '{', &before);) {
        struct slice claim = slice_next(&rest, '}');
        if (slice_has(rest, '{') && !ascii_is_one_of(rest.ptr[0], ".-"))
            LOADER_ERROR(loader, "put '.' or '-' after {%.*s}, or two bearers could get one name",
                         SLICE_ARG(claim));
        /* OpenID Connect Core, section 5.7. */
        if (is_among(claim, "name nickname preferred_username given_name family_name"))
            diagnostics_warn(
                loader->diagnostics, loader->at,
                "many providers let users choose '%.*s', and so become another owner; {user} and {sub} are safer",
                SLICE_ARG(claim));
    }
    read_text(loader, value, field);
}

static void read_profile(struct loader *loader, struct slice value, void *field)
{
    if (slice_has(value, '{'))
        check_name_template(loader, value);
    else if (!loader_find(loader, &loader_policy(loader)->named_profiles, "profile", value))
        return;
    read_texts(loader, value, field);
}

static void read_value(struct loader *loader, struct slice value, void *field)
{
    struct buffer sample = { 0 }, values = { 0 };
    struct slice rest = value, name = slice_trim(slice_next(&rest, '='));
    struct slice line = loader_printf(loader, "%.*s=%.*s", SLICE_ARG(name), SLICE_ARG(slice_trim(rest)));
    struct error error;
    if (slice_has(name, '{'))
        LOADER_ERROR(loader, "a claim can be a variable's value, but not its name");
    else if (write_sample(loader, line, &sample) && !values_add(&values, buffer_slice(&sample), &error))
        LOADER_ERROR(loader, "%s", error.text + strspn(error.text, "-"));
    read_texts(loader, line, field);
    buffer_free(&sample);
    buffer_free(&values);
}

static void *begin_identity(struct loader *loader, const char *name)
{
    struct mapping *mapping = arena_alloc(loader->arena, sizeof *mapping);
    if (mapping)
        mapping->name = name;
    return mapping;
}

static void check_role(struct loader *loader, const struct mapping *mapping)
{
    bool is_developer = mapping->role == ROLE_DEVELOPER;
    if ((mapping->profiles.count > 0) != (is_developer || mapping->role == ROLE_ISSUER))
        LOADER_ERROR(loader, "'profile' and the role developer or issuer go together");
    if (!is_developer && (mapping->values.count > 0 || mapping->self_approves || mapping->max_ttl))
        LOADER_ERROR(loader, "'set', 'self_approve' and 'max_ttl' go with the role developer");
    if (mapping->only_for && mapping->role != ROLE_APPROVER)
        LOADER_ERROR(loader, "'only_for' goes with the role approver");
}

static void check_conditions(struct loader *loader, const struct mapping *mapping)
{
    bool narrows = mapping->domain || mapping->issuer->tenant.count > 0;
    for (size_t i = 0; i < mapping->tests.count; i++)
        narrows |= claim_test_narrows(&mapping->tests.items[i]);
    if (!narrows)
        LOADER_ERROR(
            loader,
            "identity '%s' would fit every token of issuer '%s'; give it a 'claim' or a 'domain' that says whose",
            mapping->name, mapping->issuer->name);
    if (!mapping->domain && strstr(mapping->owner, "{user}"))
        LOADER_ERROR(loader, "{user} needs a 'domain'; for a claim of that name, write {/user}");
}

/* Where one's fixed start is longer than the other's, identities_map() keeps them apart. */
static void check_owners_are_apart(struct loader *loader, const struct mapping *mapping)
{
    const struct identities *identities = &loader_policy(loader)->identities;
    for (size_t i = 0; !mapping->shares_owners && i < identities->mappings.count; i++) {
        const struct mapping *other = identities->mappings.items[i];
        if (other->shares_owners || mappings_name_alike(mapping, other) ||
            !slice_equal(mapping_owner_prefix(mapping), mapping_owner_prefix(other)))
            continue;
        LOADER_ERROR(
            loader,
            "identities '%s' and '%s' could give two bearers one owner; start one 'owner' with a word of its own, "
            "as in ci-{sub}, or say 'shares_owners = yes' if they are the same people",
            other->name, mapping->name);
        return;
    }
}

static void end_identity(struct loader *loader, void *object)
{
    const struct mapping *mapping = object;
    if (!mapping->issuer || !mapping->owner)
        return;
    check_role(loader, mapping);
    check_conditions(loader, mapping);
    check_owners_are_apart(loader, mapping);
    ARENA_PUSH(loader->arena, &loader_policy(loader)->identities.mappings, mapping);
}

#define AT(member) offsetof(struct mapping, member)

static const struct key keys[] = {
    { "issuer", KEY_REQUIRED_SINGLE, read_issuer, AT(issuer), NULL, "Whose tokens it is for." },
    { "claim", KEY_LINES, read_claim_test, AT(tests), NULL,
      "`CLAIM = PATTERN, ...`. The claim, or an item of it, must match one pattern. Every such line must hold." },
    { "domain", KEY_SINGLE, read_text, AT(domain), NULL,
      "The token must have a verified e-mail address at exactly this domain. `{user}` is then what comes before the `@`." },
    { "role", KEY_REQUIRED_SINGLE, read_role, AT(role), NULL,
      "`developer`, `approver`, `viewer`, `issuer` or `admin`." },
    { "owner", KEY_REQUIRED_SINGLE, read_owner, AT(owner), NULL,
      "Who the bearer is, for `revoke --owner`. A developer's sandboxes and keys have this owner." },
    { "profile", KEY_LIST, read_profile, AT(profiles), NULL,
      "The profiles of a developer or an issuer. A claim that is a list gives one for each item." },
    { "set", KEY_LIST, read_value, AT(values), NULL, "`NAME=VALUE`: values that a developer cannot choose." },
    { "self_approve", KEY_SINGLE, read_flag, AT(self_approves), "`no`",
      "Whether a developer may approve their own sandboxes' requests." },
    { "max_ttl", KEY_SINGLE, read_duration, AT(max_ttl), "`1d`",
      "The longest `--ttl` of a developer's sandbox." },
    { "only_for", KEY_SINGLE, read_owner, AT(only_for), NULL, "Holds an approver to this owner's requests." },
    { "shares_owners", KEY_SINGLE, read_flag, AT(shares_owners), "`no`",
      "Lets its owners be those of other identities, as when people move to a new provider." },
    { 0 },
};

const struct section_kind identity_section = {
    .name = "identity",
    .heading = "[identity NAME]",
    .description =
        "Gives rights to some of an issuer's tokens. The first that fits a token applies. A claim is named as it is, or by a JSON "
        "pointer such as `/kubernetes.io/namespace`. In `owner`, `profile`, `set` and `only_for`, `{CLAIM}` stands for its value.",
    .keys = keys,
    .begin = begin_identity,
    .end = end_identity,
};
