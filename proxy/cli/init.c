#include "command.h"
#include "local_store.h"
#include "print.h"

#include "keygate/admin/views.h"
#include "keygate/control/authority.h"

#include <unistd.h>

static const unsigned char starter_policy[] = {
#include "starter_policy.inc"
};

static bool make_policy(const struct home *home, struct error *error)
{
    return file_exists(home->policy.text) ||
           (folder_make(file_path_folder(home->policy.text).text, 0755, error) &&
            file_replace(home->policy.text,
                         (struct slice){ (const char *)starter_policy, sizeof starter_policy }, 0644, error));
}

static bool make_ca(const struct home *home, struct error *error)
{
    struct file_path cert = home_file(home, HOME_CA_CERT), key = home_file(home, HOME_CA_KEY);
    struct file_path public = home_file(home, HOME_PUBLIC);
    if (file_exists(cert.text) != file_exists(key.text))
        return FAIL(error,
                    "only one of " HOME_CA_CERT " and " HOME_CA_KEY
                    " is in %s; restore the other, or remove it "
                    "for a new CA",
                    home->folder.text);
    if (!file_exists(cert.text) && !ca_create(cert.text, key.text, error))
        return false;
    if (file_exists(file_path_join(public.text, PUBLIC_BUNDLE).text))
        return true;
    struct ca *ca = ca_load(cert.text, key.text, error);
    bool ok = ca && authority_publish(home, NULL, ca, error);
    ca_free(ca);
    return ok;
}

/* Opening a shared store gives it this home's CA, or this home the store's. */
static bool make_store(const struct home *home, struct error *error)
{
    struct local_store local;
    bool ok = local_store_find(&local, home, error) && store_create(&local.place, error) &&
              store_place_remember(&local.place, error);
    if (ok && local.place.settings.url) {
        struct control control;
        ok = control_open(&control, home, false, error);
        control_close(&control);
    }
    local_store_free(&local);
    return ok;
}

static bool make_all(const struct home *home, struct error *error)
{
    int lock;
    if (!folder_make(home->folder.text, 0700, error))
        return false;
    enum lock_result result = home_lock(home, &lock, error);
    if (result != LOCK_TAKEN) /* a running server has all that it needs */
        return result == LOCK_BUSY && home_check(home, error);
    bool ok = make_policy(home, error) && make_ca(home, error) && make_store(home, error);
    close(lock);
    return ok;
}

static enum status run(const struct invocation *invocation)
{
    const struct home *home = &invocation->home;
    struct error error;
    bool existed = home_check(home, &error);
    if (!make_all(home, &error))
        return failure(&error);

    if (invocation->json) {
        json_t *report =
            json_pack("{sb so so}", "created", !existed, "home", view_text(slice_of(home->folder.text)),
                      "policy", view_text(slice_of(home->policy.text)));
        print_json(report);
        json_decref(report);
    } else if (existed) {
        say("keygate is already set up in %s; nothing was overwritten.", home->folder.text);
    } else {
        say("Set up keygate in %s.", home->folder.text);
        say("The policy is %s.", home->policy.text);
        say("Next: `keygate secret add anthropic`, then `keygate run -- COMMAND` in a project's folder.");
    }
    return STATUS_DONE;
}

const struct command init_command = {
    .name = "init",
    .summary = "Make the folder, the CA, the master key, the store and a starter policy",
    .details = "It never overwrites a file, so it is safe to run again.",
    .example = "keygate init",
    .run = run,
};
