/* What the control thread knows: sandboxes, secrets, certificates and the node's health. */
#include "metrics.h"

#include "keygate/control/standing.h"

/* A survey of 100,000 is good for 10 seconds, so frequent scrapes cannot keep the control thread busy. */
enum { SURVEYED_PER_MILLI = 10 };

static const char *const secret_states[SECRET_STATES] = { "active", "paused", "unavailable", "expired",
                                                          "revoked" };

static void survey_secret(struct survey *survey, const struct state *state,
                          const struct stored_secret *secret, millis now)
{
    const char *name = secret_state_name(state, secret, now);
    for (size_t i = 0; i < SECRET_STATES; i++)
        survey->secrets[i] += strcmp(name, secret_states[i]) == 0;
    if (secret_is_revoked(secret) || secret_is_missing(secret))
        return;
    survey->failing_secrets += fetcher_problem(&secret->fetcher) != NULL;
    /* One that has expired still counts, or an alert on this would end just as the outage begins. */
    survey->soonest_expiry = millis_min(survey->soonest_expiry, expiry_time(secret_expiry(secret, now)));
}

static void refresh_survey(struct survey *survey, const struct state *state)
{
    if (clock_steady() < survey->stale_at)
        return;
    millis now = clock_wall(),
           life = (millis)((state->sandboxes.count + state->secrets.count) / SURVEYED_PER_MILLI);
    *survey = (struct survey){ .stale_at = clock_steady() + life, .soonest_expiry = NEVER };
    LIST_EACH(link, &state->sandboxes)
        survey->live_sandboxes += sandbox_is_live(CONTAINER_OF(link, struct sandbox, link), now);
    LIST_EACH(link, &state->secrets)
        survey_secret(survey, state, CONTAINER_OF(link, struct stored_secret, link), now);
}

static void write_survey(const struct survey *survey, struct buffer *out)
{
    metrics_gauge(out, "keygate_live_sandboxes", "Sandboxes that have not expired, ended or been revoked.",
                  survey->live_sandboxes);
    struct family family = metrics_family(out, "keygate_secrets", "gauge", "Secrets, by state.");
    for (size_t i = 0; i < SECRET_STATES; i++)
        metrics_sample(family, "state", secret_states[i], survey->secrets[i]);
    metrics_gauge(out, "keygate_failing_secrets", "Secrets whose last reading or minting failed.",
                  survey->failing_secrets);
    family = metrics_family(out, "keygate_secret_next_expiry_timestamp_seconds", "gauge",
                            "The earliest expiry of any secret, even if it has passed.");
    metrics_seconds(family, "", survey->soonest_expiry);
}

static void write_certificates(const struct control *control, struct buffer *out)
{
    static const char *const labels[CERTIFICATES] = { "{use=\"ca\"}", "{use=\"listen\"}", "{use=\"admin\"}" };
    struct family family = metrics_family(out, "keygate_certificate_expiry_timestamp_seconds", "gauge",
                                          "When the CA, listen_cert and admin_cert expire.");
    for (enum certificate which = 0; which < CERTIFICATES; which++) {
        millis until = certificate_lifetime(control, which).until;
        if (until != 0)
            metrics_seconds(family, labels[which], until);
    }
}

void metrics_write_state(const struct control *control, struct survey *survey, struct buffer *out)
{
    const struct state *state = &control->state;
    refresh_survey(survey, state);
    write_survey(survey, out);
    write_certificates(control, out);
    metrics_gauge(out, "keygate_traffic_memory_bytes", "Memory that counts towards max_memory.",
                  state->ledger.used);
    metrics_gauge(out, "keygate_traffic_memory_max_bytes", "The policy's max_memory.", state->ledger.cap);
    metrics_sample(metrics_family(out, "keygate_memory_overdrafts_total", "counter",
                                  "Times that a connection or request grew past its sandbox's share."),
                   NULL, NULL, state->ledger.overdrafts);
    metrics_gauge(out, "keygate_waiting_approvals", "Requests that wait for a person.", control->items.count);
    metrics_gauge(out, "keygate_audit_log_up", "Whether the audit log can be written.",
                  !control->log_is_down);
    if (control->disk.is_measured)
        metrics_gauge(out, "keygate_audit_disk_free_bytes", "Room on the audit log's disk.",
                      control->disk.free);
    metrics_gauge(out, "keygate_store_up", "Whether the server's last write to the store worked.",
                  !control->store_is_down);
    metrics_gauge(out, "keygate_lease_held", "Whether this node has its lease.", state_has_lease(state));
    metrics_gauge(out, "keygate_draining", "Whether it is stopping.", state->draining);
    metrics_gauge(out, "keygate_paused", "Whether all traffic is paused.",
                  named_link_find(&state->paused, PAUSE_ALL) != NULL);
}
