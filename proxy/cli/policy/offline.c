#include "offline.h"
#include "cli/print.h"

bool offline_adopt(struct state *state, struct policy *policy, struct diagnostics *diagnostics)
{
    struct error error;
    state->policy = policy;
    if (policy && !geo_open(policy, &state->geo, &error))
        diagnostics_error(diagnostics, (struct location){ policy->files.items[0], policy->settings.line },
                          "%s", error.text);
    bool ok = policy && diagnostics->errors == 0;
    if (!ok)
        print_diagnostics(diagnostics);
    diagnostics_free(diagnostics);
    return ok;
}

bool offline_load(struct state *state, const char *path)
{
    struct diagnostics diagnostics = { 0 };
    return offline_adopt(state, policy_load(path, &diagnostics), &diagnostics);
}
