/* A rule's `capture`, which makes a credential whose keys are whatever each sandbox is given. */
#include "loader.h"

#include "keygate/keys/capture.h"

void read_captured_field(struct loader *loader, struct slice value, void *field)
{
    struct strings *fields = field;
    const char *pointer;
    struct slice header = value;
    if (slice_skip(&header, CAPTURED_HEADER) && is_token(header))
        read_text(loader, value, &pointer);
    else
        read_pointer(loader, value, &pointer);
    for (size_t i = 0; i < fields->count; i++) {
        if (strcmp(fields->items[i], pointer) == 0)
            return;
    }
    if (slice_find(value, SLICE("/*")) < value.len || fields->count == CAPTURED_FIELDS_MAX)
        LOADER_ERROR(loader, "'capture' takes up to %d fields, each named in full, with no *",
                     CAPTURED_FIELDS_MAX);
    else
        ARENA_PUSH(loader->arena, fields, pointer);
}

void read_claim(struct loader *loader, struct slice value, void *field)
{
    const char *pointer;
    read_pointer(loader, value, &pointer);
    ARENA_PUSH(loader->arena, (struct strings *)field, pointer);
}

/* A refresh token goes back to where it came from, under the same name. Other bodies on the host can stream.
 */
static void add_default_places(struct loader *loader, const struct rule *rule, struct credential *credential)
{
    read_place(loader, SLICE("header:Authorization"), &credential->places);
    for (size_t i = 0; i < credential->captured_fields.count; i++) {
        const char *name = strrchr(credential->captured_fields.items[i], '/');
        for (size_t j = 0; name && j < (rule->paths.count ? rule->paths.count : 1); j++) {
            size_t first = credential->places.count;
            read_place(loader, loader_printf(loader, "form:%s", name + 1), &credential->places);
            read_place(loader, loader_printf(loader, "json:%s", name), &credential->places);
            for (; first < credential->places.count; first++) {
                credential->places.items[first].only_at =
                    rule->paths.count > 0 ? rule->paths.items[j].readings[0] : SLICE("");
                credential->places.items[first].renews = true;
            }
        }
    }
}

static void check_hosts(struct loader *loader, const struct credential *credential)
{
    for (size_t i = 0; i < credential->hosts.count; i++) {
        if (!credential->hosts.items[i].tls || credential->hosts.items[i].kind == HOST_ANY) {
            LOADER_ERROR(
                loader, "a captured token goes only to named hosts over TLS; list them under 'capture_host'");
            return;
        }
    }
}

/* The paths say where a token may go only through the default places. */
static bool has_variable_url(const struct rule *rule)
{
    bool found = rule->host_templates.count > 0;
    for (size_t i = 0; rule->capture.places.count == 0 && i < rule->paths.count; i++)
        found |= slice_has(rule->paths.items[i].readings[0], PATH_DELIMITER);
    return found;
}

void finish_capture(struct loader *loader, struct rule *rule)
{
    struct credential *credential = &rule->capture;
    if (credential->captured_fields.count == 0) {
        if (credential->hosts.count > 0 || credential->places.count > 0 || credential->shown_claims.count > 0)
            LOADER_ERROR(loader, "'capture_host', 'capture_in' and 'capture_claims' need 'capture'");
        return;
    }
    check_included_capture(loader);
    if (has_variable_url(rule)) {
        LOADER_ERROR(
            loader,
            "rule '%s' captures tokens, and its host and path say where they may go for every sandbox, "
            "so they take no variable: write them out, or use *",
            rule->name);
        return;
    }
    struct slice name = loader_printf(loader, "%s.token", rule->name);
    if (rule->action == DECISION_DENY || rule->action == DECISION_TUNNEL || rule->allows_websocket)
        LOADER_ERROR(loader, "'capture' reads a response, so it cannot go with deny, tunnel or 'websocket'");
    if (!name_is_valid(name) || policy_credential(loader_policy(loader), name.ptr))
        LOADER_ERROR(loader,
                     "the captured tokens would be the credential '%s', but that name is taken or too long",
                     name.ptr);
    credential->name = name.ptr;
    credential->prefix = "kg_";
    credential->allows_foreign = true;
    credential->sourcing.from = FROM_CAPTURE;
    credential->fetcher_fingerprint = hmac(&(struct digest){ { 0 } }, "capture", name);
    credential->issuers = rule->hosts;
    if (credential->hosts.count == 0)
        credential->hosts = rule->hosts;
    if (credential->places.count == 0)
        add_default_places(loader, rule, credential);
    check_hosts(loader, credential);
    if (!rule->service)
        register_capture(loader, rule);
}

void register_capture(struct loader *loader, const struct rule *rule)
{
    struct policy *policy = loader_policy(loader);
    const struct credential *credential = &rule->capture;
    if (!credential->name || policy_credential(policy, credential->name))
        return;
    struct named *named = arena_alloc(loader->arena, sizeof *named);
    if (!named)
        return;
    *named = (struct named){ .location = rule->location, .object = (void *)credential };
    table_add(&policy->named_credentials, &named->entry, slice_of(credential->name));
    ARENA_PUSH(loader->arena, &policy->credentials, credential);
}
