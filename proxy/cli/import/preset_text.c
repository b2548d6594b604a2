/*
 * The preset as text. What comes from the file is written only as a checked host, pattern or name, or through
 * add_remark().
 */
#include "api.h"

#include "keygate/base/encoding.h"
#include "keygate/base/name.h"
#include "keygate/inspect/json_mask.h"
#include "keygate/keys/place.h"
#include "keygate/os/notice.h"

enum { SUMMARY_MAX = 80, PATH_REMARK_MAX = 200 };

/* Roughly the letters of all scripts. None of them is a space or a line's end, or turns the text round. */
static bool is_letter_or_digit(uint32_t c)
{
    if (c < 0x80)
        return ascii_is_alnum((char)c);
    return (c >= 0xc0 && c < 0x1680 && c != 0x61c) || (c >= 0x1e00 && c < 0x2000) ||
           (c > 0x3040 && c <= 0xd7a3);
}

/* Text that stays on its line and means nothing there. Of punctuation it has only what is in `kept`. */
static void add_remark(struct slice text, size_t most, const char *kept, struct buffer *out)
{
    bool has_gap = false;
    size_t start = out->len;
    for (uint32_t c; out->len - start < most && utf8_take(&text, &c);) {
        bool is_kept = is_letter_or_digit(c) || (c < 0x80 && ascii_is_one_of((char)c, kept));
        if (is_kept) {
            buffer_add_text(out, has_gap ? " " : "");
            utf8_encode(c, out);
        }
        has_gap = !is_kept && out->len > start;
    }
}

static bool has_text(struct slice text)
{
    for (uint32_t c; utf8_take(&text, &c);) {
        if (is_letter_or_digit(c))
            return true;
    }
    return false;
}

/* Returns whether it was new. */
static bool add_once(struct arena *arena, struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0)
            return false;
    }
    ARENA_PUSH(arena, list, text);
    return true;
}

static void write_left_out(const struct api *api, struct buffer *out)
{
    struct arena arena = { 0 };
    struct strings reasons = { 0 };
    for (size_t i = 0; i < api->operations.count; i++) {
        const char *reason = api->operations.items[i].left_out;
        if (!reason || !add_once(&arena, &reasons, reason))
            continue;
        buffer_printf(out, ";\n; Left out, since %s:\n", reason);
        for (size_t j = i; j < api->operations.count; j++) {
            const struct operation *operation = &api->operations.items[j];
            if (!operation->left_out || strcmp(operation->left_out, reason) != 0)
                continue;
            buffer_add_text(out, ";   ");
            add_remark(slice_of(operation->method), SUMMARY_MAX, "-", out);
            buffer_add_byte(out, ' ');
            add_remark(operation->written, PATH_REMARK_MAX, "/{}-_.~:@$=+!&'()*%?#,;", out);
            buffer_add_byte(out, '\n');
        }
    }
    arena_free(&arena);
}

/* The scheme keeps a host named `file` with a port from being read as file:PATH. */
static void write_host(const char *authority, struct buffer *out)
{
    buffer_printf(out, "host = %s%s\n", strchr(authority, ':') ? "https://" : "", authority);
}

static void write_hosts(struct strings hosts, struct buffer *out)
{
    for (size_t i = 0; i < hosts.count; i++)
        write_host(hosts.items[i], out);
}

static bool is_plain_name(struct slice name)
{
    return name.len > 0 && name.len < NAME_SIZE && slice_all(name, percent_is_unreserved);
}

static bool is_of_type(const json_t *scheme, const char *type)
{
    return slice_equal_nocase(slice_at(scheme, "type"), slice_of(type));
}

/* NULL if the scheme has no place that can be used. */
static const char *place_of(struct api *api, json_t *scheme)
{
    struct error ignored;
    if (!document_resolve(api->root, &scheme, &ignored))
        return NULL;
    if (is_of_type(scheme, "http") || is_of_type(scheme, "basic") || is_of_type(scheme, "oauth2") ||
        is_of_type(scheme, "openIdConnect"))
        return "header:Authorization";
    if (!is_of_type(scheme, "apiKey"))
        return NULL;
    struct slice name = slice_at(scheme, "name");
    bool is_header = text_is(scheme, "in", "header");
    if (is_header && slice_equal_nocase(name, SLICE("Authorization")))
        return "header:Authorization";
    if (!is_plain_name(name) ||
        !(is_header || text_is(scheme, "in", "query") || text_is(scheme, "in", "cookie")))
        return NULL;
    struct buffer text = { 0 };
    buffer_printf(&text, "%s:%.*s", text_at(scheme, "in"), SLICE_ARG(name));
    const char *written = arena_string(&api->arena, buffer_slice(&text));
    buffer_free(&text);
    struct place place;
    return place_parse(slice_of(written), &api->arena, &place, &ignored) ? written : NULL;
}

static void write_places(struct api *api, struct buffer *out)
{
    json_t *schemes = json_object_get(json_object_get(api->root, "components"), "securitySchemes"), *scheme;
    struct strings places = { 0 };
    const char *name;
    json_object_foreach(schemes ? schemes : json_object_get(api->root, "securityDefinitions"), name, scheme) {
        const char *place = place_of(api, scheme);
        if (!place) {
            notice("warning: a security scheme gives no place for the key; the preset names it in a comment");
            buffer_add_text(out, "; No place could be written for the scheme: ");
            add_remark(slice_of(name), SUMMARY_MAX, "-_.", out);
            buffer_add_byte(out, '\n');
        } else if (add_once(&api->arena, &places, place)) {
            buffer_printf(out, "in = %s\n", place);
        }
    }
    if (places.count == 0)
        buffer_add_text(
            out, "; The file gives no place for the key, so this is a guess.\nin = header:Authorization\n");
}

