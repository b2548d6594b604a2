#include "agent.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "environment.h"
#include "ports.h"
#include "profile.h"
#include "stored_keys.h"
#include "summary.h"
#include "supervise.h"

#include "keygate/admin/remote.h"
#include "keygate/base/encoding.h"
#include "keygate/os/notice.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/random.h>
#include <unistd.h>

struct run {
    const struct invocation *invocation;
    struct run_agent agent;
    struct run_link link;
    struct jail jail;
    struct jail_order order;
    struct relay relay;
    struct resources limits;
    struct variables variables;
    struct arena arena;
    bool was_interrupted;
};

static struct strings paths_given(struct run *run, const char *option)
{
    struct strings paths = { 0 };
    for (size_t i = 0; i < run->invocation->option_count; i++) {
        if (strcmp(run->invocation->options[i].name, option) == 0)
            ARENA_PUSH(&run->arena, &paths, run->invocation->options[i].value);
    }
    return paths;
}

static struct strings paths_at(struct run *run, const char *key)
{
    const json_t *list = json_object_get(run->link.sandbox, key);
    struct strings paths = { 0 };
    for (size_t i = 0; i < json_array_size(list); i++)
        ARENA_PUSH(&run->arena, &paths, json_string_value(json_array_get(list, i)));
    return paths;
}

static json_t *make_request(const struct run *run, const char *profile, bool is_jailed)
{
    const struct invocation *invocation = run->invocation;
    char chance[MADE_UP_DIGITS / 2] = "", name[sizeof MADE_UP_PREFIX + MADE_UP_DIGITS] = MADE_UP_PREFIX;
    if (getrandom(chance, sizeof chance, 0) == sizeof chance)
        hex_encode((struct slice){ chance, sizeof chance }, name + strlen(MADE_UP_PREFIX));
    json_t *input = json_pack("{ss sb sb so*}", "name", name, "jailed", is_jailed, "has_history",
                              run->jail.has_history, "background", run_agent_background(&run->agent));
    input_set(input, "name", run->jail.home_name[0] ? run->jail.home_name : option_value(invocation, "name"));
    input_set(input, "profile", profile);
    input_set(input, "owner", option_value(invocation, "owner"));
    if (option_value(invocation, "set"))
        json_object_set_new(input, "set", option_values(invocation, "set"));
    if (option_value(invocation, "budget"))
        json_object_set_new(input, "budget", option_values(invocation, "budget"));
    input_set(input, "ttl", option_value(invocation, "ttl"));
    input_set(input, "ceiling", option_value(invocation, "ceiling"));
    input_set(input, "proxy_host", is_jailed ? JAIL_PROXY : NULL);
    input_set(input, "ca_dir", is_jailed ? JAIL_CA_DIR : NULL);
    return input;
}

/* Notes are for the summary once the command has run. */
static void print_report(struct report *report, bool with_notes)
{
    for (struct slice rest = buffer_slice(&report->warnings); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        notice("warning: %.*s", SLICE_ARG(line));
    }
    buffer_free(&report->warnings);
    for (struct slice rest = buffer_slice(&report->notes); with_notes && rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        notice("%.*s", SLICE_ARG(line));
    }
    if (with_notes)
        buffer_free(&report->notes);
}

static bool replace_stored_keys(void *context, struct slice text, struct buffer *out, bool *has_key,
                                struct error *error)
{
    const struct run *run = context;
    return stored_keys_replace(run->invocation, text_at(run->link.sandbox, "name"), text, out, has_key,
                               error);
}

static bool publish_ca(void *context, const char *folder, struct error *error)
{
    const struct run *run = context;
    return remote_run_publish_ca(run->link.remote, folder, error);
}

/* With its links left in it, so that planning sees those that the jail could replace. */
static const char *absolute_path(struct run *run, const char *path)
{
    struct file_path whole = file_path_join(run->jail.layout.work.text, path);
    return arena_string(&run->arena, slice_of(whole.text));
}

