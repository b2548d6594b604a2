#include "keygate/policy/edit.h"

#include "keygate/ini/sections.h"

#include "keygate/os/file.h"

/* Takes a line with its end, and gives that end, which is empty where the file stops short. */
static struct slice take_line(struct slice *rest)
{
    slice_next_of(rest, "\r\n");
    struct slice end = slice_head(*rest, slice_starts_with(*rest, SLICE("\r\n")) ? 2 : 1);
    *rest = slice_from(*rest, end.len);
    return end;
}

/* Appends the lines with the file's own line ends, after ending any line that `out` leaves open. */
static void add_lines(struct slice lines, struct slice file, struct buffer *out)
{
    struct slice end = take_line(&file), so_far = buffer_slice(out);
    if (end.len == 0)
        end = SLICE("\n");
    if (lines.len > 0 && so_far.len > 0 && !ascii_is_one_of(so_far.ptr[so_far.len - 1], "\r\n"))
        buffer_add(out, end);
    while (lines.len > 0) {
        buffer_add(out, slice_next(&lines, '\n'));
        buffer_add(out, end);
    }
}

/* The number of the profile's last `rules` line, or else of its heading. 0 if the file no longer has it. */
static unsigned find_rules_line(const struct profile *profile, struct slice file)
{
    struct diagnostics ignored = { 0 };
    struct ini_sections sections = { 0 };
    unsigned line = 0;
    ini_read("", file, &ignored.arena, &sections, &ignored);
    for (size_t i = 0; i < sections.count; i++) {
        const struct ini_section *section = &sections.items[i];
        if (!ini_is_kind(section, "profile") || !slice_equal(section->name, slice_of(profile->name)))
            continue;
        line = section->location.line;
        for (size_t j = 0; j < section->entries.count; j++) {
            if (slice_equal_nocase(section->entries.items[j].key, SLICE("rules")))
                line = section->entries.items[j].line;
        }
    }
    diagnostics_free(&ignored);
    return line;
}

static bool draft_file(const char *path, bool is_main, const struct policy_addition *addition,
                       struct policy_edit *edit, struct error *error)
{
    struct file_text *before = &edit->before[edit->count], *after = &edit->after[edit->count];
    edit->count++;
    *before = *after = (struct file_text){ .path = path, .text.cap = SIZE_MAX };
    if (!file_read(path, &before->text, error))
        return false;
    struct slice file = buffer_slice(&before->text), rest = file;
    if (slice_has(file, '\0'))
        return FAIL(error, "%s is UTF-16, and only UTF-8 is edited", path);
    if (strcmp(path, addition->profile->location.file) == 0) {
        unsigned line = find_rules_line(addition->profile, file);
        if (line == 0)
            return FAIL(error, "%s has just changed", path);
        while (line-- > 0)
            take_line(&rest);
        buffer_add(&after->text, slice_head(file, file.len - rest.len));
        add_lines(buffer_slice(&addition->profile_lines), file, &after->text);
    }
    buffer_add(&after->text, rest);
    if (is_main)
        add_lines(buffer_slice(&addition->sections), file, &after->text);
    return !after->text.failed || FAIL(error, "out of memory");
}

bool policy_edit_prepare(const struct policy *policy, const struct policy_addition *addition,
                         struct policy_edit *edit, struct error *error)
{
    const char *main_file = policy->files.items[0], *profile_file = addition->profile->location.file;
    bool is_one_file = strcmp(main_file, profile_file) == 0;
    if ((is_one_file || addition->sections.len > 0) && !draft_file(main_file, true, addition, edit, error))
        return false;
    return is_one_file || draft_file(profile_file, false, addition, edit, error);
}

void policy_edit_free(struct policy_edit *edit)
{
    for (size_t i = 0; i < edit->count; i++) {
        buffer_free(&edit->before[i].text);
        buffer_free(&edit->after[i].text);
    }
}
