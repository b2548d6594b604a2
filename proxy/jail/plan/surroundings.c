/* Small things that tools expect to find: names, the terminal's description, and the folder as the user typed
 * it. */
#include "keygate/jail/jail.h"
#include "keygate/jail/relay.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define JAIL_TERMINFO JAIL_FOLDER "/terminfo"

/* Each may be a link into /run. Where there is none, the resolver asks this same address. */
static bool replace_system_file(struct jail *jail, const char *path, struct slice content,
                                struct error *error)
{
    struct file_path real;
    if (!path_resolve(path, &real) || layout_lets_write(&jail->layout, real.text))
        return true;
    layout_add_links(&jail->layout, path);
    return plan_file(jail, real.text, content, error);
}

/* A server prints any of these as its address, and a client must not take that to the proxy. */
static bool plan_names(struct jail *jail, struct variables *variables, struct error *error)
{
    char name[HOST_NAME_MAX + 1] = "";
    struct buffer hosts = { 0 }, own = { 0 };
    const char *direct = variables_get(variables, SLICE("NO_PROXY"));
    gethostname(name, sizeof name - 1);
    buffer_printf(&hosts, "127.0.0.1 localhost %s\n::1 localhost\n", name);
    buffer_printf(&own, "%s,0.0.0.0,::,127.0.0.0/8,127.0.1.1,.localhost," RELAY_OWN_ADDRESS "%s%s",
                  direct ? direct : "localhost", name[0] ? "," : "", name);
    variables_set(variables, SLICE("NO_PROXY"), buffer_slice(&own));
    variables_set(variables, SLICE("no_proxy"), buffer_slice(&own));
    bool ok = replace_system_file(jail, "/etc/hosts", buffer_slice(&hosts), error) &&
              replace_system_file(jail, "/etc/resolv.conf", SLICE("nameserver 127.0.0.1\n"), error);
    buffer_free(&hosts);
    buffer_free(&own);
    return ok;
}

static bool show_description(struct layout *layout, const char *folder, const char *terminal)
{
    char name[NAME_MAX + 3];
    struct file_path real;
    snprintf(name, sizeof name, "%c/%s", terminal[0], terminal);
    struct file_path path = file_path_join(folder, name);
    if (folder[0] != '/' || !path_resolve(path.text, &real) || !file_is_regular(real.text) ||
        layout_may_be_misled(layout, path.text))
        return false;
    layout_add(layout, file_path_join(JAIL_TERMINFO, name).text, ACCESS_READ, real.text);
    return true;
}

static void plan_terminal(struct layout *layout, struct variables *variables)
{
    const char *terminal = variables_get(variables, SLICE("TERM")), *named = getenv("TERMINFO");
    if (!terminal || !ascii_is_alnum(terminal[0]) || strchr(terminal, '/') ||
        variables_get(variables, SLICE("TERMINFO")))
        return;
    bool is_shown = (named && show_description(layout, named, terminal)) ||
                    show_description(layout, file_path_join(layout->home.text, ".terminfo").text, terminal);
    struct file_path folder;
    for (struct slice rest = slice_of(getenv("TERMINFO_DIRS")); !is_shown && rest.len > 0;)
        is_shown = slice_to_string(slice_next(&rest, ':'), folder.text, sizeof folder.text) &&
                   show_description(layout, folder.text, terminal);
    if (is_shown)
        variables_set(variables, SLICE("TERMINFO"), SLICE(JAIL_TERMINFO));
}

static void plan_typed_folder(struct jail *jail)
{
    const char *typed = getenv("PWD");
    struct file_path real;
    jail->start = jail->layout.work;
    if (!typed || typed[0] != '/' || strstr(typed, "/..") || path_is_within(typed, "/proc") ||
        path_is_within(typed, "/dev") || !path_resolve(typed, &real) ||
        strcmp(real.text, jail->layout.work.text) != 0)
        return;
    layout_add_links(&jail->layout, typed);
    jail->start = file_path_join("", typed);
}

bool plan_surroundings(struct jail *jail, struct variables *variables, struct error *error)
{
    plan_terminal(&jail->layout, variables);
    plan_typed_folder(jail);
    return plan_names(jail, variables, error);
}
