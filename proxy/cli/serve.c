#include "command.h"
#include "print.h"

#include "keygate/server/server.h"

static enum status run(const struct invocation *invocation)
{
    struct error error;
    enum server_end end = server_run(&invocation->home, print_diagnostics, &error);
    if (end == SERVER_FAILED)
        return failure(&error);
    return end == SERVER_BAD_POLICY ? STATUS_USAGE : STATUS_DONE;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the proxy in the foreground",
    .details =
        "SIGHUP reloads the policy. SIGTERM or Ctrl-C lets open requests finish; a second one stops at once.",
    .example = "keygate serve",
    .run = run,
};
