#include "print.h"
#include "server_start.h"

#include "keygate/os/notice.h"
#include "keygate/policy/policy.h"
#include "keygate/server/restart.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static pid_t peer_of(int socket)
{
    struct ucred peer = { 0 };
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    return peer.pid;
}

static enum status report_success(const struct invocation *invocation, long pid, bool has_overlapped)
{
    if (invocation->json) {
        json_t *report = json_pack("{sI sb}", "pid", (json_int_t)pid, "overlapped", has_overlapped);
        print_json(report);
        json_decref(report);
    } else {
        say("Restarted the server, which is now process %ld.%s", pid,
            has_overlapped ? " The old one ends when its open connections have." : "");
    }
    return STATUS_DONE;
}

/* Prints what is wrong with it, if it is not. */
static bool is_valid(const char *policy_path)
{
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = policy_load(policy_path, &diagnostics);
    bool ok = policy != NULL;
    if (!ok)
        print_diagnostics(&diagnostics);
    policy_free(policy);
    diagnostics_free(&diagnostics);
    return ok;
}

/* Never start a server with it: one that was taken over could name a policy that it has written. */
static struct file_path policy_claimed_by_server(const struct home *home)
{
    struct file_path found = home->policy;
    struct admin_reply reply = { 0 };
    struct error ignored;
    if (admin_send(home, &(struct admin_call){ .method = "GET", .path = "/v1/status" }, &reply, &ignored) &&
        text_at(reply.body, "policy")[0])
        found = file_path_join("", text_at(reply.body, "policy"));
    json_decref(reply.body);
    return found;
}

static enum status hand_over(const struct invocation *invocation, int socket, millis patience)
{
    struct error text, error;
    enum restart_report report =
        restart_order(socket, patience) ? restart_take_report(socket, &text) : RESTART_NO_ANSWER;
    bool has_overlapped = report != RESTART_WAITING;
    if (!has_overlapped) {
        notice("the store or the log has changed its format or place, so the old server stops first; new "
               "connections wait meanwhile");
        report = restart_take_report(socket, &text);
    }
    if (report == RESTART_DONE)
        return report_success(invocation, strtol(text.text, NULL, 10), has_overlapped);
    bool has_bad_policy = report == RESTART_FAILED && strcmp(text.text, RESTART_BAD_POLICY) == 0 &&
                          !is_valid(policy_claimed_by_server(&invocation->home).text);
    if (report == RESTART_FAILED)
        error_format(&error, "%s. Nothing was restarted, and the server goes on as it was", text.text);
    else if (report == RESTART_LOST)
        error_format(&error, "%s. The old server had stopped, so none is running", text.text);
    else
        error_format(&error, "the server gave no answer; see `keygate status`");
    enum status status = failure(&error);
    return has_bad_policy ? STATUS_USAGE : status;
}

static bool is_system_service(pid_t pid)
{
    char path[40];
    struct buffer groups = { 0 };
    struct error ignored;
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    bool is_service =
        file_read(path, &groups, &ignored) && strstr(buffer_string(&groups), "/keygate.service");
    buffer_free(&groups);
    return is_service;
}

static enum status stop_and_start(const struct invocation *invocation, int admin_socket)
{
    struct error error = { "this server cannot hand over its listeners; use `systemctl restart keygate`" };
    if (is_system_service(peer_of(admin_socket)))
        return failure(&error);
    const struct home *home = &invocation->home;
    struct file_path claimed = policy_claimed_by_server(home);
    if (strcmp(claimed.text, home->policy.text) != 0) {
        error_format(&error,
                     "this server cannot hand over its listeners, and says that its policy is %s. If that is "
                     "the one to start with, name it with --config",
                     claimed.text);
        return failure(&error);
    }
    if (!is_valid(home->policy.text))
        return STATUS_USAGE;
    notice(
        "this server cannot hand over its listeners, so it is stopped and started; connections are refused "
        "meanwhile");
    if (!server_stop(admin_socket, &error))
        return failure(&error);
    int channel = -1;
    enum status status = server_connect(home, &channel);
    if (status != STATUS_DONE)
        return status;
    pid_t pid = peer_of(channel);
    close(channel);
    return report_success(invocation, pid, false);
}

static enum status run(const struct invocation *invocation)
{
    const struct home *home = &invocation->home;
    const char *timeout = option_value(invocation, "timeout");
    millis patience = MINUTE;
    struct error error;
    if (timeout && (!duration_parse(slice_of(timeout), &patience) || patience <= 0)) {
        notice("--timeout needs a duration, such as 90s");
        return STATUS_USAGE;
    }
    if (!home_check(home, &error))
        return failure(&error);
    int socket = home_socket_connect(home, SOCKET_FOR_RESTARTS);
    bool can_hand_over = socket >= 0;
    if (!can_hand_over && (socket = home_socket_connect(home, SOCKET_FOR_ADMIN)) < 0) {
        error_format(&error, "keygate is not running. Start it with `keygate serve`");
        return failure(&error);
    }
    enum status status =
        can_hand_over ? hand_over(invocation, socket, patience) : stop_and_start(invocation, socket);
    close(socket);
    return status;
}

static const struct option options[] = {
    { "timeout", "DURATION", "How long the new program may take to start (default: 1m)", false },
    { 0 },
};

const struct command restart_command = {
    .name = "restart",
    .summary = "Replace the running server, and lose no request",
    .details =
        "The program that is now at the server's path takes over its listeners. The old process finishes its "
        "open requests, for up to restart_timeout. If the new one cannot start, the old one goes on.",
    .options = options,
    .example = "keygate restart",
    .run = run,
};
