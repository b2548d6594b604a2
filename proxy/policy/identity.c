/* From a token's claims to a role, an owner, profiles and values. */
#include "keygate/policy/identity.h"

#include "keygate/base/glob.h"
#include "keygate/base/view.h"
#include "keygate/policy/variables.h"

#include <stdio.h>

/* What a template is filled from. */
struct filling {
    const struct mapping *mapping;
    const json_t *claims;
    bool is_owner; /* so each claim is escaped */
    size_t item;   /* which to take of a claim that is a list; SIZE_MAX if none may be one */
    bool has_more; /* set if that list has a further item */
};

const struct issuer *identities_find_issuer(const struct identities *identities, struct slice url)
{
    for (size_t i = 0; i < identities->issuers.count; i++) {
        if (slice_equal(slice_of(identities->issuers.items[i]->url), url))
            return identities->issuers.items[i];
    }
    return NULL;
}

/* Some issuers write the flag as text. */
struct slice issuer_verified_email(const struct issuer *issuer, const json_t *claims)
{
    bool is_verified = json_object_get(claims, "email_verified")
                           ? flag_at(claims, "email_verified") || text_is(claims, "email_verified", "true")
                           : issuer->trusts_email;
    return is_verified ? slice_at(claims, "email") : SLICE("");
}

/* RFC 6901, for objects only. */
static const json_t *follow_pointer(const json_t *value, struct slice pointer)
{
    struct buffer key = { 0 };
    while (value && pointer.len > 0) {
        struct slice step = slice_next(&pointer, '/');
        buffer_truncate(&key, 0);
        for (struct slice before; slice_take_until(&step, '~', &before); step = slice_from(step, 1)) {
            buffer_add(&key, before);
            buffer_add_byte(&key, slice_starts_with(step, SLICE("1")) ? '/' : '~');
        }
        buffer_add(&key, step);
        value = key.failed ? NULL : view_get(value, buffer_slice(&key));
    }
    buffer_free(&key);
    return value;
}

/* An address that is not verified counts as missing. */
static const json_t *find_claim(const struct issuer *issuer, const json_t *claims, struct slice name)
{
    const json_t *value =
        slice_skip(&name, SLICE("/")) ? follow_pointer(claims, name) : view_get(claims, name);
    bool is_email = value == json_object_get(claims, "email");
    return is_email && issuer_verified_email(issuer, claims).len == 0 ? NULL : value;
}

struct number_text {
    char text[sizeof "-9223372036854775808"];
};

/* Empty unless it is text, a whole number, true or false. */
static struct slice text_of(const json_t *value, struct number_text *room)
{
    if (json_is_boolean(value))
        return slice_of(json_is_true(value) ? "true" : "false");
    if (!json_is_integer(value))
        return slice_of_json(value);
    snprintf(room->text, sizeof room->text, "%lld", (long long)json_integer_value(value));
    return slice_of(room->text);
}

static bool matches(const struct claim_test *test, const json_t *value)
{
    struct number_text room;
    struct slice text = text_of(value, &room);
    for (size_t i = 0; text.len > 0 && i < test->patterns.count; i++) {
        if (glob_match_value(slice_of(test->patterns.items[i]), text))
            return true;
    }
    return false;
}

static bool passes(const struct issuer *issuer, struct claim_tests tests, const json_t *claims)
{
    for (size_t i = 0; i < tests.count; i++) {
        const json_t *value = find_claim(issuer, claims, slice_of(tests.items[i].claim));
        bool holds = matches(&tests.items[i], value);
        for (size_t j = 0; !holds && j < json_array_size(value); j++)
            holds = matches(&tests.items[i], json_array_get(value, j));
        if (!holds)
            return false;
    }
    return true;
}

/* What comes before the @ of a verified address in the mapping's domain. Otherwise empty. */
static struct slice user_in_domain(const struct mapping *mapping, const json_t *claims)
{
    struct slice domain = issuer_verified_email(mapping->issuer, claims), user = slice_next(&domain, '@');
    return mapping->domain && slice_equal_nocase(domain, slice_of(mapping->domain)) ? user : SLICE("");
}

