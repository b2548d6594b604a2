/*
 * Shows the programs on PATH that lie outside the system's folders, with what they need to run. A toolchain's
 * folder may also hold its registry's token, as ~/.cargo does, so only parts known to be code are shown.
 */
#include "keygate/jail/jail.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINKS_MAX = 512 };

/* Beside a bin or shims folder. */
static const char *const parts[] = { "bin",   "lib",      "lib64",   "libexec",  "include",
                                     "share", "versions", "version", "installs", "plugins",
                                     "tools", "Cellar",   "opt" };

/* Each shows that the whole folder is one installation: Python's, conda's, Go's or Java's. */
static const char *const signs[] = { "pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jrt-fs.jar" };

/* Shims that keep their programs elsewhere in the home folder. */
static const struct {
    const char *shim, *elsewhere;
} companions[] = {
    { "rustup", ".rustup" },
    { "pnpm", ".local/share/pnpm/global" },
};

/* These hold everything, not one toolchain. */
static bool is_shared(const struct layout *layout, const char *folder)
{
    const struct mount *mount = layout_find(layout, folder);
    return path_is_within(file_path_join(layout->home.text, ".local/share").text, folder) ||
           strcmp(folder, file_path_join(layout->home.text, ".config").text) == 0 ||
           path_is_within(layout->work.text, folder) ||
           (mount && strcmp(mount->path, folder) == 0 && mount->access == ACCESS_PRIVATE);
}

static void show(struct layout *layout, const char *path)
{
    struct file_path real;
    if (!path_resolve(path, &real) || is_shared(layout, real.text) || layout_may_be_misled(layout, path))
        return;
    if (!layout_shows(layout, real.text))
        layout_add(layout, real.text, ACCESS_READ, NULL);
    layout_add_links(layout, path);
}

static void show_installation(struct layout *layout, const char *programs)
{
    struct file_path prefix = file_path_folder(programs);
    bool is_usual = strcmp(path_name(programs), "bin") == 0 || strcmp(path_name(programs), "shims") == 0;
    for (size_t i = 0; is_usual && i < COUNT_OF(signs); i++) {
        if (file_exists(file_path_join(prefix.text, signs[i]).text))
            show(layout, prefix.text);
    }
    show(layout, programs);
    for (size_t i = 0, count = is_shared(layout, prefix.text) ? 2 : COUNT_OF(parts); is_usual && i < count;
         i++)
        show(layout, file_path_join(prefix.text, parts[i]).text);
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        if (file_exists(file_path_join(programs, companions[i].shim).text))
            show(layout, file_path_join(layout->home.text, companions[i].elsewhere).text);
    }
}

/* An earlier run may have made the link. Then it counts only as a virtual environment's way to its Python. */
static bool find_target(const struct layout *layout, const char *link, struct file_path *target)
{
    struct stat status;
    if (!path_resolve(link, target) || stat(target->text, &status) != 0 || !S_ISREG(status.st_mode) ||
        access(target->text, X_OK) != 0)
        return false;
    return !layout_may_be_misled(layout, link) ||
           (strcmp(path_name(file_path_folder(target->text).text), "bin") == 0 &&
            slice_starts_with(slice_of(path_name(target->text)), SLICE("python")));
}

/* NOLINTNEXTLINE(misc-no-recursion): a tool's own folder may link to its interpreter, and there it ends */
static void show_targets(struct layout *layout, const char *programs, bool goes_on)
{
    DIR *listing = opendir(programs);
    size_t links = 0;
    for (const struct dirent *entry; listing && links < LINKS_MAX && (entry = readdir(listing));) {
        struct file_path link = file_path_join(programs, entry->d_name), target;
        if ((entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) ||
            (links++, !find_target(layout, link.text, &target)))
            continue;
        bool is_new = !layout_shows(layout, target.text);
        struct file_path folder = file_path_folder(target.text);
        char *modules = strstr(target.text, "/node_modules/");
        if (modules)
            modules[strlen("/node_modules")] = '\0';
        if (is_new && !modules && strcmp(path_name(folder.text), "bin") == 0) {
            show_installation(layout, folder.text);
            if (goes_on)
                show_targets(layout, folder.text, false);
        }
        show(layout, target.text);
        layout_add_links(layout, link.text);
    }
    if (listing)
        closedir(listing);
}

void plan_toolchains(struct jail *jail)
{
    struct layout *layout = &jail->layout;
    const char *path = getenv("PATH");
    /* A project's own environment is often used without being put on PATH. */
    show_targets(layout, file_path_join(layout->work.text, ".venv/bin").text, false);
    show_targets(layout, file_path_join(layout->work.text, "venv/bin").text, false);
    for (struct slice rest = slice_of(path); rest.len > 0;) {
        struct file_path written, real;
        if (!slice_to_string(slice_next(&rest, ':'), written.text, sizeof written.text) ||
            written.text[0] != '/' || !path_resolve(written.text, &real) ||
            layout_may_be_misled(layout, written.text) || is_shared(layout, real.text))
            continue;
        if (strcmp(real.text, "/usr/bin") == 0 || strcmp(real.text, "/usr/sbin") == 0)
            continue; /* too many links, and none leaves the system */
        show_installation(layout, real.text);
        show_targets(layout, real.text, true);
        layout_add_links(layout, written.text);
    }
}
