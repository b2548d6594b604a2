#include "log_source.h"

bool log_source_find(const struct invocation *invocation, struct log_source *source, struct error *error)
{
    struct file_path last;
    struct store *store = store_open(&invocation->home, error);
    bool ok = store && store_get_checkpoint(store, &source->checkpoint, &last, error);
    if (ok)
        source->key = store_audit_key(store);
    store_close(store);
    if (!ok)
        return false;

    const char *given = option_value(invocation, "file");
    if (given) {
        source->path = file_path_join("", given);
        return file_exists(given) || FAIL_ERRNO(error, "cannot read %s", given);
    }
    struct diagnostics ignored = { 0 };
    struct policy *policy = policy_load(invocation->home.policy.text, &ignored);
    source->path = control_log_path(&invocation->home, policy, &last);
    policy_free(policy);
    diagnostics_free(&ignored);
    return strcmp(source->path.text, "stdout") != 0 ||
           FAIL(error, "the audit log goes to the server's standard output; name a saved copy with --file");
}
