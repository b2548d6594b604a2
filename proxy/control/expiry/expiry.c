/* When keys and certificates expire, and how that is put in words. */
#include "expiry_internal.h"

const char *const certificate_names[CERTIFICATES] = { "ca", "listen_cert", "admin_cert" };

enum expiry_stage expiry_stage_of(struct lifetime lifetime, millis warning, millis now)
{
    if (lifetime.until == 0 || lifetime.until == NEVER)
        return EXPIRY_FAR;
    if (now >= lifetime.until)
        return EXPIRY_PAST;
    return lifetime.until - now <= millis_min(warning, (lifetime.until - lifetime.from) / 4) ? EXPIRY_NEAR
                                                                                             : EXPIRY_FAR;
}

struct error expiry_describe(millis expires, millis now)
{
    struct error text;
    if (now >= expires)
        error_format(&text, "expired at %s", time_format(expiry_time(expires)).text);
    else
        error_format(&text, "expires in %s, at %s", duration_format(expires - now).text,
                     time_format(expires).text);
    return text;
}

struct lifetime certificate_lifetime(const struct control *control, enum certificate which)
{
    const struct tls *tls = control->state.tls;
    if (which == CERTIFICATE_ADMIN)
        return control->expiry_watch.admin_certificate;
    return which == CERTIFICATE_CA ? ca_lifetime(tls->ca) : lifetime_of_server(tls->listener);
}

bool certificate_needs_renewal(enum certificate which, struct lifetime lifetime,
                               const struct settings *settings, millis now, struct error *sentence)
{
    static const char *const effects[CERTIFICATES] = { "no sandbox can use HTTPS", "no sandbox can connect",
                                                       "clients refuse the admin port" };
    enum expiry_stage stage = expiry_stage_of(lifetime, CERTIFICATE_WARNING, now);
    if (stage == EXPIRY_FAR)
        return false;
    const char *remedy = "replace its files, and run `keygate reload`";
    if (which == CERTIFICATE_CA && !settings->ca_cert)
        remedy = stage == EXPIRY_PAST ? "run `keygate rotate ca --overlap none`"
                                      : "run `keygate rotate ca`, with an overlap that ends before then";
    error_format(sentence, "%s %s, %s %s; %s", which == CERTIFICATE_CA ? "the CA" : certificate_names[which],
                 expiry_describe(lifetime.until, now).text, stage == EXPIRY_PAST ? "so" : "and then",
                 effects[which], remedy);
    return true;
}

bool certificate_in_force_needs_renewal(const struct control *control, enum certificate which, millis now,
                                        struct error *sentence)
{
    const struct settings *settings = &control->state.policy->settings;
    struct lifetime lifetime = certificate_lifetime(control, which);
    bool has_successor = which == CERTIFICATE_CA && !settings->ca_cert && now < lifetime.until &&
                         control->authorities.next_at <= lifetime.until;
    return !has_successor && certificate_needs_renewal(which, lifetime, settings, now, sentence);
}

void expiries_view_warnings(const struct control *control, json_t *warnings)
{
    struct error sentence;
    for (enum certificate which = 0; control->workers && which < CERTIFICATES; which++) {
        if (certificate_in_force_needs_renewal(control, which, clock_wall(), &sentence))
            json_array_append_new(warnings, json_string(sentence.text));
    }
}

millis secret_expiry(const struct stored_secret *secret, millis now)
{
    const struct fetcher *fetcher = &secret->fetcher;
    millis stated = fetcher->is_used ? fetcher->secret_expires : 0;
    /*
     * A source is expected to give a new key in time, so the expiry that it states counts only once it has
     * passed.
     */
    if (stated == 0 || (fetcher->is_elsewhere && now < stated))
        return secret->record.expires;
    return millis_min(secret->record.expires, stated);
}
