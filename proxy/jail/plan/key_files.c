/* Covering files that hold keys: with a copy that has placeholders in their place, or with nothing. */
#include "jail/tree.h"

#include "keygate/base/charset.h"
#include "keygate/jail/jail.h"
#include "keygate/jail/key_shapes.h"

#include <sys/stat.h>
#include <unistd.h>

enum { NAMES_SHOWN = 5 };

/* Of git's settings, only some can be a secret. A branch's name may look like one. No variable takes a
 * secret's place, since git reads the copy outside the jail too. */
static size_t leave_out_of_git_settings(struct slice text, struct buffer *out)
{
    size_t count = 0;
    while (text.len > 0) {
        struct slice whole = text, rest = slice_next(&text, '\n'), key = slice_trim(slice_next(&rest, '='));
        bool may_be_secret =
            (key_name_is_usual(key) && !slice_has_nocase(key, SLICE("signingkey")) && !slice_has(key, '[')) ||
            slice_has_nocase(key, SLICE("extraheader")) || slice_equal_nocase(key, SLICE("helper"));
        count += keys_leave_out(slice_head(whole, whole.len - text.len), may_be_secret,
                                &(struct variables){ 0 }, out);
    }
    return count;
}

bool plan_clean_text(const struct jail_order *order, enum key_file kind, struct slice text,
                     struct cleaned *cleaned, struct error *error)
{
    struct buffer plain = { .sensitive = true, .cap = SIZE_MAX }, replaced = plain;
    cleaned->text = plain;
    if (!text_file_decode(text, &plain, error)) {
        bool had_memory = !plain.failed;
        buffer_free(&plain);
        cleaned->is_unsafe = true; /* it cannot be searched for keys */
        return had_memory;
    }
    bool ok = order->replace_stored_keys(order->context, buffer_slice(&plain), &replaced,
                                         &cleaned->has_stored_key, error);
    struct slice rest = buffer_slice(&replaced);
    if (kind == KEY_FILE_EXAMPLE)
        buffer_add(&cleaned->text, rest);
    else if (kind == KEY_FILE_GIT)
        cleaned->left_out = leave_out_of_git_settings(rest, &cleaned->text);
    else
        cleaned->left_out = keys_leave_out(rest, true, order->variables, &cleaned->text);
    /* A private key cannot be told from the lines around it with any certainty. */
    cleaned->is_unsafe = (kind != KEY_FILE_EXAMPLE && key_is_private(buffer_slice(&cleaned->text))) ||
                         (cleaned->has_stored_key && rest.len == 0);
    ok = ok && ((!plain.failed && !replaced.failed && !cleaned->text.failed) || FAIL(error, "out of memory"));
    buffer_free(&plain);
    buffer_free(&replaced);
    return ok;
}

struct covering {
    struct buffer names; /* of files in which something has no placeholder */
    size_t count;
};

static void name_file(const struct jail *jail, const char *path, struct covering *covering)
{
    const char *work = jail->layout.work.text;
    if (covering->count++ < NAMES_SHOWN)
        buffer_printf(&covering->names, "%s%s", covering->names.len ? ", " : "",
                      path_is_within(path, work) ? path_below(path, work) : path);
}

static bool cover(struct jail *jail, const struct jail_order *order, const struct key_file_found *file,
                  struct covering *covering, struct error *error)
{
    struct buffer text = { .sensitive = true };
    struct cleaned cleaned = { 0 };
    struct file_path stand_in = run_folder_new_path(&jail->folder);
    struct error ignored;
    bool is_read = file_read(file->path, &text, &ignored);
    bool ok =
        !is_read || text.len == 0 || plan_clean_text(order, file->kind, buffer_slice(&text), &cleaned, error);
    bool hides = !is_read || cleaned.is_unsafe || (file->kind == KEY_FILE_LOGIN && text.len > 0);
    if (ok && (hides || cleaned.has_stored_key || cleaned.left_out > 0)) {
        ok = hides || tree_write(stand_in.text, buffer_slice(&cleaned.text), S_IRUSR | S_IWUSR, error);
        /* Under another folder's name, the next run would not know it. */
        if (file->is_by_folder)
            layout_fix_folders_above(&jail->layout, file->path);
        plan_cover(jail, file->path, hides ? NULL : stand_in.text);
    }
    if (hides || cleaned.left_out > 0)
        name_file(jail, file->path, covering);
    buffer_free(&text);
    buffer_free(&cleaned.text);
    return ok;
}

void plan_cover(struct jail *jail, const char *path, const char *stand_in)
{
    layout_add(&jail->layout, path, stand_in ? ACCESS_READ : ACCESS_HIDDEN, stand_in);
    watch_add(&jail->watch, &jail->layout, path, WATCH_HIDDEN);
    ARENA_PUSH(&jail->layout.arena, &jail->covered, arena_string(&jail->layout.arena, slice_of(path)));
}

static bool is_copied(const struct jail *jail, const struct key_file_found *file)
{
    return strcmp(path_name(file->path), "config") == 0 &&
           plan_copies_git_folder(jail, file_path_folder(file->path).text);
}

/* One that has a mount of its own was named with --ro or --rw. */
bool plan_key_files(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct covering covering = { 0 };
    bool ok = true;
    for (size_t i = 0; ok && i < jail->key_files.count; i++) {
        const struct key_file_found *file = &jail->key_files.items[i];
        if (layout_shows(&jail->layout, file->path) &&
            strcmp(layout_find(&jail->layout, file->path)->path, file->path) != 0 && !is_copied(jail, file))
            ok = cover(jail, order, file, &covering, error);
    }
    if (covering.count > NAMES_SHOWN)
        buffer_printf(&covering.names, " and %zu more", covering.count - NAMES_SHOWN);
    if (covering.count > 0)
        report_note(
            &jail->report,
            "secrets in %s are hidden. `keygate secret import FILE` stores the keys that the policy knows, and "
            "--ro FILE shows a file as it is",
            buffer_string(&covering.names));
    buffer_free(&covering.names);
    return ok;
}
