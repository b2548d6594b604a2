/* The document in which an issuer says where its keys and endpoints are. */
#include "keygate/http/packed_request.h"
#include "keygate/keys/oidc.h"

void oidc_write_discovery_url(const char *issuer, struct buffer *out)
{
    struct slice base = slice_of(issuer);
    buffer_add(out, slice_head(base, base.len - slice_ends_with(base, SLICE("/"))));
    buffer_add_text(out, OIDC_DISCOVERY_PATH);
}

bool oidc_url_is_safe(struct slice url)
{
    return slice_starts_with(url, SLICE("https://")) && slice_is_quotable(url) && !slice_has(url, ' ') &&
           !slice_has(url, '#') && packed_request_can_address(url);
}

bool oidc_check_discovery(const json_t *document, const char *issuer, struct error *error)
{
    enum { SHOWN_MAX = 200 };
    struct slice named = slice_at(document, "issuer");
    if (slice_equal(named, slice_of(issuer)))
        return true;
    if (!oidc_url_is_safe(named))
        return FAIL(error, "its discovery document is not JSON with an https:// 'issuer'");
    return FAIL(error, "its discovery document names the issuer %.*s, which is not exactly %s",
                SLICE_ARG(slice_head(named, SHOWN_MAX)), issuer);
}
