#include "source.h"
#include "cli/local_store.h"

static bool ask_store(const struct home *home, struct log_source *source, struct error *error)
{
    struct local_store local;
    struct file_path last;
    struct store *store = local_store_find(&local, home, error) && home_check(home, error)
                              ? store_open(&local.place, error)
                              : NULL;
    bool ok = store && store_get_checkpoint(store, &source->checkpoint, &last, error);
    if (ok) {
        source->key = store_audit_key(store);
        source->path = control_log_path(home, local.policy, &last);
    }
    store_close(store);
    local_store_free(&local);
    return ok;
}

bool log_source_find(const struct invocation *invocation, struct log_source *source, struct error *error)
{
    if (!ask_store(&invocation->home, source, error))
        return false;
    const char *given = option_value(invocation, "file");
    if (given) {
        source->path = file_path_join("", given);
        return file_exists(given) || FAIL_ERRNO(error, "cannot read %s", given);
    }
    return strcmp(source->path.text, "stdout") != 0 ||
           FAIL(error, "the audit log goes to the server's standard output; name a saved copy with --file");
}
