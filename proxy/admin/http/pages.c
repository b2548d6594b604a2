/* What the admin port serves to programs outside /v1: probes, metrics, and the roots that a sandbox trusts.
 */
#include "internal.h"

#include "keygate/admin/remote.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

static int say(struct buffer *body, int status, const char *text)
{
    buffer_printf(body, "%s\n", text);
    return status;
}

static int write_health(struct web *web, const struct token *token, struct buffer *body)
{
    (void)web;
    (void)token;
    return say(body, 200, "ok");
}

/* The word for why this node should get no traffic, or NULL. */
static const char *obstacle_to_traffic(const struct control *control)
{
    if (control->state.draining)
        return "draining";
    if (!state_has_lease(&control->state))
        return "lease";
    if (control->log_is_down)
        return "audit";
    if (lifetime_is_over(certificate_lifetime(control, CERTIFICATE_CA), clock_wall()))
        return "ca";
    if (lifetime_is_over(certificate_lifetime(control, CERTIFICATE_LISTEN), clock_wall()))
        return "listen_cert";
    return NULL;
}

static int write_readiness(struct web *web, const struct token *token, struct buffer *body)
{
    (void)token;
    const char *obstacle = obstacle_to_traffic(web->control);
    return obstacle ? say(body, 503, obstacle) : say(body, 200, "ok");
}

static int write_metrics(struct web *web, const struct token *token, struct buffer *body)
{
    if (token->record.rights.role != ROLE_ADMIN && token->record.rights.role != ROLE_VIEWER)
        return say(body, 403, "this token's role may not read the metrics");
    metrics_write_traffic(web->control, body);
    metrics_write_usage(web->control, body);
    metrics_write_state(web->control, &web->survey, body);
    metrics_write_process(web->control->started, body);
    return 200;
}

static int write_bundle(struct web *web, const struct token *token, struct buffer *body)
{
    (void)token;
    struct error error;
    if (file_read(home_file(&web->control->home, HOME_PUBLIC "/" PUBLIC_BUNDLE).text, body, &error))
        return 200;
    buffer_truncate(body, 0);
    return say(body, 500, "the bundle cannot be read");
}

/* What `keygate login` needs to know. */
static int write_login(struct web *web, const struct token *token, struct buffer *body)
{
    (void)token;
    const struct identities *identities = &web->control->state.policy->identities;
    json_t *issuers = json_array();
    for (size_t i = 0; i < identities->issuers.count; i++) {
        const struct issuer *issuer = identities->issuers.items[i];
        if (issuer->client_id)
            json_array_append_new(
                issuers, json_pack("{ss ss ss ss? so si}", "name", issuer->name, "url", issuer->url,
                                   "client_id", issuer->client_id, "public_secret", issuer->public_secret,
                                   "scopes", view_texts(issuer->scopes), "port", (int)issuer->login_port));
    }
    json_t *page = json_pack("{so}", "issuers", issuers);
    view_dump(page, JSON_COMPACT, body);
    json_decref(page);
    return 200;
}

const struct web_page *web_page_find(const char *path)
{
    static const struct web_page pages[] = {
        { "/healthz", PLAIN_TEXT, false, write_health },
        { "/readyz", PLAIN_TEXT, false, write_readiness },
        { LOGIN_PAGE, "application/json", false, write_login },
        { METRICS_PATH, "text/plain; version=0.0.4; charset=utf-8", true, write_metrics },
        { "/" PUBLIC_BUNDLE, PLAIN_TEXT, true, write_bundle },
    };
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        if (strcmp(path, pages[i].path) == 0)
            return &pages[i];
    }
    return NULL;
}