/* No two texts are written alike, and `separator` never stands for itself. */
static void escape_for_owner(struct slice text, char separator, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c != separator && (ascii_is_alnum(c) || c == '-' || c == '.'))
            buffer_add_byte(out, c);
        else if (c == '_' || c == '@')
            buffer_add_text(out, c == '_' ? "__" : "_at_");
        else
            buffer_printf(out, "_%02x", (unsigned char)c);
    }
}

static struct slice claim_for_template(struct filling *filling, struct slice name, struct number_text *room)
{
    if (filling->mapping->domain && slice_equal(name, SLICE("user")))
        return user_in_domain(filling->mapping, filling->claims);
    const json_t *value = find_claim(filling->mapping->issuer, filling->claims, name);
    if (json_is_array(value) && filling->item != SIZE_MAX) {
        filling->has_more |= filling->item + 1 < json_array_size(value);
        value = json_array_get(value, filling->item);
    }
    return text_of(value, room);
}

/* Replaces the content of `out`. */
static bool fill(struct filling *filling, const char *template, struct buffer *out, struct error *error)
{
    struct slice rest = slice_of(template);
    buffer_truncate(out, 0);
    for (struct slice before; slice_take_until(&rest, '{', &before);) {
        struct number_text room;
        struct slice name = slice_next(&rest, '}'), text = claim_for_template(filling, name, &room);
        if (text.len == 0)
            return FAIL(error,
                        "identity '%s' needs the claim '%.*s', which is missing, unverified or not text",
                        filling->mapping->name, SLICE_ARG(name));
        buffer_add(out, before);
        if (filling->is_owner)
            escape_for_owner(text, (char)(slice_has(rest, '{') ? rest.ptr[0] : '\0'), out);
        else
            buffer_add(out, text);
    }
    buffer_add(out, rest);
    return !out->failed || FAIL(error, "out of memory");
}

static bool fill_owner(struct filling filling, const char *template, char owner[NAME_SIZE],
                       struct error *error)
{
    struct buffer text = { 0 };
    filling.is_owner = true;
    bool ok =
        fill(&filling, template, &text, error) &&
        ((name_is_valid(buffer_slice(&text)) && slice_to_string(buffer_slice(&text), owner, NAME_SIZE)) ||
         FAIL(error, "identity '%s' makes an owner that is not " NAME_RULES, filling.mapping->name));
    buffer_free(&text);
    return ok;
}

/* A claim that is missing, or makes no name, gives no profile. */
static bool fill_profiles(struct filling filling, struct rights *rights, struct error *error)
{
    const struct mapping *mapping = filling.mapping;
    struct buffer name = { 0 }, all = { 0 };
    for (size_t i = 0; i < mapping->profiles.count; i++) {
        filling.has_more = true;
        for (filling.item = 0; filling.has_more; filling.item++) {
            filling.has_more = false;
            if (fill(&filling, mapping->profiles.items[i], &name, error) &&
                name_is_valid(buffer_slice(&name)))
                buffer_printf(&all, "%s%s", all.len > 0 ? "," : "", buffer_string(&name));
        }
    }
    bool ok =
        (all.len > 0 || mapping->profiles.count == 0 ||
         FAIL(error, "its claims give identity '%s' no profile", mapping->name)) &&
        ((!all.failed && slice_to_string(buffer_slice(&all), rights->profiles, sizeof rights->profiles)) ||
         FAIL(error, "its claims give identity '%s' too many profiles", mapping->name));
    buffer_free(&name);
    buffer_free(&all);
    return ok;
}

