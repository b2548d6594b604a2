#include "environment.h"
#include "print.h"

#include "keygate/admin/remote.h"
#include "keygate/base/encoding.h"

#include <stdio.h>

bool format_parse(const char *name, enum format *format)
{
    static const char *const names[] = { "shell", "json", "docker", "k8s" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *format = (enum format)i;
        if (slice_equal_nocase(slice_of(name), slice_of(names[i])))
            return true;
    }
    return false;
}

static void write_variable(const char *name, struct slice value, enum format format, struct buffer *out)
{
    if (format == FORMAT_SHELL) {
        buffer_printf(out, "export %s=", name);
        shell_quote(value, out);
    } else if (format == FORMAT_DOCKER) {
        buffer_printf(out, "%s=%.*s", name, SLICE_ARG(value));
    } else {
        buffer_printf(out, "  \"%s\": ", name);
        json_quote(value, out); /* which is YAML too */
    }
    buffer_add_byte(out, '\n');
}

static void write_secret_head(const char *sandbox, struct buffer *out)
{
    buffer_add_text(out, "# Mount " PUBLIC_BUNDLE
                         " as a file, and take each variable by secretKeyRef. envFrom would put the\n"
                         "# bundle into the environment too, where it does not fit.\n"
                         "apiVersion: v1\nkind: Secret\nmetadata:\n  name: keygate-");
    for (const char *c = sandbox; *c; c++)
        buffer_add_byte(out, (char)(ascii_is_alnum(*c) ? ascii_lower(*c) : c[1] ? '-' : '0'));
    buffer_add_text(out, "\ntype: Opaque\nstringData:\n");
}

static bool write_bundle(const struct home *home, struct buffer *out, struct error *error)
{
    struct buffer bundle = { 0 };
    bool ok = home->remote ? remote_get(home->remote, "/" PUBLIC_BUNDLE, &bundle, error)
                           : file_read(home_file(home, HOME_PUBLIC "/" PUBLIC_BUNDLE).text, &bundle, error);
    buffer_add_text(out, "  " PUBLIC_BUNDLE ": |\n");
    for (struct slice rest = buffer_slice(&bundle); rest.len > 0;) {
        struct slice line = slice_trim(slice_next(&rest, '\n'));
        buffer_printf(out, "    %.*s\n", SLICE_ARG(line));
    }
    buffer_free(&bundle);
    return ok;
}

bool environment_print(const struct home *home, const char *sandbox, json_t *variables, enum format format,
                       struct error *error)
{
    if (format == FORMAT_JSON) {
        print_json(variables);
        return true;
    }
    struct buffer out = { .sensitive = true };
    if (format == FORMAT_K8S)
        write_secret_head(sandbox, &out);
    for (void *each = json_object_iter(variables); each; each = json_object_iter_next(variables, each)) {
        const char *name = json_object_iter_key(each);
        write_variable(name, slice_of(text_at(variables, name)), format, &out);
    }
    bool ok = (format != FORMAT_K8S || write_bundle(home, &out, error)) &&
              (!out.failed || FAIL(error, "out of memory"));
    if (ok)
        fwrite(buffer_slice(&out).ptr, 1, out.len, stdout);
    buffer_free(&out);
    return ok;
}
