#include "keygate/keys/place.h"

#include "keygate/base/encoding.h"
#include "keygate/base/glob.h"
#include "keygate/base/name.h"
#include "keygate/http/path.h"
#include "keygate/http/query.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"
#include "keygate/inspect/multipart.h"

enum { KEYED_MESSAGE_MAX = 1024 * 1024 }; /* a message is read in one go, and holds up its worker */

static const char *const kind_names[] = {
    [PLACE_HEADER] = "header", [PLACE_QUERY] = "query",   [PLACE_PATH] = "path",       [PLACE_FORM] = "form",
    [PLACE_JSON] = "json",     [PLACE_COOKIE] = "cookie", [PLACE_MESSAGE] = "message",
};

static bool is_written_by_proxy(struct slice name)
{
    struct fields fields = { &(struct field){ .name = name }, 1 };
    fields_remove_hop_by_hop(&fields);
    return fields.count == 0 || slice_equal_nocase(name, SLICE("host"));
}

static bool parse_path(struct slice pattern, struct arena *arena, struct place *place, struct error *error)
{
    place->key_at = slice_find(pattern, SLICE("{}"));
    struct slice before = slice_head(pattern, place->key_at), after = slice_from(pattern, place->key_at + 2);
    struct slice rest_of_segment = slice_head(after, slice_find(after, SLICE("/")));
    if (!slice_starts_with(pattern, SLICE("/")) || place->key_at == pattern.len || slice_has(after, '{') ||
        slice_has(before, '*') || slice_has(rest_of_segment, '*') || !glob_is_path(pattern))
        return FAIL(error, "a path place starts with /, has one {}, and has * only in later segments, "
                           "as in path:/bot{}/**");

    struct buffer glob = { 0 };
    buffer_printf(&glob, "%.*s*%.*s", SLICE_ARG(before), SLICE_ARG(after));
    place->name = slice_of(arena_string(arena, buffer_slice(&glob)));
    arena->failed |= glob.failed;
    buffer_free(&glob);
    return true;
}

bool place_parse(struct slice text, struct arena *arena, struct place *place, struct error *error)
{
    struct slice name = text;
    struct suggestion kind = { .typed = slice_trim(slice_next(&name, ':')) };
    name = slice_trim(name);
    *place = (struct place){ .name = slice_of(arena_string(arena, name)) };
    for (size_t i = 0; i < COUNT_OF(kind_names); i++) {
        suggestion_offer(&kind, kind_names[i]);
        if (kind.nearest == kind_names[i])
            place->kind = (enum place_kind)i;
    }

    if (kind.distance > 0 || name.len == 0)
        return FAIL(
            error,
            "'%.*s' is not a place: write header:NAME, cookie:NAME, query:NAME, path:/bot{}/**, form:NAME, "
            "json:/POINTER or message:/POINTER",
            SLICE_ARG(text));
    if (place->kind == PLACE_HEADER && (!is_token(name) || is_written_by_proxy(name)))
        return FAIL(error, "'%.*s' is not a header that can carry a key", SLICE_ARG(name));
    if (place->kind == PLACE_COOKIE && !is_token(name))
        return FAIL(error, "'%.*s' is not a cookie's name", SLICE_ARG(name));
    bool is_pointer = place->kind == PLACE_JSON || place->kind == PLACE_MESSAGE;
    if (is_pointer && !json_pointer_is_valid(name))
        return FAIL(error, "'%.*s' is not a JSON pointer, such as /auth/key", SLICE_ARG(name));
    if (is_pointer && slice_has(name, '*'))
        return FAIL(error, "'%.*s' must name one field, with no *", SLICE_ARG(name));
    return place->kind != PLACE_PATH || parse_path(name, arena, place, error);
}

void escaping_decode(enum escaping escaping, struct slice text, struct buffer *out)
{
    if (escaping == ESCAPING_FORM)
        percent_decode_form(text, out);
    else if (escaping == ESCAPING_PATH)
        percent_decode(text, out);
    else if (escaping == ESCAPING_JSON)
        json_unescape(text, out);
    else
        buffer_add(out, text);
}

void escaping_encode(enum escaping escaping, struct slice text, struct buffer *out)
{
    if (escaping == ESCAPING_FORM)
        percent_encode(text, "", out);
    else if (escaping == ESCAPING_PATH)
        percent_encode(text, ":", out); /* Telegram's keys have a colon */
    else if (escaping == ESCAPING_JSON)
        json_escape(text, out);
    else
        buffer_add(out, text);
}