static bool fill_values(struct filling filling, struct rights *rights, struct error *error)
{
    const struct mapping *mapping = filling.mapping;
    struct buffer line = { 0 }, all = { 0 };
    bool ok = true;
    for (size_t i = 0; ok && i < mapping->values.count; i++)
        ok = fill(&filling, mapping->values.items[i], &line, error) &&
             (values_add(&all, buffer_slice(&line), error) ||
              FAIL(error, "identity '%s' makes an unfit value: %s", mapping->name, error->text));
    ok = ok && (slice_to_string(buffer_slice(&all), rights->values, sizeof rights->values) ||
                FAIL(error, "identity '%s' makes values that are too long", mapping->name));
    buffer_free(&line);
    buffer_free(&all);
    return ok;
}

bool mappings_name_alike(const struct mapping *one, const struct mapping *other)
{
    return one->issuer == other->issuer && strcmp(one->owner, other->owner) == 0 &&
           (!strstr(one->owner, "{user}") ||
            slice_equal_nocase(slice_of(one->domain), slice_of(other->domain)));
}

struct slice mapping_owner_prefix(const struct mapping *mapping)
{
    return slice_head(slice_of(mapping->owner), strcspn(mapping->owner, "{"));
}

/* A name belongs to the identity that spells out most of it. So k8s-web@example.com is not k8s-{namespace}.
 */
static bool check_owner_is_its_own(const struct identities *identities, const struct bearer *bearer,
                                   struct error *error)
{
    const struct mapping *mapping = bearer->mapping;
    bool may_stray = !mapping->shares_owners && strchr(mapping->owner, '{');
    for (size_t i = 0; may_stray && i < identities->mappings.count; i++) {
        const struct mapping *other = identities->mappings.items[i];
        struct slice prefix = mapping_owner_prefix(other);
        bool is_theirs = strchr(other->owner, '{') ? slice_starts_with(slice_of(bearer->owner), prefix)
                                                   : strcmp(bearer->owner, other->owner) == 0;
        if (is_theirs && !other->shares_owners && prefix.len > mapping_owner_prefix(mapping).len)
            return FAIL(error, "its owner would be '%s', which is a name of identity '%s'", bearer->owner,
                        other->name);
    }
    return true;
}

static bool apply(const struct mapping *mapping, const json_t *claims, struct bearer *bearer,
                  struct error *error)
{
    struct filling filling = { .mapping = mapping, .claims = claims, .item = SIZE_MAX };
    *bearer = (struct bearer){
        .mapping = mapping,
        .rights = { .role = mapping->role,
                    .self_approves = mapping->self_approves,
                    .max_ttl = mapping->max_ttl },
    };
    if (!fill_owner(filling, mapping->owner, bearer->owner, error))
        return false;
    if (mapping->role == ROLE_DEVELOPER)
        memcpy(bearer->rights.owner, bearer->owner, NAME_SIZE);
    if (mapping->only_for && !fill_owner(filling, mapping->only_for, bearer->rights.owner, error))
        return false;
    return fill_profiles(filling, &bearer->rights, error) && fill_values(filling, &bearer->rights, error);
}

bool identities_map(const struct identities *identities, const struct issuer *issuer, const json_t *claims,
                    enum role role, struct bearer *bearer, struct error *error)
{
    if (!passes(issuer, issuer->tenant, claims))
        return FAIL(error, "it is not of the tenant that issuer '%s' names", issuer->name);
    for (size_t i = 0; i < identities->mappings.count; i++) {
        const struct mapping *mapping = identities->mappings.items[i];
        if (mapping->issuer != issuer || (role != ROLES && mapping->role != role))
            continue;
        if (passes(issuer, mapping->tests, claims) &&
            (!mapping->domain || user_in_domain(mapping, claims).len > 0))
            return apply(mapping, claims, bearer, error) && check_owner_is_its_own(identities, bearer, error);
    }
    bool is_unverified = slice_at(claims, "email").len > issuer_verified_email(issuer, claims).len;
    return FAIL(error, "no [identity]%s%s fits its claims%s", role == ROLES ? "" : " with the role ",
                role == ROLES ? "" : role_names[role],
                is_unverified ? ", and its e-mail address is not verified" : "");
}
