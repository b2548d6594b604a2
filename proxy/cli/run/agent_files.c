/* Gathers the user's settings, instructions and skills for an agent, without their keys. See
 * jail/home_files.h. */
#include "agent.h"
#include "stored_keys.h"

#include "keygate/base/charset.h"
#include "keygate/base/encoding.h"
#include "keygate/base/view.h"
#include "keygate/jail/key_shapes.h"
#include "keygate/os/notice.h"

#include <stdlib.h>
#include <sys/stat.h>

enum {
    FILE_MAX = 2 * 1024 * 1024,
    TAKEN_FROM_MAX = 64 * 1024 * 1024,
    ALL_FILES_MAX = 24 * 1024 * 1024,
    ENTRIES_MAX = 10000,
    DEPTH_MAX = 12,
};

struct gathering {
    const struct invocation *invocation;
    const struct agent *agent;
    const struct variables *variables;
    const struct layout *layout;
    json_t *copies, *edits;
    struct buffer all_text; /* to be searched for stored keys at once */
    size_t entries;
    bool is_full;
};

/* --ro or --rw may have put the user's own file there. */
static bool is_in_jails_home(const struct layout *layout, const char *name)
{
    return layout_find(layout, file_path_join(layout->home.text, name).text) ==
           layout_find(layout, layout->home.text);
}

/* Removes the members whose key was left out, since the agent would send that text in place of the sandbox's.
 */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the document, which jansson bounds */