/* The jail must not read the user's token, nor the next in its file, nor choose whom a run trusts with it. */
static void guard_remote_files(struct run *run)
{
    const struct remote *remote = run->invocation->home.remote;
    const struct layout *layout = &run->jail.layout;
    const char *token = remote->token_file ? absolute_path(run, remote->token_file) : NULL;
    const char *roots = remote->roots ? absolute_path(run, remote->roots) : NULL;
    struct file_path real;
    if (token) {
        ARENA_PUSH(&run->arena, &run->order.hidden, token);
        ARENA_PUSH(&run->arena, &run->order.source_files, token);
    }
    if (roots && path_resolve(roots, &real) &&
        (layout_lets_write(layout, real.text) || layout_can_redirect(layout, roots)))
        ARENA_PUSH(&run->arena, &run->order.hidden, roots);
}

static bool plan(struct run *run, struct error *error)
{
    const json_t *sandbox = run->link.sandbox;
    run->order.also_readable = paths_at(run, "ro");
    run->order.also_writable = paths_at(run, "rw");
    run->order.hidden = paths_at(run, "hidden");
    run->order.source_files = paths_at(run, "source_files");
    run->order.include_folders = paths_at(run, "include_folders");
    run->order.audit = text_at(sandbox, "audit");
    run->order.variables = &run->variables;
    run->order.replace_stored_keys = replace_stored_keys;
    run->order.context = run;
    if (run->link.remote) {
        run->order.publish_ca = publish_ca;
        guard_remote_files(run);
    }
    run->relay.other_ports = paths_at(run, "other_ports");
    if ((run->arena.failed && !FAIL(error, "out of memory")) ||
        !run_environment_make(run->invocation, sandbox, &run->jail, &run->variables, error) ||
        !jail_plan(&run->jail, &run->order, error))
        return false;
    run_agent_set_variables(&run->agent, &run->variables);
    return run_agent_plan_files(run->invocation, &run->agent, sandbox, &run->variables, &run->jail, error) &&
           run_add_ports(sandbox, &run->relay.ports, error);
}

/* Without the relay, clients that heed the proxy variables still work. */
static bool start_relay(struct run *run, const struct launched *launched, struct error *error)
{
    const struct run_ports *ports = &run->relay.ports;
    if (relay_start(&run->relay, launched->network, error))
        return true;
    if (ports->forward.count + ports->publish.count > 0)
        return false;
    report_warning(&run->jail.report, "%s; only clients that use HTTPS_PROXY will work", error->text);
    return true;
}

static bool run_jailed(struct run *run, int *status, struct error *error)
{
    const json_t *sandbox = run->link.sandbox;
    struct jail *jail = &run->jail;
    struct launched launched;
    bool is_planned = plan(run, error) && relay_open_ports(&run->relay, error);
    bool ok = is_planned &&
              launch(jail, run->variables.set, &run->limits, run_agent_command(run->invocation, &run->agent),
                     &launched, error) &&
              run_link_listen(&run->link, launched.listener, run_view_ports(&run->relay.ports), error) &&
              start_relay(run, &launched, error) && run_folder_save(&jail->folder, error) &&
              watch_start(&jail->watch, &jail->folder, launched.process, error) &&
              run_link_start(&run->link, &run->relay.ports, error);
    print_report(&jail->report, true);
    if (!ok) {
        if (is_planned)
            launch_finish(&launched);
        return false;
    }
    if (geteuid() == 0)
        notice(
            "warning: the command runs as root, so it can read root's files in /etc and leave setuid files; "
            "a jail holds better for an ordinary user");
    run_environment_warn(sandbox, &run->variables);
    if (run->order.may_number && strcmp(run->order.name, run->jail.home_name) != 0)
        notice("%s is running in this folder already, so this run has a home of its own, %s", run->agent.name,
               run->jail.home_name);
    run_agent_advise(&run->agent, sandbox, &run->variables);
    *status = supervise_jailed(&run->link, &launched, &run->jail.watch, &run->was_interrupted);
    relay_stop(&run->relay);
    bool is_sound = watch_finish(&jail->watch, &jail->report);
    if (!ending_finish(&jail->folder, &jail->report) || !is_sound)
        *status = STATUS_FAILED;
    print_report(&jail->report, false);
    return true;
}

