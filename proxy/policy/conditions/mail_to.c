/* mail_to = PATTERN, ... */
#include "policy/operation_patterns.h"

static bool makes_address(const struct demand *demand, struct slice values)
{
    struct room room;
    struct slice filled = fill_text(slice_of(demand->pattern), values, &room);
    return slice_has(filled, '@');
}

static const struct demand_kind address_demand = { "mail address", makes_address };

static void read_mail_to(struct loader *loader, struct slice value, void *field)
{
    bool is_address = slice_has(value, '@') || slice_find(value, SLICE("**")) < value.len;
    if (!is_address && variable_first_name(value).len > 0)
        loader_demand(loader, &address_demand, value, NULL);
    else if (!is_address)
        LOADER_ERROR(loader, "'%.*s' would match no address; write *@DOMAIN, or ** for anyone",
                     SLICE_ARG(value));
    loader_add_operation(loader, PROTOCOL_MAIL, value, field);
}

static bool is_listed(const void *data, struct slice name, bool is_wide, struct slice values)
{
    (void)is_wide;
    return patterns_match(*(const struct strings *)data, name, true, values);
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    return operations_conclude(MISMATCH_MAIL_TO, is_listed, data, rule, facts, is_wide);
}

static void write_cause(const void *data, const struct cause *cause, struct buffer *out)
{
    (void)data;
    operation_write_cause("recipient", cause->is_for_log ? SLICE("") : cause->value, out);
}

static const struct key keys[] = {
    { "mail_to", KEY_LIST, read_mail_to, 0, "any",
      "Patterns for a mail's `To`, `Cc` and `Bcc`, and their `Resent-` forms. The mail is a "
      "`message/rfc822` body, such a part of a `multipart/related` upload, or base64 in the JSON field "
      "`raw` or `message.raw`." },
    { 0 },
};

DEFINE_BODY_CONDITION(MAIL_TO, mail_to, .keys = keys, .size = sizeof(struct strings), .takes_variables = true,
                      .finish = NULL, .match = match_real_body, .need = NULL, .conclude = conclude,
                      .describe = describe_patterns, .write_cause = write_cause);