static void remove_left_out(json_t *value)
{
    const char *name;
    json_t *member;
    void *next;
    json_object_foreach_safe(value, next, name, member) {
        struct slice text = slice_of_json(member), scheme = slice_next(&text, ' ');
        if (slice_equal(text.len > 0 ? text : scheme, SLICE(KEY_LEFT_OUT)))
            json_object_del(value, name);
        else
            remove_left_out(member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        remove_left_out(json_array_get(value, i));
}

/* A name may be A/B, for a member of a member. */
static void drop_members(const struct agent *agent, const char *name, json_t *document)
{
    for (size_t i = 0; i < agent->files.count; i++) {
        const struct agent_file *file = agent->files.items[i];
        for (size_t j = 0; strcmp(file->path, name) == 0 && j < file->dropped.count; j++) {
            struct slice last = slice_of(file->dropped.items[j]);
            json_t *holder = document;
            for (struct slice outer; slice_take_until(&last, '/', &outer);)
                holder = view_get(holder, outer);
            json_object_del(holder, last.ptr);
        }
    }
}

/* Agents take comments in their settings, and jansson does not. */
static void strip_comments(struct slice text, struct buffer *out)
{
    for (bool in_string = false; text.len > 0;) {
        if (!in_string && slice_skip(&text, SLICE("//"))) {
            slice_next_of(&text, "\n");
        } else if (!in_string && slice_skip(&text, SLICE("/*"))) {
            text = slice_from(text, slice_find(text, SLICE("*/")) + 2);
        } else {
            size_t len = in_string && text.ptr[0] == '\\' ? 2 : 1;
            in_string ^= text.ptr[0] == '"';
            buffer_add(out, slice_head(text, len));
            text = slice_from(text, len);
        }
    }
}

/* NULL if it is not JSON. */
static json_t *parse_settings(struct slice text)
{
    struct buffer bare = { .sensitive = true, .cap = SIZE_MAX };
    strip_comments(text, &bare);
    json_t *document = view_parse(buffer_slice(&bare), 0, NULL);
    buffer_free(&bare);
    return document;
}

/* Takes over the document, and gives one without keys, or NULL. */
static json_t *without_keys(const struct gathering *gathering, json_t *document)
{
    struct buffer text = { .sensitive = true, .cap = SIZE_MAX }, clean = { .cap = SIZE_MAX };
    view_dump(document, JSON_INDENT(2), &text);
    json_decref(document);
    keys_leave_out(buffer_slice(&text), true, gathering->variables, &clean);
    document = view_parse(buffer_slice(&clean), 0, NULL);
    remove_left_out(document);
    buffer_free(&text);
    buffer_free(&clean);
    return document;
}

static bool has_ending(const char *name, const char *ending)
{
    return slice_ends_with(slice_of(name), slice_of(ending));
}

static bool has_name_of_settings(const char *name)
{
    static const char *const endings[] = { ".yaml", ".yml", ".toml", ".ini", ".cfg", "rc" };
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (has_ending(name, endings[i]))
            return true;
    }
    return strstr(name, ".env") != NULL;
}

static bool has_name_of_json(const char *name)
{
    return has_ending(name, ".json") || has_ending(name, ".jsonc");
}

/* Reads a file, and decodes it if its name or a byte order mark says that it is text. Any other is copied as
 * it is, since it may be a picture or a program. */
static bool read_file(const char *path, bool is_named, struct buffer *content, struct error *error)
{
    struct buffer bytes = { .sensitive = true, .cap = FILE_MAX };
    bool ok = file_read(path, &bytes, error);
    bool is_text = (is_named && has_name_of_json(path)) || has_utf16_mark(buffer_slice(&bytes));
    if (!is_text)
        buffer_add(content, buffer_slice(&bytes));
    else if (ok && !text_file_decode(buffer_slice(&bytes), content, error))
        ok = FAIL(error, "%s: %s", path, error->text);
    buffer_free(&bytes);
    return ok;
}

static void clean_file(const struct gathering *gathering, const char *name, bool is_named, struct slice text,
                       struct buffer *out)
{
    bool is_json = has_name_of_json(name);
    json_t *document = is_json && is_named ? parse_settings(text) : NULL;
    drop_members(gathering->agent, name, document);
    if (document && (document = without_keys(gathering, document))) {
        view_dump(document, JSON_INDENT(2), out);
        json_decref(document);
        return;
    }
    bool is_settings = is_json || (is_named && !has_ending(name, ".md")) || has_name_of_settings(name);
    if (keys_leave_out(text, is_settings, gathering->variables, out) > 0 && !is_named)
        notice("what looks like a key is left out of the jail's copy of ~/%s", name);
}

static void add_copy(struct gathering *gathering, const char *name, struct slice content, bool is_executable)
{
    struct buffer encoded = { .cap = SIZE_MAX };
    base64_encode(content, &encoded);
    json_object_set_new(
        gathering->copies, name,
        json_pack("{ss sb}", "content", buffer_string(&encoded), "executable", is_executable));
    buffer_free(&encoded);
}

static void copy_file(struct gathering *gathering, const char *name, bool is_named, const struct stat *status)
{
    struct file_path path = file_path_join(gathering->layout->home.text, name);
    struct buffer text = { .sensitive = true, .cap = SIZE_MAX }, clean = text;
    struct error error;
    if (!read_file(path.text, is_named, &text, &error)) {
        notice("warning: not copied into the jail: %s", error.text);
    } else if (key_is_private(buffer_slice(&text))) {
        notice("warning: not copied into the jail: %s holds a private key", path.text);
    } else {
        clean_file(gathering, name, is_named, buffer_slice(&text), &clean);
        add_copy(gathering, name, buffer_slice(&clean), status->st_mode & S_IXUSR);
        buffer_add(&gathering->all_text, buffer_slice(&clean));
    }
    buffer_free(&text);
    buffer_free(&clean);
}

/* A link that an earlier run could have made may lead to any file of the user's. */
static bool may_read(const struct gathering *gathering, const char *name, struct stat *status)
{
    const struct layout *layout = gathering->layout;
    struct file_path path = file_path_join(layout->home.text, name);
    if (stat(path.text, status) != 0 || !is_in_jails_home(layout, name) || !utf8_is_valid(slice_of(name)))
        return false;
    if (!layout_may_be_misled(layout, path.text))
        return true;
    notice("warning: not copied into the jail: %s is reached by a link that a jail could have made",
           path.text);
    return false;
}

static int is_worth_copying(const struct dirent *entry)
{
    static const char *const skipped[] = { ".",     "..",      ".git",   "node_modules",    "__pycache__",
                                           ".venv", ".system", ".netrc", ".git-credentials" };
    for (size_t i = 0; i < COUNT_OF(skipped); i++) {
        if (strcmp(entry->d_name, skipped[i]) == 0)
            return false;
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static void copy_path(struct gathering *gathering, const char *name, unsigned depth)
{
    struct stat status;
    if (gathering->is_full || depth > DEPTH_MAX || !may_read(gathering, name, &status))
        return;
    if (++gathering->entries > ENTRIES_MAX || gathering->all_text.len > ALL_FILES_MAX) {
        notice("warning: the agent's files are too many or too large, so from ~/%s on they are not copied",
               name);
        gathering->is_full = true;
    } else if (S_ISREG(status.st_mode)) {
        copy_file(gathering, name, depth == 0, &status);
    } else if (S_ISDIR(status.st_mode)) {
        struct dirent **entries = NULL;
        int count = scandir(file_path_join(gathering->layout->home.text, name).text, &entries,
                            is_worth_copying, alphasort);
        for (int i = 0; i < count; i++) {
            copy_path(gathering, file_path_join(name, entries[i]->d_name).text, depth + 1);
            free(entries[i]);
        }
        free(entries);
    }
}

static void take_members(struct gathering *gathering, const struct agent_file *file)
{
    struct buffer text = { .sensitive = true, .cap = TAKEN_FROM_MAX };
    struct stat status;
    struct error ignored;
    bool is_read = may_read(gathering, file->path, &status) && S_ISREG(status.st_mode) &&
                   file_read(file_path_join(gathering->layout->home.text, file->path).text, &text, &ignored);
    json_t *users = is_read ? parse_settings(buffer_slice(&text)) : NULL, *taken = json_object();
    for (size_t i = 0; i < file->taken.count; i++)
        json_object_set(taken, file->taken.items[i], json_object_get(users, file->taken.items[i]));
    taken = without_keys(gathering, taken);
    if (json_object_size(taken) > 0) {
        view_dump(taken, JSON_COMPACT, &gathering->all_text);
        json_array_append_new(gathering->edits, json_pack("{ss sO}", "path", file->path, "taken", taken));
    }
    json_decref(taken);
    json_decref(users);
    buffer_free(&text);
}

static void plan_edits(struct gathering *gathering, const struct agent_file *file)
{
    struct buffer filled = { 0 };
    if (!is_in_jails_home(gathering->layout, file->path) ||
        (file->when && !variables_get(gathering->variables, slice_of(file->when))))
        return;
    if (file->text && run_agent_fill(slice_of(file->text), gathering->variables, &filled))
        json_array_append_new(gathering->edits,
                              json_pack("{ss ss}", "path", file->path, "text", buffer_string(&filled)));
    if (file->taken.count > 0)
        take_members(gathering, file);
    for (size_t i = 0; i < file->defaults.count; i++) {
        buffer_truncate(&filled, 0);
        if (run_agent_fill(slice_of(file->defaults.items[i]), gathering->variables, &filled))
            json_array_append_new(gathering->edits, json_pack("{ss so}", "path", file->path, "defaults",
                                                              view_parse(buffer_slice(&filled), 0, NULL)));
    }
    buffer_free(&filled);
}

static bool check_text(const struct gathering *gathering, const char *name, const struct buffer *text,
                       bool *has_key, struct error *error)
{
    json_t *keys = NULL;
    if (text->len > 0 && !stored_keys_find(gathering->invocation, buffer_slice(text), &keys, error))
        return false;
    if (keys && name)
        notice("warning: not copied into the jail: ~/%s holds the stored key '%s'", name,
               json_string_value(keys));
    *has_key = keys != NULL;
    json_decref(keys);
    return true;
}

/* A stored key may look like anything. Only if one is somewhere is each file asked about. */
static bool drop_files_with_stored_keys(struct gathering *gathering, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = SIZE_MAX };
    const char *name;
    json_t *copy;
    void *next;
    bool any, has_key = false, ok = check_text(gathering, NULL, &gathering->all_text, &any, error);
    if (!ok || !any)
        return ok;
    json_object_foreach_safe(gathering->copies, next, name, copy) {
        buffer_truncate(&text, 0);
        ok = ok && base64_decode(slice_at(copy, "content"), &text) &&
             check_text(gathering, name, &text, &has_key, error);
        if (has_key)
            json_object_del(gathering->copies, name);
    }
    for (size_t i = json_array_size(gathering->edits); ok && i-- > 0;) {
        const json_t *edit = json_array_get(gathering->edits, i);
        buffer_truncate(&text, 0);
        if (json_object_get(edit, "taken"))
            view_dump(json_object_get(edit, "taken"), JSON_COMPACT, &text);
        ok = check_text(gathering, text_at(edit, "path"), &text, &has_key, error);
        if (has_key)
            json_array_remove(gathering->edits, i);
    }
    buffer_free(&text);
    return ok;
}

static bool has_text(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (slice_equal(slice_of_json(json_array_get(list, i)), slice_of(text)))
            return true;
    }
    return false;
}

/* curl, and so git, reads it when a host asks for a login. */
static void add_netrc(struct gathering *gathering, const json_t *sandbox)
{
    const json_t *logins = json_object_get(sandbox, "git_logins");
    struct buffer text = { 0 };
    for (size_t i = 0; i < json_array_size(logins); i++) {
        const json_t *login = json_array_get(logins, i);
        struct slice host = slice_at(login, "host");
        if (!has_text(json_object_get(sandbox, "credentials_without_key"), text_at(login, "credential")))
            buffer_printf(&text, "machine %.*s login %s password %s\n",
                          SLICE_ARG(slice_head(host, slice_find(host, SLICE(":")))), text_at(login, "user"),
                          text_at(login, "password"));
    }
    if (text.len > 0 && is_in_jails_home(gathering->layout, ".netrc"))
        add_copy(gathering, ".netrc", buffer_slice(&text), false);
    buffer_free(&text);
}

static json_t *make_order(const struct gathering *gathering, const json_t *sandbox)
{
    json_t *logins = json_array(), *placeholders = json_copy(json_object_get(sandbox, "captured")), *value;
    const char *name;
    for (size_t i = 0; i < gathering->agent->logins.count; i++) {
        if (is_in_jails_home(gathering->layout, gathering->agent->logins.items[i]))
            json_array_append_new(logins, json_string(gathering->agent->logins.items[i]));
    }
    json_object_foreach(json_object_get(sandbox, "variables"), name, value)
        json_array_append(placeholders, value);
    return json_pack("{so sO so so sO}", "home", view_text(slice_of(gathering->layout->home.text)), "copies",
                     gathering->copies, "logins", logins, "placeholders", placeholders, "edits",
                     gathering->edits);
}

bool run_agent_plan_files(const struct invocation *invocation, const struct run_agent *agent,
                          const json_t *sandbox, const struct variables *variables, struct jail *jail,
                          struct error *error)
{
    if (!agent->name || layout_shows(&jail->layout, jail->layout.home.text))
        return true;
    struct gathering gathering = { .invocation = invocation,
                                   .agent = &agent->known,
                                   .variables = variables,
                                   .layout = &jail->layout,
                                   .copies = json_object(),
                                   .edits = json_array(),
                                   .all_text = { .sensitive = true, .cap = SIZE_MAX } };
    for (size_t i = 0; i < agent->known.copied.count; i++)
        copy_path(&gathering, agent->known.copied.items[i], 0);
    for (size_t i = 0; i < agent->known.files.count; i++)
        plan_edits(&gathering, agent->known.files.items[i]);
    bool ok = drop_files_with_stored_keys(&gathering, error);
    if (agent->known.needs_netrc)
        add_netrc(&gathering, sandbox);
    json_t *order = make_order(&gathering, sandbox);
    jail->home_files.cap = SIZE_MAX;
    view_dump(order, JSON_COMPACT, &jail->home_files);
    json_decref(order);
    json_decref(gathering.copies);
    json_decref(gathering.edits);
    buffer_free(&gathering.all_text);
    return ok;
}