static bool run_unjailed(struct run *run, int *status, struct error *error)
{
    if (!run_environment_make(run->invocation, run->link.sandbox, NULL, &run->variables, error))
        return false;
    notice(
        "warning: with --no-jail, the command can ignore the proxy and read your files, keygate's keys among them");
    run_environment_warn(run->link.sandbox, &run->variables);
    *status = supervise_unjailed(&run->link, run->variables.set, run->invocation->arguments);
    return true;
}

/* The policy in force is the server's, so another that was asked for must not be taken to apply. */
static bool check_policy(const struct run *run, struct error *error)
{
    const char *in_force = json_string_value(json_array_get(json_object_get(run->link.sandbox, "hidden"), 0));
    struct file_path asked, used;
    return !option_value(run->invocation, "config") ||
           (path_resolve(run->invocation->home.policy.text, &asked) && path_resolve(in_force, &used) &&
            strcmp(asked.text, used.text) == 0) ||
           FAIL(
               error,
               "a server is running with the policy %s, so --config cannot apply; stop it, or use another --home",
               in_force);
}

static enum status begin(struct run *run, bool is_jailed)
{
    const char *profile = option_value(run->invocation, "profile");
    json_t *folders = NULL;
    struct error error;
    enum status status = run_link_open(&run->link, &run->invocation->home);
    if (status == STATUS_DONE && !profile && !run->invocation->home.remote) {
        status = run_link_folders(&run->link, &folders);
        if (!run_profile_choose(folders, &profile, &error))
            status = failure(&error);
        else if (profile)
            notice("this folder has the profile '%s'", profile);
    }
    if (status == STATUS_DONE)
        status = run_link_begin(&run->link, make_request(run, profile, is_jailed));
    json_decref(folders);
    return status;
}

static enum status run_in_sandbox(struct run *run, bool is_jailed)
{
    struct error error;
    int status = (int)begin(run, is_jailed);
    if (status == STATUS_DONE &&
        !(check_policy(run, &error) && (is_jailed ? run_jailed : run_unjailed)(run, &status, &error))) {
        status = (int)failure(&error);
    } else if (run->variables.set.count > 0) {
        json_t *tally = run_link_end(&run->link);
        run_summary_print(run->invocation, &run->link, tally, buffer_slice(&run->jail.report.notes), status);
        json_decref(tally);
    }
    run_link_free(&run->link);
    return (enum status)status;
}

/* Or a descriptor of ours would take a closed stream's number, and be handed to the command. */
static void settle_process(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            break;
    }
    signal(SIGCHLD, SIG_DFL);
}

static enum status run_from_home(const struct invocation *invocation)
{
    static const char *const jail_options[] = { "ro",      "rw",     "hide",     "forward",
                                                "publish", "memory", "processes" };
    struct run run = { .invocation = invocation };
    bool is_jailed = !option_value(invocation, "no-jail");
    run.order = (struct jail_order){ .home = &invocation->home, .name = option_value(invocation, "name") };
    if (run.order.name && !name_is_valid(slice_of(run.order.name)))
        return usage_error(invocation, "the name must be " NAME_RULES);
    for (size_t i = 0; !is_jailed && i < COUNT_OF(jail_options); i++) {
        if (option_value(invocation, jail_options[i]))
            return usage_error(invocation, "--%s needs a jail, so it cannot go with --no-jail",
                               jail_options[i]);
    }
    if (run.order.name && option_value(invocation, "fresh"))
        return usage_error(invocation, "--name keeps a home and --fresh keeps none, so give only one");