/* Many servers parse JSON whatever the Content-Type says, and in UTF-16 too, so its first byte decides. */
static bool could_be_json(struct slice start, struct slice pointer)
{
    start = json_skip_space(start);
    if (start.len < 4 &&
        (start.len == 0 || ascii_is_one_of(start.ptr[0], "\xef\xfe\xff") || start.ptr[0] == '\0'))
        return true;
    if (slice_starts_with(start, SLICE("\xff\xfe")) || slice_starts_with(start, SLICE("\xfe\xff")) ||
        slice_starts_with(start, SLICE("\0\0\xfe\xff")))
        return true;
    /* UTF-16 and UTF-32 with no byte order mark have NULs around each character, but never four first. */
    if (slice_starts_with(start, SLICE("\0\0\0\0")))
        return false;
    size_t at = 0;
    while (at < start.len && (start.ptr[at] == '\0' || ascii_is_one_of(start.ptr[at], " \t\r\n")))
        at++;
    return at < start.len ? start.ptr[at] == '{' ||
                                (start.ptr[at] == '[' && pointer.len > 1 && ascii_is_digit(pointer.ptr[1]))
                          : slice_find(start, SLICE("\0\0\0\0")) == start.len;
}

bool place_needs_body(const struct place *place, const struct request *request, struct slice start)
{
    if (request->length == 0 || (place->kind != PLACE_FORM && place->kind != PLACE_JSON))
        return false;
    if (place->only_at.len > 0 && !glob_match_path(place->only_at, request->path, false))
        return false;
    enum media media = media_of(request->fields);
    if (place->kind == PLACE_FORM)
        return (media != MEDIA_OTHER && media != MEDIA_JSON) ||
               media_is(request->fields, SLICE("text/plain"));
    return media == MEDIA_JSON || media == MEDIA_AMBIGUOUS || could_be_json(start, place->name) ||
           fields_find(request->fields, SLICE("content-encoding"));
}

static void sight(struct sightings *sightings, struct slice value, bool exact)
{
    if (sightings->count < SIGHTINGS_MAX)
        sightings->items[sightings->count] = (struct sighting){ value, exact };
    sightings->count++;
}

static void find_in_fields(struct fields fields, struct slice name, struct sightings *sightings)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (field_name_resembles(fields.items[i].name, name))
            sight(sightings, fields.items[i].value, slice_equal_nocase(fields.items[i].name, name));
    }
}

/* Some servers also part cookies at commas or spaces, keep a quoted semicolon, or decode and fold names. */
static void find_in_cookies(struct slice cookies, struct slice name, struct sightings *sightings)
{
    bool follows_semicolon = true, is_quoted = false;
    while (cookies.len > 0) {
        struct slice pair = slice_next_of(&cookies, ";, \t");
        struct parameter cookie = { .value = pair };
        cookie.has_equals = slice_take_until(&cookie.value, '=', &cookie.name);
        if (!cookie.has_equals)
            cookie.name = pair; /* the = may come after a space */
        bool is_whole = follows_semicolon && !is_quoted && (cookies.len == 0 || cookies.ptr[0] == ';');
        if (slice_ends_with(slice_from(cookie.value, 1), SLICE("\"")) &&
            slice_skip(&cookie.value, SLICE("\"")))
            cookie.value.len--;
        if (parameter_is_named(&cookie, name) != NAME_DIFFERS) {
            /* What follows a comma or a space may be the rest of the value. */
            bool may_go_on = cookies.len > 0 && cookies.ptr[0] != ';';
            sight(sightings, may_go_on ? pair : cookie.value,
                  is_whole && cookie.has_equals && slice_equal(cookie.name, name));
        }
        for (size_t i = 0; i < pair.len; i++)
            is_quoted ^= pair.ptr[i] == '"';
        follows_semicolon = slice_starts_with(cookies, SLICE(";")) || (follows_semicolon && pair.len == 0);
        cookies = slice_from(cookies, 1);
    }
}

static void find_in_cookie_fields(struct fields fields, struct slice name, struct sightings *sightings)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (slice_equal_nocase(fields.items[i].name, SLICE("cookie")))
            find_in_cookies(fields.items[i].value, name, sightings);
    }
}

