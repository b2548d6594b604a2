#include "keygate/keys/credential.h"

#include "keygate/keys/sigv4.h"
#include "keygate/keys/swap.h"

bool credential_is_bound(const struct credential *credential, const struct origin *origin)
{
    return origin->tls && host_patterns_match(&credential->hosts, origin);
}

bool credential_guards(const struct credential *credential, const struct origin *origin)
{
    if (origin->tls)
        return credential_is_bound(credential, origin);
    for (size_t i = 0; i < credential->hosts.count; i++) {
        const struct host_pattern *pattern = &credential->hosts.items[i];
        if ((origin->port == 80 || origin->port == pattern->port) &&
            host_pattern_names(pattern, &origin->host))
            return true;
    }
    return false;
}

static bool any_names(const struct host_patterns *patterns, const struct host *host)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (host_pattern_names(&patterns->items[i], host))
            return true;
    }
    return false;
}

bool credential_names_host(const struct credential *credential, const struct host *host)
{
    return any_names(&credential->hosts, host) || any_names(&credential->issuers, host);
}

bool credential_has_placeholder(const struct credential *credential, const struct identity *identity,
                                struct slice text)
{
    if (!slice_skip(&text, slice_of(credential->prefix)) || text.len != MINTED_LEN ||
        !slice_starts_with(text, slice_of(identity->code)))
        return false;
    struct minted placeholder = identity_placeholder(identity, credential->name);
    return minted_equal(&placeholder, text);
}

bool credentials_contain(struct credentials credentials, const struct credential *credential)
{
    for (size_t i = 0; i < credentials.count; i++) {
        if (credentials.items[i] == credential)
            return true;
    }
    return false;
}

const struct credential *credentials_find_certificate(struct credentials credentials)
{
    for (size_t i = 0; i < credentials.count; i++) {
        if (credential_is_certificate(credentials.items[i]))
            return credentials.items[i];
    }
    return NULL;
}

/* Start with { credentials, origin }. */
struct place_cursor {
    struct credentials credentials;
    const struct origin *origin;
    size_t credential, place;
};

/* Walks every place, foreign ones too, of the credentials that guard the origin. */
static const struct place *next_place(struct place_cursor *cursor)
{
    for (; cursor->credential < cursor->credentials.count; cursor->credential++, cursor->place = 0) {
        const struct credential *credential = cursor->credentials.items[cursor->credential];
        size_t at = cursor->place++, own = credential->places.count;
        if (at < own + credential->foreign_places.count &&
            (at > 0 || credential_guards(credential, cursor->origin)))
            return at < own ? &credential->places.items[at] : &credential->foreign_places.items[at - own];
    }
    return NULL;
}

bool credentials_need_body(struct credentials credentials, const struct request *request, struct slice start)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = &request->origin };
    for (const struct place *place; request->length != 0 && (place = next_place(&cursor));) {
        if (place_needs_body(place, request, start) ||
            (credentials.items[cursor.credential]->type == TYPE_AWS && sigv4_needs_body(request)))
            return true;
    }
    return false;
}

bool credentials_use_field(struct credentials credentials, const struct origin *origin, struct slice name)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = origin };
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind == PLACE_HEADER && field_name_resembles(name, place->name))
            return true;
        if (place->kind == PLACE_COOKIE && slice_equal_nocase(name, SLICE("cookie")))
            return true;
    }
    return false;
}

bool credentials_use_cookie(struct credentials credentials, const struct origin *origin, struct slice name)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = origin };
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind == PLACE_COOKIE && slice_equal(name, place->name))
            return true;
    }
    return false;
}

bool credentials_use_messages(struct credentials credentials, const struct origin *origin)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = origin };
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind == PLACE_MESSAGE)
            return true;
    }
    return false;
}

bool credentials_use_parameter(struct credentials credentials, const struct origin *origin,
                               const struct parameter *parameter)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = origin };
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind == PLACE_QUERY && parameter_is_named(parameter, place->name) != NAME_DIFFERS)
            return true;
    }
    return false;
}

static bool is_content_encoding(struct slice name)
{
    return slice_equal_nocase(name, SLICE("content-encoding"));
}

bool credentials_mask_body(struct credentials credentials, const struct request *request, char *body,
                           size_t len)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = &request->origin };
    struct slice text = { body, len };
    struct sightings sightings;
    struct swapped decoded;
    swapped_start(&decoded, request);
    fields_remove(&decoded.request.fields, is_content_encoding);
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind != PLACE_FORM && place->kind != PLACE_JSON)
            continue;
        if (!place_find(place, &decoded.request, text, &sightings) || sightings.count > SIGHTINGS_MAX)
            return false;
        for (size_t i = 0; i < sightings.count; i++) {
            struct slice value = sightings.items[i].value;
            if (value.len > 0)
                memset(body + (value.ptr - body), '*', value.len);
        }
    }
    return true;
}

struct slice credentials_find_in_path(struct credentials credentials, const struct request *request)
{
    struct place_cursor cursor = { .credentials = credentials, .origin = &request->origin };
    struct sightings sightings;
    for (const struct place *place; (place = next_place(&cursor));) {
        if (place->kind == PLACE_PATH && place_find(place, request, SLICE(""), &sightings) &&
            sightings.count > 0)
            return sightings.items[0].value;
    }
    return slice_head(request->path, 0);
}
