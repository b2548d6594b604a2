#include "source.h"
#include "cli/local_store.h"

bool log_source_find(const struct home *home, struct log_source *source, struct error *error)
{
    struct local_store local;
    struct file_path last;
    *source = (struct log_source){ 0 };
    struct store *store = local_store_find(&local, home, error) && home_check(home, error)
                              ? store_open(&local.place, error)
                              : NULL;
    bool ok = store && store_get_checkpoint(store, &source->checkpoint, &last, error) &&
              store_list_log_heads(store, &source->arena, &source->heads, error);
    if (ok) {
        source->key = store_audit_key(store);
        source->path = control_log_path(home, local.policy, &last);
    }
    store_close(store);
    local_store_free(&local);
    return ok;
}

bool log_source_is_shared(const struct home *home)
{
    struct local_store local;
    struct error ignored;
    if (home->remote || !home_check(home, &ignored))
        return false;
    bool is_shared = local_store_find(&local, home, &ignored) && local.place.settings.url;
    local_store_free(&local);
    return is_shared;
}

bool log_source_has_file(const struct log_source *source, struct error *error)
{
    return strcmp(source->path.text, "stdout") != 0 ||
           FAIL(error, "the audit log goes to the server's standard output; name a saved copy with --file");
}

void log_source_free(struct log_source *source)
{
    explicit_bzero(&source->key, sizeof source->key);
    arena_free(&source->arena);
}