static void find_in_pairs(struct slice pairs, struct slice name, struct sightings *sightings)
{
    struct query_cursor cursor = { .rest = pairs };
    sightings->escaping = ESCAPING_FORM;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        enum name_match match = parameter_is_named(&parameter, name);
        if (match != NAME_DIFFERS)
            sight(sightings, parameter.value, match == NAME_EQUALS && parameter.has_equals);
    }
}

static void find_in_path(struct slice path, const struct place *place, struct sightings *sightings)
{
    sightings->escaping = ESCAPING_PATH;
    if (glob_match_path(place->name, path, false)) {
        struct slice from_key = slice_from(path, place->key_at);
        struct slice after = slice_from(place->name, place->key_at + 1);
        sight(sightings,
              slice_head(from_key, slice_find(from_key, SLICE("/")) - slice_find(after, SLICE("/"))), true);
        return;
    }
    struct buffer reading = { 0 };
    path_read(path, PATH_READINGS - 1, &reading);
    if (reading.failed || glob_match_path(place->name, buffer_slice(&reading), true))
        sight(sightings, path, false);
    buffer_free(&reading);
}

static bool find_in_multipart(struct fields fields, struct slice body, struct slice name,
                              struct sightings *sightings)
{
    struct multipart form = multipart_start(fields, body);
    for (struct parameter part = { 0 }; multipart_next(&form, &part.name, &part.value);) {
        if (parameter_is_named(&part, name) != NAME_DIFFERS)
            sight(sightings, part.value, slice_equal(part.name, name));
    }
    return !form.failed;
}

/* A body of another type may be an upload that the origin keeps, so it is watched but never given a key. */
static bool find_in_json(struct slice body, enum media media, struct slice pointer,
                         struct sightings *sightings)
{
    struct json_found found;
    if (!json_find(body, pointer, &found))
        return false;
    if (found.value.len == 0 && found.holder.len > 0 && media == MEDIA_JSON)
        sightings->opening = found.holder.ptr + 1;
    if (slice_skip(&found.value, SLICE("\""))) {
        sightings->escaping = ESCAPING_JSON;
        sight(sightings, slice_head(found.value, found.value.len - 1), media != MEDIA_OTHER);
    } else if (found.value.len > 0) {
        sight(sightings, slice_head(found.value, slice_equal(found.value, SLICE("null")) ? 0 : SIZE_MAX),
              false);
    }
    return true;
}

static bool find_in_body(const struct place *place, const struct request *request, struct slice body,
                         struct sightings *sightings)
{
    if (body.len == 0 || !place_needs_body(place, request, body))
        return true;
    enum media media = media_of(request->fields);
    if (media == MEDIA_AMBIGUOUS || fields_find(request->fields, SLICE("content-encoding")))
        return false;
    if (place->kind == PLACE_JSON)
        return find_in_json(body, media, place->name, sightings);
    if (media == MEDIA_MULTIPART)
        return find_in_multipart(request->fields, body, place->name, sightings);
    find_in_pairs(body, place->name, sightings);
    /* Some servers read plain text as a form, and others keep it, so it too is watched but never given a key.
     */
    for (size_t i = 0; media == MEDIA_OTHER && i < size_min(sightings->count, SIGHTINGS_MAX); i++)
        sightings->items[i].exact = false;
    if (media == MEDIA_FORM)
        sightings->opening = body.ptr + body.len;
    return true;
}

static bool find_in_message(struct slice message, struct slice pointer, struct sightings *sightings)
{
    if (json_skip_space(message).len == 0 || !could_be_json(message, pointer))
        return true;
    return message.len <= KEYED_MESSAGE_MAX && find_in_json(message, MEDIA_JSON, pointer, sightings);
}

bool place_find(const struct place *place, const struct request *request, struct slice body,
                struct sightings *sightings)
{
    sightings->count = 0;
    sightings->escaping = ESCAPING_NONE;
    sightings->opening = NULL;
    if (place->kind == PLACE_HEADER)
        find_in_fields(request->fields, place->name, sightings);
    else if (place->kind == PLACE_COOKIE)
        find_in_cookie_fields(request->fields, place->name, sightings);
    else if (place->kind == PLACE_MESSAGE)
        return !request->wants_websocket || find_in_message(body, place->name, sightings);
    else if (place->kind == PLACE_QUERY)
        find_in_pairs(request->query, place->name, sightings);
    else if (place->kind == PLACE_PATH)
        find_in_path(request->path, place, sightings);
    else
        return find_in_body(place, request, body, sightings);
    return true;
}
