#include "keygate/inspect/json_pick.h"

static void append(char *array, size_t size, size_t *len, char c)
{
    if (*len < size)
        array[*len] = c;
    ++*len;
}

static bool is_at_listed_path(const struct json_picker *picker)
{
    char line[PICKED_PATH_MAX + 2] = "\n";
    if (picker->path_len > PICKED_PATH_MAX)
        return false;
    memcpy(line + 1, picker->path, picker->path_len);
    line[picker->path_len + 1] = '\n';
    return slice_find(picker->paths, (struct slice){ line, picker->path_len + 2 }) < picker->paths.len;
}

static void pass_string(struct json_picker *picker, char c)
{
    bool ends = c == '"' && !picker->is_escaped;
    picker->is_escaped = c == '\\' && !picker->is_escaped;
    picker->in_string = !ends;
    if (ends) {
        if (!picker->in_key && picker->text_len <= PICKED_MAX && is_at_listed_path(picker))
            picker->pick(picker, (struct slice){ picker->text, picker->text_len });
    } else if (picker->in_key) { /* A slash in a key must not pass for a step. */
        append(picker->path, PICKED_PATH_MAX, &picker->path_len, (char)(c == '/' || c == '\n' ? '?' : c));
    } else {
        append(picker->text, PICKED_MAX, &picker->text_len, c);
    }
}

static void start_string(struct json_picker *picker)
{
    picker->in_string = true;
    picker->text_len = 0;
    if (picker->in_key) {
        picker->path_len = picker->open[picker->depth - 1].path_len;
        append(picker->path, PICKED_PATH_MAX, &picker->path_len, '/');
    }
}

/* False if the byte cannot stand there. */
static bool pass_structure(struct json_picker *picker, char c)
{
    if (c == '{' || c == '[') {
        if (picker->depth == JSON_DEPTH_MAX)
            return false;
        picker->open[picker->depth].path_len = picker->path_len;
        picker->in_key = picker->open[picker->depth++].is_object = c == '{';
    } else if (c == '}' || c == ']') {
        if (picker->depth == 0 || picker->open[--picker->depth].is_object != (c == '}'))
            return false;
        picker->path_len = picker->open[picker->depth].path_len;
        picker->in_key = false;
    } else if (picker->depth == 0) {
        return ascii_is_one_of(c, " \t\r\n");
    } else if (c == ',' || c == ':') {
        picker->in_key = c == ',' && picker->open[picker->depth - 1].is_object;
    } else if (c == '"') {
        start_string(picker);
    }
    return true;
}

void json_picker_pass(struct json_picker *picker, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len && !picker->has_failed; i++) {
        if (picker->in_string)
            pass_string(picker, bytes.ptr[i]);
        else
            picker->has_failed = !pass_structure(picker, bytes.ptr[i]);
    }
}
