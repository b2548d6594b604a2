/* Getting an issuer's key set: from a file, from a URL, or from where its discovery document says. */
#include "control/credentials/fetcher_internal.h"
#include "internal.h"

#include "keygate/http/packed_request.h"

enum { FILE_MAX = 256 * 1024 };

struct fetch {
    struct own_request request; /* its task's `text` holds the issuer's roots, if it has its own */
    uint64_t number;
    bool is_discovery;
    char issuer[NAME_SIZE];
};

/* A pipe would hold up the control thread. */
static bool read_small_file(const char *path, struct buffer *out, struct error *error)
{
    out->cap = FILE_MAX;
    return (file_is_regular(path) || FAIL(error, "%s is not a file that can be read", path)) &&
           file_read(path, out, error) && (out->len > 0 || FAIL(error, "%s is empty", path));
}

static void returned(struct control *control, struct control_task *task);

static bool send_request(struct control *control, const struct issuer *issuer, uint64_t number,
                         struct slice url, bool is_discovery, struct error *error)
{
    struct field accept = { SLICE("Accept"), SLICE("application/json, application/jwk-set+json") };
    struct fetch *fetch = provider_call_new(control, sizeof *fetch, "", returned);
    if (!fetch)
        return FAIL(error, "out of memory");
    struct control_task *task = &fetch->request.control_task;
    fetch->number = number;
    fetch->is_discovery = is_discovery;
    fetch->request.is_public = true;
    if (!slice_to_string(slice_of(issuer->name), fetch->issuer, NAME_SIZE) ||
        (issuer->ca && !read_small_file(issuer->ca, &task->text, error))) {
        control_task_release(task);
        return false;
    }
    fetch->request.roots = buffer_slice(&task->text);
    provider_call_send(control, &fetch->request,
                       packed_request_write_own("GET", url, (struct fields){ &accept, 1 }, SLICE(""),
                                                &task->packed_request));
    return true;
}

static const struct issuer *issuer_named(const struct control *control, const char *name)
{
    const struct identities *identities = &control->state.policy->identities;
    for (size_t i = 0; i < identities->issuers.count; i++) {
        if (strcmp(identities->issuers.items[i]->name, name) == 0)
            return identities->issuers.items[i];
    }
    return NULL;
}

static bool follow_discovery(struct control *control, const struct fetch *fetch, const json_t *document,
                             struct error *error)
{
    const struct issuer *issuer = control->issuers ? issuer_named(control, fetch->issuer) : NULL;
    struct slice url = slice_at(document, "jwks_uri");
    if (!issuer)
        return FAIL(error, "it is no longer trusted");
    return oidc_check_discovery(document, issuer->url, error) &&
           (oidc_url_is_safe(url) || FAIL(error, "its discovery document has no https:// 'jwks_uri'")) &&
           send_request(control, issuer, fetch->number, url, false, error);
}

static bool read_answer(const struct fetch *fetch, json_t **document, struct error *error)
{
    const char *what = fetch->is_discovery ? "discovery document" : "key set";
    int status = fetch->request.status;
    if (!provider_call_answer(&fetch->request, document, error))
        return false;
    if (status != 200)
        return FAIL(error, "the request for its %s was answered %d%s", what, status,
                    status == 401 || status == 403 ? "; if that needs a login, use 'jwks = file:PATH'" : "");
    return *document || FAIL(error, "its %s is not JSON", what);
}

static void returned(struct control *control, struct control_task *task)
{
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, request.control_task);
    json_t *document = NULL;
    struct error error;
    bool ok = read_answer(fetch, &document, &error);
    if (ok && !fetch->is_discovery)
        issuer_keys_take(control, fetch->number, document, &error);
    else if (!ok || !follow_discovery(control, fetch, document, &error))
        issuer_keys_take(control, fetch->number, NULL, &error);
    json_decref(document);
    control_task_release(task);
}

static void read_from_file(struct control *control, const char *path, uint64_t fetch)
{
    struct buffer text = { 0 };
    struct error error;
    json_t *document = NULL;
    if (read_small_file(path, &text, &error) && !(document = view_parse(buffer_slice(&text), 0, NULL)))
        error_format(&error, "%s is not JSON", path);
    issuer_keys_take(control, fetch, document, &error);
    json_decref(document);
    buffer_free(&text);
}

void issuer_fetch_start(struct control *control, const struct issuer *issuer, uint64_t fetch)
{
    if (issuer->jwks_file) {
        read_from_file(control, issuer->jwks_file, fetch);
        return;
    }
    struct buffer url = { 0 };
    struct error error;
    if (issuer->jwks_url)
        buffer_add_text(&url, issuer->jwks_url);
    else
        oidc_write_discovery_url(issuer->url, &url);
    if (!send_request(control, issuer, fetch, buffer_slice(&url), !issuer->jwks_url, &error))
        issuer_keys_take(control, fetch, NULL, &error);
    buffer_free(&url);
}
