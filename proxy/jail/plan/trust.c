/* Making clients trust keygate's CA, whichever store they read and whatever variables they are left with. */
#include "jail/tree.h"
#include "jail/trust_stores.h"

#include "keygate/base/encoding.h"
#include "keygate/jail/jail.h"
#include "keygate/net/system_roots.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#define JAIL_PROGRAMS JAIL_FOLDER "/bin"

static const char *const system_java_stores[] = { "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts",
                                                  "/etc/pki/ca-trust/extracted/java/cacerts",
                                                  "/usr/lib/jvm/*/lib/security/cacerts",
                                                  "/opt/*/lib/security/cacerts" };

/* These are from a folder on PATH. */
static const char *const nearby_bundles[] = { "../lib/python3*/site-packages/certifi/cacert.pem",
                                              "../ssl/cacert.pem" };
static const char *const nearby_java_stores[] = { "../lib/security/cacerts", "../jre/lib/security/cacerts" };

/* They have roots built in, so they are started through a script that gives them back their variables. */
static const char *const wrapped_programs[] = { "node", "uvx" };

/* A file in a project is left alone, or its package could not be upgraded. */
static void replace_matches(struct layout *layout, const char *folder, const char *pattern,
                            const char *source)
{
    struct buffer whole = { 0 };
    glob_t found = { 0 };
    file_path_quote_glob(folder, &whole);
    buffer_printf(&whole, "%s%s", folder[0] ? "/" : "", pattern);
    int outcome = glob(buffer_string(&whole), GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; outcome == 0 && i < found.gl_pathc; i++) {
        struct file_path real;
        if (path_resolve(found.gl_pathv[i], &real) && path_type(real.text) == S_IFREG &&
            layout_shows(layout, file_path_folder(real.text).text) &&
            (!folder[0] || !layout_lets_write(layout, real.text)))
            layout_add(layout, real.text, ACCESS_READ, source);
    }
    globfree(&found);
    buffer_free(&whole);
}

static void replace_stores(struct layout *layout, const char *bundle, const char *java_store)
{
    for (const char *const *file = system_roots_files; *file; file++)
        replace_matches(layout, "", *file, bundle);
    for (size_t i = 0; i < COUNT_OF(system_java_stores); i++)
        replace_matches(layout, "", system_java_stores[i], java_store);
    const char *java = getenv("JAVA_HOME");
    if (java)
        replace_matches(layout, java, "lib/security/cacerts", java_store);
    for (struct slice rest = slice_of(getenv("PATH")); rest.len > 0;) {
        struct file_path folder;
        if (!slice_to_string(slice_next(&rest, ':'), folder.text, sizeof folder.text) ||
            folder.text[0] != '/')
            continue;
        for (size_t i = 0; i < COUNT_OF(nearby_bundles); i++)
            replace_matches(layout, folder.text, nearby_bundles[i], bundle);
        for (size_t i = 0; i < COUNT_OF(nearby_java_stores); i++)
            replace_matches(layout, folder.text, nearby_java_stores[i], java_store);
    }
}

static bool wrap(struct jail *jail, const char *name, const char *folder, bool *is_wrapped,
                 struct error *error)
{
    struct file_path program;
    struct buffer script = { 0 };
    if (!jail_find_on_path(jail, name, false, &program))
        return true;
    buffer_add_text(
        &script,
        "#!/bin/sh\nbundle=" JAIL_CA_DIR "/" PUBLIC_BUNDLE "\n"
        "export NODE_EXTRA_CA_CERTS=\"${NODE_EXTRA_CA_CERTS-$bundle}\" SSL_CERT_FILE=\"${SSL_CERT_FILE-$bundle}\"\n"
        "export REQUESTS_CA_BUNDLE=\"${REQUESTS_CA_BUNDLE-$bundle}\"\nexec ");
    shell_quote(slice_of(program.text), &script);
    buffer_add_text(&script, " \"$@\"\n");
    *is_wrapped = true;
    bool ok = tree_write(file_path_join(folder, name).text, buffer_slice(&script), S_IRWXU, error);
    buffer_free(&script);
    return ok;
}

static bool wrap_programs(struct jail *jail, struct variables *variables, struct error *error)
{
    struct file_path folder = run_folder_new_path(&jail->folder);
    const char *path = variables_get(variables, SLICE("PATH"));
    bool ok = true, is_wrapped = false;
    if (!path || !slice_equal(slice_of(path), slice_of(getenv("PATH"))))
        return true;
    for (size_t i = 0; ok && i < COUNT_OF(wrapped_programs); i++)
        ok = wrap(jail, wrapped_programs[i], folder.text, &is_wrapped, error);
    if (!is_wrapped)
        return ok;
    struct buffer longer = { 0 };
    buffer_printf(&longer, JAIL_PROGRAMS ":%s", path);
    variables_set(variables, SLICE("PATH"), buffer_slice(&longer));
    layout_add(&jail->layout, JAIL_PROGRAMS, ACCESS_READ, folder.text);
    buffer_free(&longer);
    return ok;
}

bool plan_trust(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct layout *layout = &jail->layout;
    struct file_path public =
        order->publish_ca ? run_folder_new_path(&jail->folder) : home_file(order->home, HOME_PUBLIC),
                     bundle = file_path_join(public.text, PUBLIC_BUNDLE);
    struct file_path java_store = run_folder_new_path(&jail->folder),
                     browser_store = run_folder_new_path(&jail->folder);
    if (order->publish_ca && !order->publish_ca(order->context, public.text, error))
        return false;
    layout_add(layout, JAIL_CA_DIR, ACCESS_READ, public.text);
    replace_stores(layout, bundle.text, java_store.text);
    if (!layout_shows(layout, layout->home.text))
        layout_add(layout, file_path_join(layout->home.text, ".pki/nssdb").text, ACCESS_WRITE,
                   browser_store.text);
    return trust_write_for_java(bundle.text, java_store.text, error) &&
           trust_write_for_nss(file_path_join(public.text, PUBLIC_CA).text, browser_store.text, error) &&
           wrap_programs(jail, order->variables, error);
}
