#include "git.h"

#include "keygate/base/glob.h"
#include "keygate/jail/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS_MAX = 32, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

static const char *const fixed_words[] = { "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false",
                                           "-c", "core.splitIndex=false",    "-c", "protocol.allow=never" };
static const char *const fixed_variables[] = {
    "GIT_CONFIG_NOSYSTEM=1",    "GIT_CONFIG_GLOBAL=/dev/null", "GIT_NO_LAZY_FETCH=1",
    "GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1",     "GIT_COMMITTER_NAME=keygate",
    "GIT_COMMITTER_EMAIL=",     "GIT_ALLOW_PROTOCOL=",
};

static void add_variable(struct arena *arena, struct strings *variables, const char *name, const char *value)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "%s=%s", name, value ? value : "");
    if (value)
        ARENA_PUSH(arena, variables, arena_string(arena, buffer_slice(&text)));
    arena->failed |= text.failed;
    buffer_free(&text);
}

static pid_t start(const struct git *git, const int descriptors[3], const char *const words[])
{
    struct arena arena = { 0 };
    struct strings variables = { 0 };
    const char *arguments[WORDS_MAX] = { git->program };
    memcpy(arguments + 1, fixed_words, sizeof fixed_words);
    for (size_t count = 1 + COUNT_OF(fixed_words); *words && count + 1 < WORDS_MAX;)
        arguments[count++] = *words++;
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++)
        ARENA_PUSH(&arena, &variables, fixed_variables[i]);
    add_variable(&arena, &variables, "GIT_DIR", git->folder ? git->folder : "/dev/null");
    add_variable(&arena, &variables, "GIT_OBJECT_DIRECTORY", git->objects);
    add_variable(&arena, &variables, "GIT_INDEX_FILE", git->index);
    add_variable(&arena, &variables, "GIT_WORK_TREE", git->top);
    ARENA_PUSH(&arena, &variables, (const char *)NULL);
    pid_t pid = arena.failed ? -1
                             : spawn(git->program, arguments, (char *const *)variables.items,
                                     git->top ? git->top : "/", descriptors, 3);
    arena_free(&arena);
    return pid;
}

static bool read_back(int fd, struct buffer *out, struct error *error)
{
    out->cap = SIZE_MAX;
    buffer_truncate(out, 0);
    return lseek(fd, 0, SEEK_SET) == 0 && file_read_from(fd, "git's output", out, error);
}

bool git_run_on(const struct git *git, int input, int output, const char *const words[])
{
    int complaints = process_file_holding(SLICE("")), status = 0;
    pid_t pid = complaints >= 0 ? start(git, (const int[]){ input, output, complaints }, words) : -1;
    bool ok = (pid > 0 && waitpid(pid, &status, 0) == pid) || FAIL_ERRNO(git->error, "cannot run git");
    struct buffer text = { 0 };
    if (ok && status != 0 && read_back(complaints, &text, git->error))
        error_format(git->error, "git %s: %.*s", words[0], SLICE_ARG(slice_first_line(buffer_slice(&text))));
    buffer_free(&text);
    close(complaints);
    return ok && status == 0;
}

bool git_run(const struct git *git, struct slice input, struct buffer *out, const char *const words[])
{
    int given = process_file_holding(input), taken = process_file_holding(SLICE(""));
    bool ok = ((given >= 0 && taken >= 0) || FAIL_ERRNO(git->error, "cannot run git")) &&
              git_run_on(git, given, taken, words) && (!out || read_back(taken, out, git->error));
    close(given);
    close(taken);
    return ok;
}

bool git_is_folder(const struct listing *listing)
{
    return strcmp(path_name(listing->folder), ".git") == 0 ||
           (listing_find(listing, "HEAD") &&
            (listing_find(listing, "commondir") ||
             (listing_find(listing, "objects") && listing_find(listing, "refs"))));
}

bool git_is_id(struct slice text)
{
    return (text.len == SHA1_DIGITS || text.len == SHA256_DIGITS) && slice_all(text, ascii_is_hex);
}

/* git drops only the line ends at the very end, so any other would make the two of us read different paths.
 */
bool git_follow(const char *file, struct slice lead, struct file_path *target)
{
    struct buffer text = { .cap = PATH_MAX };
    struct file_path written;
    struct slice line = tree_read("", file, &text);
    while (line.len > 0 && ascii_is_one_of(line.ptr[line.len - 1], "\r\n"))
        line.len--;
    bool ok =
        slice_skip(&line, lead) && line.len > 0 && slice_to_string(line, written.text, sizeof written.text);
    buffer_free(&text);
    return ok && path_resolve(file_path_join(file_path_folder(file).text, written.text).text, target);
}

