#include "home_files.h"

#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/keys/identity.h"
#include "keygate/os/file.h"
#include "keygate/os/notice.h"

#include <stdio.h>
#include <unistd.h>

/* For each copy, the digest of what was last written, so that only a change of the user's replaces the
 * agent's. */
#define RECORD ".keygate-copies.json"
#define SET_ASIDE ".before-copy"

enum { FILE_MAX = 256 * 1024 * 1024 };

/* A pipe would never end. */
static bool read_regular(const char *path, struct buffer *text)
{
    struct error ignored;
    text->cap = FILE_MAX;
    return file_is_regular(path) && file_read(path, text, &ignored);
}

static void write_file(const char *path, struct slice content, mode_t mode)
{
    struct error error;
    if (!folder_make(file_path_folder(path).text, 0700, &error) || !file_replace(path, content, mode, &error))
        notice("warning: in the jail's home: %s", error.text);
}

static void write_json(const char *path, const json_t *value)
{
    struct buffer text = { .cap = FILE_MAX };
    view_dump(value, JSON_INDENT(2), &text);
    if (!text.failed)
        write_file(path, buffer_slice(&text), 0600);
    buffer_free(&text);
}

static json_t *read_json(const char *path)
{
    struct buffer text = { 0 };
    json_t *value = read_regular(path, &text) ? view_parse(buffer_slice(&text), JSON_ALLOW_NUL, NULL) : NULL;
    buffer_free(&text);
    return value;
}

static json_t *digest_of(struct slice content)
{
    char hex[2 * DIGEST_SIZE];
    struct digest digest = hmac(&(struct digest){ { 0 } }, "copy", content);
    hex_encode(digest_slice(&digest), hex);
    return json_stringn(hex, sizeof hex);
}

static bool has_digest(const char *path, const json_t *digest)
{
    struct buffer text = { 0 };
    json_t *actual = read_regular(path, &text) ? digest_of(buffer_slice(&text)) : NULL;
    bool has = json_equal(actual, digest);
    json_decref(actual);
    buffer_free(&text);
    return has;
}

/* Returns the copy's digest. */
static json_t *write_copy(const char *path, const json_t *copy, const json_t *last)
{
    struct buffer content = { .cap = FILE_MAX }, aside = { 0 };
    json_t *digest =
        base64_decode(slice_at(copy, "content"), &content) ? digest_of(buffer_slice(&content)) : NULL;
    if (digest && !(json_equal(digest, last) && file_exists(path))) {
        buffer_printf(&aside, "%s" SET_ASIDE, path);
        if (file_exists(path) && !has_digest(path, last) && !has_digest(path, digest))
            rename(path, buffer_string(&aside));
        write_file(path, buffer_slice(&content), flag_at(copy, "executable") ? 0700 : 0600);
    }
    buffer_free(&content);
    buffer_free(&aside);
    return digest;
}

static void write_copies(const char *home, json_t *copies)
{
    struct file_path record_path = file_path_join(home, RECORD);
    json_t *last = read_json(record_path.text), *record = json_object(), *value;
    const char *name;
    json_object_foreach(copies, name, value)
        json_object_set_new(record, name,
                            write_copy(file_path_join(home, name).text, value, json_object_get(last, name)));
    json_object_foreach(last, name, value) {
        if (!json_object_get(copies, name) && has_digest(file_path_join(home, name).text, value))
            unlink(file_path_join(home, name).text);
    }
    if (last || json_object_size(record) > 0)
        write_json(record_path.text, record);
    json_decref(last);
    json_decref(record);
}

static bool is_listed(const json_t *placeholders, struct slice minted)
{
    for (size_t i = 0; i < json_array_size(placeholders); i++) {
        if (slice_ends_with(slice_of_json(json_array_get(placeholders, i)), minted))
            return true;
    }
    return false;
}

/* With a dead login the agent fails, where with none it asks for one. */
static void remove_if_dead(const char *path, const json_t *placeholders)
{
    struct buffer text = { 0 };
    struct slice rest = read_regular(path, &text) ? buffer_slice(&text) : SLICE("");
    for (struct slice found; minted_find(rest, &found) != MINTED_NONE;) {
        if (minted_is_in(found) && !is_listed(placeholders, found)) {
            unlink(path);
            break;
        }
        rest = slice_from(rest, (size_t)(found.ptr - rest.ptr) + 1);
    }
    buffer_free(&text);
}

static void add_missing_items(json_t *list, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        size_t at = 0;
        while (at < json_array_size(list) && !json_equal(json_array_get(list, at), json_array_get(items, i)))
            at++;
        if (at == json_array_size(list))
            json_array_append(list, json_array_get(items, i));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the defaults, which jansson bounds */
static void add_defaults(json_t *object, json_t *defaults)
{
    const char *name;
    json_t *value;
    json_object_foreach(defaults, name, value) {
        json_t *present = json_object_get(object, name);
        if (!present)
            json_object_set(object, name, value);
        else if (json_is_object(present))
            add_defaults(present, value);
        else if (json_is_array(present))
            add_missing_items(present, value);
    }
}

static void edit_file(const char *path, const json_t *edit)
{
    if (slice_at(edit, "text").ptr) {
        if (!file_exists(path))
            write_file(path, slice_at(edit, "text"), 0600);
        return;
    }
    json_t *object = file_exists(path) ? read_json(path) : json_object(), *before = json_deep_copy(object);
    if (json_is_object(object)) {
        json_object_update_recursive(object, json_object_get(edit, "taken"));
        add_defaults(object, json_object_get(edit, "defaults"));
        if (!json_equal(object, before))
            write_json(path, object);
    } else {
        notice("warning: %s in the jail is not a JSON object, so it is left as it is", path);
    }
    json_decref(object);
    json_decref(before);
}

void home_files_write(int order_fd)
{
    struct buffer text = { .cap = FILE_MAX };
    struct error error;
    if (!file_read_from(order_fd, "the agent's files", &text, &error))
        notice("warning: %s", error.text);
    json_t *order = text.len > 0 ? view_parse(buffer_slice(&text), 0, NULL) : NULL;
    buffer_free(&text);
    if (!order)
        return;
    const char *home = text_at(order, "home");
    const json_t *logins = json_object_get(order, "logins"), *edits = json_object_get(order, "edits");
    write_copies(home, json_object_get(order, "copies"));
    for (size_t i = 0; i < json_array_size(logins); i++)
        remove_if_dead(file_path_join(home, json_string_value(json_array_get(logins, i))).text,
                       json_object_get(order, "placeholders"));
    for (size_t i = 0; i < json_array_size(edits); i++)
        edit_file(file_path_join(home, text_at(json_array_get(edits, i), "path")).text,
                  json_array_get(edits, i));
    json_decref(order);
}
