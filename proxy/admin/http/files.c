/* The console's files, which the build takes from proxy/admin/console. */
#include "internal.h"

static const struct web_file files[] = {
#include "console.inc"
    { 0 },
};

const struct web_file *web_file_find(const char *path)
{
    const char *name = strcmp(path, "/") == 0 ? "index.html" : path + 1;
    for (const struct web_file *file = files; file->name; file++) {
        if (strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

const char *web_file_type(const struct web_file *file)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        { ".html", "text/html; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".js", "text/javascript; charset=utf-8" },
        { ".json", "application/json" },
        { ".svg", "image/svg+xml" },
        { ".png", "image/png" },
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (slice_ends_with(slice_of(file->name), slice_of(types[i].ending)))
            return types[i].type;
    }
    return "application/octet-stream";
}