    struct error error;
    struct file_path bubblewrap;
    if (!run_read_ports(invocation, &run.relay.ports, &error) ||
        !run_read_limits(invocation, &run.limits, &error))
        return usage_error(invocation, "%s", error.text);
    settle_process();
    if (is_jailed && !run_agent_find(invocation, &run.agent)) {
        arena_free(&run.agent.arena);
        return STATUS_USAGE;
    }
    run.order.may_number = run.agent.name && !run.order.name && !option_value(invocation, "fresh");
    if (run.order.may_number)
        run.order.name = run_agent_home_name(invocation, &run.agent);
    run.order.readable = paths_given(&run, "ro");
    run.order.writable = paths_given(&run, "rw");
    run.order.to_hide = paths_given(&run, "hide");
    struct file_path homes =
        invocation->home.remote ? remote_run_homes(invocation->home.remote) : (struct file_path){ "" };
    run.order.homes = homes.text[0] ? homes.text : NULL;
    bool is_ready = home_check_unless_remote(&invocation->home, &error) &&
                    (!is_jailed || (jail_plan_folders(&run.jail, &run.order, &error) &&
                                    launch_find_bubblewrap(&run.jail, &bubblewrap, &error)));
    enum status status = is_ready ? run_in_sandbox(&run, is_jailed) : failure(&error);
    relay_stop(&run.relay);
    jail_free(&run.jail);
    arena_free(&run.variables.arena);
    arena_free(&run.agent.arena);
    arena_free(&run.arena);
    /* Ctrl-C went to the jail's terminal. A shell or script that started this must learn of it, or its loop
     * goes on. */
    if (run.was_interrupted && getsid(0) != getpid())
        supervise_interrupt_group();
    return status;
}

/* A remote run still keeps its homes and its folder in the usual place, which need hold nothing else. */
static enum status run(const struct invocation *invocation)
{
    struct invocation here = *invocation;
    struct error error;
    if (!invocation->home.remote)
        return run_from_home(invocation);
    if (option_value(invocation, "no-jail"))
        return usage_error(
            invocation,
            "--no-jail cannot go with a server's URL, since the server's variables would then act on your own files");
    if (option_value(invocation, "ceiling") &&
        (option_value(invocation, "forward") || option_value(invocation, "publish")))
        return usage_error(
            invocation,
            "a server elsewhere does not see --forward or --publish, so it could not hold them to --ceiling; give only one");
    if (!home_locate(NULL, NULL, &here.home, &error) || !folder_make(here.home.folder.text, 0700, &error))
        return failure(&error);
    return run_from_home(&here);
}

const struct command run_command = {
    .name = "run",
    .arguments = "COMMAND...",
    .summary = "Run a command in a jail whose only way out is keygate",
    .details =
        "It sees the system read-only, the working folder, and an empty home. Its sandbox works only while it runs.\n"
        "claude, codex, gemini and opencode get your settings, and a home that is kept for each folder.\n"
        "With --server, the keys, policy and log are that server's; otherwise one is started here if none is running.\n"
        "The exit status is the command's.",
    .example = "keygate run -- claude",
    .options =
        (const struct option[]){
            { "profile", "P", "The rules that it gets (default: the one with this folder, or default)",
              false },
            { "name", "N", "Keep its home, placeholders and counts for the next run with this name", false },
            { "fresh", NULL, "Give an agent a new home and sandbox, and keep neither", false },
            { "owner", "U", "Whose it is, and so whose keys it uses", false },
            { "set", "NAME=VALUE", "Fill {NAME} in its rules; may be repeated", true },
            { "ttl", "D", "End its access after this long (default: 30d)", false },
            { "ceiling", "EFFECT",
              "Deny every effect above read, draft or submit, whatever the profile allows", false },
            { "budget", "AMOUNT", "Cap its model calls, as in '5 USD' or '2m tokens/d'; may be repeated",
              true },
            { "env", "NAME", "Pass this variable on, or set it with NAME=VALUE; may be repeated", true },
            { "ro", "PATH", "Let it read this too; may be repeated", true },
            { "rw", "PATH", "Let it write this too; may be repeated", true },
            { "hide", "PATH", "Keep this from it; may be repeated", true },
            { "forward", "PORT", "Let it reach this port of your loopback; may be repeated", true },
            { "publish", "PORT", "Open this port of the jail on your loopback; may be repeated", true },
            { "memory", "SIZE", "End it if it uses more (default: half of the machine's)", false },
            { "processes", "N", "End it if it has more processes and threads (default: 4096)", false },
            { "no-jail", NULL, "Only set the environment, which the command can ignore", false },
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
