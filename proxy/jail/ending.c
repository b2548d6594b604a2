#include "jail/git/hooks.h"
#include "jail/git/return.h"
#include "jail/git/snapshot.h"

#include "keygate/jail/ending.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEARCHED "searched" /* in a run's folder */
#define UNSEEN "unseen"     /* beside those: what was reported while nobody was there to read it */

/* A jail chooses its files' names, and one with a line end must not pass for a line of ours. */
PRINTF_LIKE(2, 0) static void add_line(struct buffer *lines, const char *format, va_list arguments)
{
    size_t start = lines->len;
    lines->cap = SIZE_MAX;
    buffer_vprintf(lines, format, arguments);
    for (size_t i = start; i < lines->len; i++) {
        if (lines->data[lines->start + i] == '\n')
            lines->data[lines->start + i] = '?';
    }
    buffer_add_byte(lines, '\n');
}

void report_warning(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&report->warnings, format, arguments);
    va_end(arguments);
}

void report_note(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&report->notes, format, arguments);
    va_end(arguments);
}

void report_free(struct report *report)
{
    buffer_free(&report->warnings);
    buffer_free(&report->notes);
}

/* Closing what it gives lets go. */
static int lock_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd;
}

/* A later try does not search again, since what is new by then is the user's. */
static bool finish(struct run_folder *run, struct report *report)
{
    struct ending_search search = { .run = run, .report = report, .start = run_folder_saved_at(run) };
    struct file_path searched = file_path_join(run->path.text, SEARCHED);
    bool ok = true, is_first = !path_type(searched.text);
    if (is_first) {
        git_hooks_hold_changed(run, report);
        ending_search_folders(&search);
        git_snapshot_offer(run, report);
    }
    FACTS_EACH(repository, run, FACT_REPOSITORY) {
        struct error error;
        if (git_return(run, repository, report, &error))
            continue;
        ok = false;
        report_warning(
            report,
            "the command's work on %s could not be brought back: %s. The next run tries again; to give "
            "that work up, delete %s",
            repository->path, error.text, run->path.text);
    }
    ending_check_pointers(&search);
    buffer_free(&search.runs_later);
    arena_free(&search.arena);
    if (ok) {
        run_folder_remove(run);
    } else {
        mkdir(searched.text, S_IRWXU);
        run_folder_close(run);
    }
    return ok;
}

/* One at a time, so that each sees the repository as the last one left it. */
bool ending_finish(struct run_folder *run, struct report *report)
{
    int lock = lock_folder(file_path_folder(run->path.text).text);
    bool ok = finish(run, report);
    close(lock);
    return ok;
}

static void finish_if_abandoned(const char *path, struct report *report)
{
    struct run_folder run = { 0 };
    if (run_folder_adopt(&run, path))
        finish(&run, report);
    run_folder_close(&run);
}

static void finish_abandoned(void *context, struct listing *listing)
{
    for (size_t i = 0; i < listing->entries.count; i++) {
        if (listing->entries.items[i].type == DT_DIR)
            finish_if_abandoned(file_path_join(listing->folder, listing->entries.items[i].name).text,
                                context);
    }
    listing_skip_all(listing);
}

static void add_as_earlier(struct slice lines, struct report *report)
{
    while (lines.len > 0) {
        struct slice line = slice_next(&lines, '\n');
        report_warning(report, "from an earlier run: %.*s", SLICE_ARG(line));
    }
}

bool ending_begin_next(const char *runs, struct run_folder *run, struct report *report, struct error *error)
{
    struct report earlier = { 0 };
    if (!folder_make(runs, S_IRWXU, error))
        return false;
    int lock = lock_folder(runs);
    tree_read(runs, UNSEEN, &earlier.warnings);
    unlink(file_path_join(runs, UNSEEN).text);
    tree_walk(runs, false, finish_abandoned, &earlier);
    add_as_earlier(buffer_slice(&earlier.warnings), report);
    add_as_earlier(buffer_slice(&earlier.notes), report);
    report_free(&earlier);
    bool ok = run_folder_make(run, runs, error);
    close(lock);
    return ok;
}

void ending_stand_by(const char *folder, struct slice warnings)
{
    struct file_path runs = file_path_folder(folder);
    struct report report = { 0 };
    struct error ignored;
    close(lock_folder(folder));
    int lock = lock_folder(runs.text);
    size_t had = tree_read(runs.text, UNSEEN, &report.warnings).len;
    buffer_add(&report.warnings, warnings);
    if (!path_type(file_path_join(folder, SEARCHED).text))
        finish_if_abandoned(folder, &report);
    buffer_add(&report.warnings, buffer_slice(&report.notes));
    if (report.warnings.len > had &&
        !file_replace(file_path_join(runs.text, UNSEEN).text, buffer_slice(&report.warnings), 0600, &ignored))
        unlink(file_path_join(runs.text, UNSEEN).text);
    report_free(&report);
    close(lock);
}