bool git_locate(const char *top, struct file_path *folder)
{
    struct file_path path = file_path_join(top, ".git");
    return path_type(path.text) == S_IFREG ? git_follow(path.text, SLICE("gitdir: "), folder)
                                           : path_resolve(path.text, folder) && file_is_folder(folder->text);
}

struct file_path git_common_folder(const char *folder)
{
    struct file_path common;
    return git_follow(file_path_join(folder, "commondir").text, SLICE(""), &common)
               ? common
               : file_path_join("", folder);
}

bool git_list_settings(const struct git *git, const char *file, struct buffer *out)
{
    buffer_truncate(out, 0);
    return path_type(file) != S_IFREG ||
           GIT((&(struct git){ .program = git->program, .error = git->error }), SLICE(""), out, "config",
               "--list", "--no-includes", "--show-scope", "--show-origin", "-z", "--file", file);
}

bool git_list_all_settings(const char *program, const char *folder, struct buffer *out)
{
    buffer_truncate(out, 0);
    return process_capture(GIT_WORDS(program, "-C", folder, "config", "--list", "--includes", "--show-scope",
                                     "--show-origin", "-z"),
                           out);
}

bool git_take_setting(struct slice *rest, struct setting *setting)
{
    if (!slice_take_until(rest, '\0', &setting->scope) || !slice_take_until(rest, '\0', &setting->origin) ||
        !slice_take_until(rest, '\0', &setting->value))
        return false;
    bool has_value = slice_has(setting->value, '\n');
    setting->key = slice_next(&setting->value, '\n');
    setting->value = has_value ? setting->value : SLICE("true");
    return true;
}

static void write_quoted(struct slice text, struct buffer *out)
{
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        buffer_add_text(out, ascii_is_one_of(text.ptr[i], "\"\\\n") ? "\\" : "");
        buffer_add_byte(out, (char)(text.ptr[i] == '\n' ? 'n' : text.ptr[i]));
    }
    buffer_add_byte(out, '"');
}

void git_write_setting(const struct setting *setting, struct buffer *out)
{
    struct slice rest = setting->key, section = slice_next(&rest, '.');
    const char *dot = rest.len > 0 ? memrchr(rest.ptr, '.', rest.len) : NULL;
    size_t middle = dot ? (size_t)(dot - rest.ptr) : 0;
    buffer_printf(out, "[%.*s%s", SLICE_ARG(section), dot ? " " : "");
    if (dot)
        write_quoted(slice_head(rest, middle), out);
    buffer_printf(out, "]\n\t%.*s = ", SLICE_ARG(slice_from(rest, dot ? middle + 1 : 0)));
    write_quoted(setting->value, out);
    buffer_add_byte(out, '\n');
}

bool git_key_matches(struct slice key, const char *const patterns[])
{
    for (; *patterns; patterns++) {
        if (glob_match_value(slice_of(*patterns), key))
            return true;
    }
    return false;
}

static struct file_path moved_settings(const char *copy)
{
    struct file_path path;
    if (snprintf(path.text, sizeof path.text, "%s.config", copy) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

bool git_make_inert(const struct git *git, const char *copy, const char *model)
{
    struct file_path config = file_path_join(copy, "config"), moved = moved_settings(copy);
    struct buffer settings = { 0 }, text = { 0 };
    bool ok = path_type(moved.text) || rename(config.text, moved.text) == 0 ||
              (errno == ENOENT ? tree_write(moved.text, SLICE(""), 0600, git->error)
                               : FAIL_ERRNO(git->error, "cannot move %s", config.text));
    ok = ok && git_list_settings(git, moved_settings(model).text, &settings);
    buffer_add_text(&text, "[core]\n\trepositoryformatversion = 1\n");
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        if (git_key_matches(each.key, GIT_WORDS("extensions.objectformat", "extensions.refstorage",
                                                "core.filemode", "core.symlinks", "core.ignorecase")))
            git_write_setting(&each, &text);
    }
    tree_remove(file_path_join(copy, "commondir").text);
    ok = ok && tree_write(config.text, buffer_slice(&text), 0600, git->error);
    buffer_free(&settings);
    buffer_free(&text);
    return ok;
}