/* A guard is written as the group EFFECT_UNSTATED. */
static bool is_in(const struct operation *operation, enum effect group)
{
    return group ? !operation->left_out && operation->effect == group : operation->is_guarded;
}

static bool share_rule(const struct operation *one, const struct operation *other, enum effect group)
{
    return is_in(one, group) && is_in(other, group) && strcmp(one->method, other->method) == 0 &&
           strcmp(one->authority, other->authority) == 0;
}

static void write_path(const struct operation *operation, struct buffer *out)
{
    struct slice summary = slice_at(operation->node, "summary");
    if (!has_text(summary))
        summary = slice_at(operation->node, "operationId");
    buffer_printf(out, "path = %s", operation->pattern);
    if (operation->is_guarded && operation->with_format)
        buffer_printf(out, ", %s", operation->with_format);
    buffer_add_text(out, has_text(summary) ? "  ; " : "");
    add_remark(summary, has_text(summary) ? SUMMARY_MAX : 0, "-_.,/'()", out);
    buffer_add_byte(out, '\n');
}

/* One rule, for this operation and the later ones of its host and method. */
static void write_rule(const struct api *api, size_t first, enum effect group, struct buffer *out)
{
    const struct operation *operation = &api->operations.items[first];
    bool is_fetch = strcmp(operation->method, "GET") == 0 || strcmp(operation->method, "HEAD") == 0;
    buffer_printf(out, "\n[rule %s]\n", group ? effect_name(group) : "left-out");
    write_host(operation->authority, out);
    buffer_printf(out, "method = %s\n", !group && is_fetch ? "GET, HEAD" : operation->method);
    if (group)
        buffer_printf(out, "credential = {name}\neffect = %s\nexposes = private, untrusted%s\n",
                      effect_name(group), group == EFFECT_READ ? "" : ", outbound");
    else
        buffer_add_text(out, "action = deny\nreason = The preset leaves this operation out\n");
    for (size_t i = first; i < api->operations.count; i++) {
        if (share_rule(operation, &api->operations.items[i], group))
            write_path(&api->operations.items[i], out);
    }
}

static void write_group(const struct api *api, enum effect group, struct buffer *out)
{
    for (size_t i = 0; i < api->operations.count; i++) {
        bool is_first = is_in(&api->operations.items[i], group);
        for (size_t j = 0; is_first && j < i; j++)
            is_first = !share_rule(&api->operations.items[i], &api->operations.items[j], group);
        if (is_first)
            write_rule(api, i, group, out);
    }
}

static void write_masks(const struct api *api, struct strings hosts, struct buffer *out)
{
    size_t len = 0;
    const char *name;
    json_t *unused;
    json_object_foreach(api->masked, name, unused) {
        if (!is_plain_name(slice_of(name)) || !json_mask_name_is_valid(slice_of(name)) ||
            len + strlen(name) + 1 >= MASKED_TEXT_MAX) {
            buffer_add_text(out, "; This field looks like a key, but cannot be masked: ");
            add_remark(slice_of(name), SUMMARY_MAX, "-_.", out);
            buffer_add_byte(out, '\n');
            continue;
        }
        if (len == 0) {
            buffer_add_text(out, "\n; These fields of responses look like keys.\n[rule secrets]\n");
            write_hosts(hosts, out);
            buffer_add_text(out, "action = mask\n");
        }
        buffer_printf(out, "mask = %s\n", name);
        len += strlen(name) + 1;
    }
}

/* Lower groups are tried first, so a test of the effect also shows that none of those matches. */
static void write_tests(const struct api *api, struct buffer *out)
{
    struct buffer path = { 0 };
    buffer_add_text(out, "\n; Tests\n\n[service api]\n\n[profile default]\nrules = api.*\n");
    for (size_t i = 0; i < api->operations.count; i++) {
        const struct operation *operation = &api->operations.items[i];
        bool is_testable = !operation->left_out || operation->is_guarded || operation->handles_keys;
        if (!is_testable || operation->is_odd || operation->is_unusual || !operation->authority ||
            !api_sample_path(api, operation, &path))
            continue;
        buffer_printf(out, "\n[test operation-%zu]\nrequest = %s https://%s%s\n", i + 1, operation->method,
                      operation->authority, buffer_string(&path));
        if (operation->left_out)
            buffer_add_text(out, "expect = deny\n");
        else
            buffer_printf(out, "expect = allow\neffect = %s\n", effect_name(operation->effect));
    }
    buffer_free(&path);
}

struct strings api_hosts(struct api *api)
{
    struct strings hosts = { 0 };
    for (size_t i = 0; i < api->operations.count; i++) {
        if (!api->operations.items[i].left_out)
            add_once(&api->arena, &hosts, api->operations.items[i].authority);
    }
    return hosts;
}

void api_write_preset(struct api *api, struct buffer *out)
{
    struct slice title = slice_at(json_object_get(api->root, "info"), "title");
    struct strings hosts = api_hosts(api);
    buffer_add_text(
        out, "; Made by `keygate import openapi`, which judges each operation by its method and its words.\n"
             "; Read it before you use it: check the hosts, and move any path that is in the wrong group.\n");
    write_left_out(api, out);
    buffer_add_text(out, "\n[preset]\nsummary = ");
    add_remark(has_text(title) ? title : SLICE("An imported API"), SUMMARY_MAX, "-_.", out);
    buffer_add_text(out, "\n\n[credential]\n");
    write_hosts(hosts, out);
    write_places(api, out);
    for (enum effect group = EFFECT_READ; group < EFFECTS; group++)
        write_group(api, group, out);
    write_group(api, EFFECT_UNSTATED, out);
    write_masks(api, hosts, out);
    write_tests(api, out);
}
