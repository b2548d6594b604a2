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
    buffer_add_text(out, "# Take these by envFrom, and mount " PUBLIC_BUNDLE
                         " from a ConfigMap that all sandboxes share.\n"
                         "apiVersion: v1\nkind: Secret\nmetadata:\n  name: keygate-");
    for (const char *c = sandbox; *c; c++)
        buffer_add_byte(out, (char)(ascii_is_alnum(*c) ? ascii_lower(*c) : c[1] ? '-' : '0'));
    buffer_add_text(out, "\ntype: Opaque\nstringData:\n");
}

static void write_variables(json_t *variables, enum format format, struct buffer *out)
{
    for (void *each = json_object_iter(variables); each; each = json_object_iter_next(variables, each)) {
        const char *name = json_object_iter_key(each);
        write_variable(name, slice_of(text_at(variables, name)), format, out);
    }
}

bool environment_print(const char *sandbox, json_t *variables, enum format format, struct error *error)
{
    if (format == FORMAT_JSON) {
        print_json(variables);
        return true;
    }
    struct buffer out = { .sensitive = true };
    if (format == FORMAT_K8S)
        write_secret_head(sandbox, &out);
    write_variables(variables, format, &out);
    bool ok = !out.failed || FAIL(error, "out of memory");
    if (ok)
        fwrite(buffer_slice(&out).ptr, 1, out.len, stdout);
    buffer_free(&out);
    return ok;
}

static bool save_bundle(const struct home *home, const char *folder, struct error *error)
{
    struct buffer bundle = { 0 };
    bool ok = home->remote ? remote_get(home->remote, "/" PUBLIC_BUNDLE, &bundle, error)
                           : file_read(home_file(home, HOME_PUBLIC "/" PUBLIC_BUNDLE).text, &bundle, error);
    ok = ok && file_replace(file_path_join(folder, PUBLIC_BUNDLE).text, buffer_slice(&bundle), 0644, error);
    buffer_free(&bundle);
    return ok;
}

bool environment_save(const struct home *home, json_t *variables, const char *folder, struct error *error)
{
    struct buffer script = { .sensitive = true };
    buffer_add_text(&script, "#!/bin/sh\n");
    write_variables(variables, FORMAT_SHELL, &script);
    /* With no command, a container would end at once, as a success. */
    buffer_add_text(&script, ": \"${1:?name the command to run}\"\nexec \"$@\"\n");
    bool ok = (!script.failed || FAIL(error, "out of memory")) && folder_make(folder, 0700, error) &&
              save_bundle(home, folder, error) &&
              file_replace(file_path_join(folder, SAVED_SCRIPT).text, buffer_slice(&script), 0700, error);
    buffer_free(&script);
    return ok;
}
